#include "sites.h"

#include <cstdlib>

[[gnu::noinline]] char *idle() {
    return keep(new char[40001]);
}

[[gnu::noinline]] char *busy() {
    return keep(new char[61]);
}

[[gnu::noinline]] char *brief() {
    return keep(new char[9]);
}

[[gnu::noinline]] char *wrapper(std::size_t size) {
    return keep(new char[size]);
}

[[gnu::noinline]] char *idle_from_malloc() {
    return keep(static_cast<char *>(std::malloc(40004)));
}
