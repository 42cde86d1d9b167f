// A program whose allocations each have a size of their own, so that a hint can be traced to its site.
#pragma once

#include <cstddef>

inline char *keep(char *block) {
    asm volatile("" : : "r"(block) : "memory");
    return block;
}

inline char *inlined_wrapper(std::size_t size) {
    return keep(new char[size]);
}

char *idle();
char *busy();
char *brief();
char *wrapper(std::size_t size);
char *idle_from_malloc();
char *idle_in_library();
