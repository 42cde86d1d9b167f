// Allocates known amounts through each of the allocators' entry points, inlining, recursion and the standard library.
#include <cstdlib>
#include <cstring>
#include <vector>

static void *volatile kept;

namespace ledger {

__attribute__((noinline)) void with_new() {
    kept = new char[1000000];
    delete[] static_cast<char *>(kept);
}

__attribute__((noinline)) void with_malloc() {
    kept = malloc(200000);
    free(kept);
    kept = calloc(1000, 100);
}

__attribute__((noinline)) void with_strdup() {
    static char text[7000];
    memset(text, 'x', sizeof text - 1);
    kept = strdup(text);
}

__attribute__((always_inline)) inline void inlined() {
    kept = new char[50000];
}

__attribute__((noinline)) void recurse(int depth) {
    if (depth)
        recurse(depth - 1);
    else
        inlined();
    kept = nullptr;
}

template <typename T> __attribute__((noinline)) void with_vector(size_t count) {
    std::vector<T> items(count);
    kept = items.data();
    for (volatile T &item : items)
        item = 1;
}

} // namespace ledger

int main(int argc, char **) {
    for (int i = 0; i < argc; i++)
        ledger::with_new();
    ledger::with_malloc();
    ledger::with_strdup();
    ledger::recurse(argc + 2);
    ledger::with_vector<int>(2500);
}
