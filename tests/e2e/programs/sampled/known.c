/* Allocates amounts that the tests know. Each argument is a step. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SITE static __attribute__((noipa))
enum { KIB = 1 << 10, MIB = 1 << 20 };

static void *volatile sink;
static char **arguments;

static void *filled(void *pointer, size_t bytes) {
    return sink = memset(pointer, 1, bytes);
}

SITE void by_malloc(void) {
    sink = malloc(1001);
}

SITE void by_calloc(void) {
    sink = calloc(3, 334);
}

SITE void by_realloc(void) {
    sink = realloc(sink, 1003);
}

SITE void by_reallocarray(void) {
    sink = reallocarray(NULL, 4, 251);
}

SITE void by_memalign(void) {
    sink = memalign(64, 1005);
}

SITE void by_aligned_alloc(void) {
    sink = aligned_alloc(16, 1008);
}

SITE void by_posix_memalign(void) {
    void *pointer;
    sink = posix_memalign(&pointer, 256, 1009) ? NULL : pointer;
}

SITE void by_valloc(void) {
    sink = valloc(1010);
}

SITE void by_strdup(void) {
    sink = strdup(arguments[0]); /* which is "calls" */
}

SITE void failed_realloc(void) {
    void *kept = sink = malloc(1012);
    sink = realloc(kept, (size_t)1 << 62);
}

static void calls(void) {
    by_malloc();
    by_calloc();
    by_realloc();
    by_reallocarray();
    by_memalign();
    by_aligned_alloc();
    by_posix_memalign();
    by_valloc();
    by_strdup();
    failed_realloc();
}

SITE void by_jemallocs_calls(void) {
    void *(*mallocx)(size_t, int) = dlsym(RTLD_DEFAULT, "mallocx");
    void *(*rallocx)(void *, size_t, int) = dlsym(RTLD_DEFAULT, "rallocx");
    void (*sdallocx)(void *, size_t, int) = dlsym(RTLD_DEFAULT, "sdallocx");
    sdallocx(mallocx(100, 0), 100, 0);
    sink = rallocx(mallocx(2000, 0), 30000, 0);
}

SITE void small(void) {
    for (int i = 0; i < 8 * MIB; i++)
        free(sink = malloc(32));
}

SITE void medium(void) {
    for (int i = 0; i < 16 * KIB; i++)
        sink = malloc(8 * KIB);
}

SITE void large(void) {
    for (int i = 0; i < 8; i++)
        filled(malloc(MIB), MIB);
}

SITE void spike(void) {
    void *blocks[64];
    for (int i = 0; i < 64; i++)
        blocks[i] = filled(malloc(MIB), MIB);
    for (int i = 0; i < 64; i++)
        free(blocks[i]);
}

static long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000) + (now.tv_nsec / 1000000);
}

/* Prints how long its object has lived at most. */
SITE void lasting(void) {
    long before_ms = now_ms();
    void *block = sink = malloc(MIB);
    usleep(200000);
    free(block);
    printf("%ld\n", now_ms() - before_ms);
}

/* A function would be the innermost frame of every mapping, also when it is inlined. */
#define MAP(bytes, protection) mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)

SITE void punched(void) {
    char *start = filled(MAP(8 * MIB, PROT_READ | PROT_WRITE), 8 * MIB);
    munmap(start + (2 * MIB), 3 * MIB);
}

SITE void grown(void) {
    sink = mremap(MAP(MIB, PROT_READ | PROT_WRITE), MIB, 7 * MIB, MREMAP_MAYMOVE);
}

SITE void committed(void) {
    char *reserved = MAP(1024 * MIB, PROT_NONE);
    sink = reserved + mprotect(reserved + MIB, 2 * MIB, PROT_READ | PROT_WRITE);
}

static void maps(void) {
    punched();
    grown();
    committed();
    munmap(MAP(MIB, PROT_READ), MIB);
}

/* Keeps one object in 16, so that hardly a page can be given back. */
SITE void fragments(void) {
    enum { COUNT = 256 * KIB, BYTES = 256 };
    static void *objects[COUNT];
    for (int i = 0; i < COUNT; i++)
        objects[i] = filled(malloc(BYTES), BYTES);
    for (int i = 0; i < COUNT; i++)
        if (i % 16 != 15)
            free(objects[i]);
}

SITE int recurse(int depth) {
    int below = depth ? recurse(depth - 1) : 0;
    sink = depth ? NULL : malloc(MIB);
    return below + 1;
}

static void deep(void) {
    recurse(3000);
}

SITE void branch(unsigned path, int depth) {
    if (!depth) {
        free(sink = malloc(MIB));
    } else if (path & 1) {
        branch(path >> 1, depth - 1);
        sink = NULL;
    } else {
        branch(path >> 1, depth - 1);
        sink = &depth;
    }
}

static void distinct(void) {
    for (unsigned path = 0; path < 4096; path++)
        branch(path, 12);
}

SITE int compare(const void *a, const void *b) {
    sink = malloc(MIB);
    return a != b;
}

SITE void sorts(void) {
    qsort((int[]){1, 2}, 2, sizeof(int), compare);
    sink = NULL;
}

SITE void handler(int number) {
    sink = malloc(MIB + (number - SIGUSR1)); // NOLINT(bugprone-signal-handler)
}

SITE void interrupted(void) {
    _Alignas(64) volatile char realigned[64] = {0};
    sink = __builtin_alloca(realigned[0] + 16U);
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    sink = NULL;
}

/* The next argument is a library with a function `allocate`. */
static void plugin(void) {
    void *library = dlopen(*++arguments, RTLD_NOW);
    void *(*allocate)(void) = dlsym(library, "allocate");
    sink = allocate();
    dlclose(library);
}

static void hold(void) {
    puts("holding");
    fflush(stdout);
    getchar();
}

/* The child takes the remaining steps, and the parent waits. */
static void forks(void) {
    int status;
    if (fork() != 0)
        exit(wait(&status) < 0 || status);
}

static void execs(void) {
    execv("/proc/self/exe", arguments);
}

static void detaches(void) {
    if (daemon(1, 1) != 0)
        abort();
}

static void drops(void) {
    if (setgid(65534) != 0 || setuid(65534) != 0)
        abort();
}

static void quits(void) {
    _exit(0);
}

static void killed(void) {
    raise(SIGKILL);
}

#define STEP(name) {#name, name}
static const struct {
    const char *name;
    void (*take)(void);
} steps[] = {STEP(calls),     STEP(by_jemallocs_calls),
             STEP(small),     STEP(medium),
             STEP(large),     STEP(spike),
             STEP(lasting),   STEP(maps),
             STEP(fragments), STEP(deep),
             STEP(sorts),     STEP(interrupted),
             STEP(plugin),    STEP(hold),
             STEP(forks),     STEP(execs),
             STEP(detaches),  STEP(drops),
             STEP(distinct),  STEP(quits),
             STEP(killed)};

int main(int argc, char **argv) {
    for (arguments = argv + 1; arguments < argv + argc; arguments++)
        for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
            if (strcmp(*arguments, steps[i].name) == 0) {
                steps[i].take();
                break;
            }
    puts("done");
    return 0;
}
