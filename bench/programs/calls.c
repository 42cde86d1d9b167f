/* Times one kind of call, and prints what each took in nanoseconds:
 *
 *     calls pairs THREADS     a malloc() and its free()
 *     calls starts 0          a fork, an exec of /bin/true and the wait for it
 *     calls forks MIB         a fork whose child ends at once, with a heap of that size
 *
 * `calls holds MIB` instead prints the resident bytes with such a heap, and keeps it until its input ends. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PAIRS = 20000000, CHILDREN = 200, OBJECT_BYTES = 1024, MAX_THREADS = 64 };

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return ((double)now.tv_sec * 1e9) + (double)now.tv_nsec;
}

static void *allocate_and_free(void *unused) {
    for (size_t i = 0; i < PAIRS; i++) {
        void *volatile object = malloc(16 + (i % 8 * 16));
        free(object);
    }
    return unused;
}

static double time_pairs(long thread_count) {
    pthread_t threads[MAX_THREADS];
    double start_ns = now_ns();
    for (long i = 0; i < thread_count; i++)
        pthread_create(&threads[i], NULL, allocate_and_free, NULL);
    for (long i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    return (now_ns() - start_ns) / PAIRS;
}

static void fill_heap(long mib) {
    static void *volatile last;
    for (long i = 0; i < (mib << 20) / OBJECT_BYTES; i++)
        last = memset(malloc(OBJECT_BYTES), 1, OBJECT_BYTES);
    (void)last;
}

static double time_children(const char *program) {
    double start_ns = now_ns();
    for (int i = 0; i < CHILDREN; i++) {
        if (fork() == 0) {
            if (program)
                execl(program, program, NULL);
            _exit(0);
        }
        wait(NULL);
    }
    return (now_ns() - start_ns) / CHILDREN;
}

static void hold(void) {
    char line[256];
    FILE *sums = fopen("/proc/self/smaps_rollup", "r");
    while (sums && fgets(line, sizeof line, sums))
        if (strncmp(line, "Rss:", 4) == 0)
            printf("%ld\n", strtol(line + 4, NULL, 10) * 1024);
    fflush(stdout);
    getchar();
    if (sums)
        fclose(sums);
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    long amount = strtol(argv[2], NULL, 10);
    if (strcmp(argv[1], "pairs") == 0)
        return amount > MAX_THREADS || printf("%f\n", time_pairs(amount)) < 0;
    fill_heap(amount);
    if (strcmp(argv[1], "holds") == 0)
        hold();
    else
        printf("%f\n", time_children(strcmp(argv[1], "starts") == 0 ? "/bin/true" : NULL));
    return 0;
}
