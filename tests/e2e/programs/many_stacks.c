/* Allocates from 8,192 stacks, more than fit gperftools' dump, and has it dump three times. Between the dumps the half
 * that holds the most changes, so stacks drop out and come back. It prints the bytes that it has allocated. */
#include <gperftools/heap-profiler.h>
#include <stdio.h>
#include <stdlib.h>

enum { LEVELS = 13, STACKS = 1 << LEVELS, ROUNDS = 3, SMALL_BYTES = 100, LARGE_BYTES = 3000 };

static void *kept[STACKS];
static volatile int returns;

static void descend(unsigned path, int level, size_t bytes);

__attribute__((noinline)) static void left(unsigned path, int level, size_t bytes) {
    descend(path, level, bytes);
    returns += 1;
}

__attribute__((noinline)) static void right(unsigned path, int level, size_t bytes) {
    descend(path, level, bytes);
    returns += 2;
}

static void descend(unsigned path, int level, size_t bytes) {
    if (level == LEVELS)
        kept[path] = malloc(bytes);
    else
        (path >> level & 1 ? left : right)(path, level + 1, bytes);
}

int main(void) {
    size_t total = 0;
    for (volatile unsigned round = 0; round < ROUNDS; round++) {
        for (unsigned path = 0; path < STACKS; path++) {
            size_t bytes = (path + round) % 2 ? SMALL_BYTES : LARGE_BYTES;
            free(kept[path]);
            descend(path, 0, bytes);
            total += bytes;
        }
        HeapProfilerDump("round");
    }
    printf("%zu\n", total);
}
