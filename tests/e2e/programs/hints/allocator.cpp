// Prints the size and hint of each allocation that clang has given one.
#include <cstdio>
#include <new>

enum class __hot_cold_t : unsigned char {};

void *operator new[](std::size_t size, __hot_cold_t hint) {
    std::printf("%zu %d\n", size, static_cast<int>(hint));
    return operator new[](size);
}

void *operator new(std::size_t size, __hot_cold_t hint) {
    std::printf("%zu %d\n", size, static_cast<int>(hint));
    return operator new(size);
}
