/* Has jemalloc dump, reset its profile, and dump again with a total that has passed the first. */
#include <jemalloc/jemalloc.h>

enum { MIB = 1 << 20 };

static void *volatile kept;

__attribute__((noinline)) static void load_settings(void) {
    kept = malloc(2 * MIB);
}

__attribute__((noinline)) static void serve(size_t mebibytes) {
    kept = malloc(mebibytes * MIB);
}

int main(void) {
    int failed = 0;
    load_settings();
    for (volatile size_t mebibytes = 1; mebibytes <= 8; mebibytes *= 8) {
        serve(mebibytes);
        failed |= mallctl("prof.dump", NULL, NULL, NULL, 0) | mallctl("prof.reset", NULL, NULL, NULL, 0);
    }
    return failed;
}
