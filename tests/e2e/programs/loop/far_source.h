#pragma once

struct Source {
    virtual char *get(int size) = 0;
};

[[gnu::noinline]] Source *make_source();
