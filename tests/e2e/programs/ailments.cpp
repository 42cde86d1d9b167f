// Allocates in whichever ways its arguments name, for `doctor` to judge.
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>

extern "C" int __memprof_profile_dump();

#define KEEP(p) asm volatile("" : : "r"(p) : "memory")
constexpr size_t BYTES = 1 << 20;

[[gnu::noinline]] void allocate() {
    char *block = new char[BYTES];
    KEEP(block);
    delete[] block;
}

[[gnu::noinline]] void descend(int levels) {
    levels ? descend(levels - 1) : allocate();
    KEEP(levels);
}

int main(int, char **argv) {
    allocate();
    while (*++argv) {
        if (!strcmp(*argv, "deep"))
            descend(40);
        if (!strcmp(*argv, "string")) { // before C++20 this is a call into libstdc++
            std::string text;
            text.reserve(BYTES - 1);
            KEEP(&text);
        }
        if (!strcmp(*argv, "malloc")) {
            void *block = malloc(4 * BYTES);
            KEEP(block);
            free(block);
        }
        if (!strcmp(*argv, "thread"))
            std::thread(allocate).join();
        if (!strcmp(*argv, "dump"))
            __memprof_profile_dump();
    }
}
