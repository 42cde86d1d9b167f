// The tests put lines in place of the two marks. It holds its blocks for as many milliseconds as its argument says.
#include <cstdlib>
#include <unistd.h>

inline char *keep(char *block) {
    asm volatile("" : : "r"(block) : "memory");
    return block;
}

[[gnu::noinline]] void note() {
    keep(nullptr);
}

[[gnu::noinline]] char *load() {
    // MOVED
    char *table = keep(new char[20001]);
    note();
    return table;
}

[[gnu::noinline]] char *serve() {
    // ADDED
    char *first = keep(new char[20002]);
    return first;
}

int main(int, char **argv) {
    keep(load());
    keep(serve());
    usleep(std::atoi(argv[1]) * 1000);
}
