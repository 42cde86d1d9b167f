/* Keeps argv[1] objects, then allocates and frees argv[2] times. Prints the seconds that this took, and the longest
 * time between two of its steps. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { STEP_OBJECTS = 64, OBJECT_BYTES = 128 };

static void *volatile last;

static double now_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + ((double)now.tv_nsec / 1e9);
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    for (long i = strtol(argv[1], NULL, 10); i > 0; i--)
        last = malloc(OBJECT_BYTES);
    double start = now_seconds(), before = start, longest = 0;
    for (long steps = strtol(argv[2], NULL, 10) / STEP_OBJECTS; steps > 0; steps--) {
        for (size_t i = 1; i <= STEP_OBJECTS; i++)
            free(last = malloc(i * OBJECT_BYTES));
        double now = now_seconds();
        longest = now - before > longest ? now - before : longest;
        before = now;
    }
    printf("%f %f\n", before - start, longest);
    return 0;
}
