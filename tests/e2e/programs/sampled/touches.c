/* Touches some objects all the time and others only when they are made, until its input ends. Then it checks them all.
 */
#include <malloc.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SITE static __attribute__((noipa))
enum { SMALL = 200, SMALL_COUNT = 20000, LARGE = 1 << 20, LARGE_COUNT = 8 };

static char *cold[SMALL_COUNT], *hot[SMALL_COUNT], *cold_tables[LARGE_COUNT], *hot_tables[LARGE_COUNT], *written;
static volatile char sum;

#define MAKER(name, call, bytes)                                                                                       \
    SITE char *name(void) {                                                                                            \
        return memset(call, 7, bytes);                                                                                 \
    }
MAKER(make_cold, malloc(SMALL), SMALL)
MAKER(make_hot, malloc(SMALL), SMALL)
MAKER(make_cold_table, calloc(1, LARGE), LARGE)
MAKER(make_hot_table, malloc(LARGE), LARGE)
MAKER(make_written_by_kernel, malloc(LARGE), LARGE)
MAKER(make_brief, malloc(LARGE), 1)

static int release(char **objects, int count, size_t bytes) {
    int wrong = 0;
    for (int i = 0; i < count; i++) {
        wrong |= malloc_usable_size(objects[i]) < bytes;
        char *grown = realloc(objects[i], bytes + 1);
        wrong |= grown[0] != 7 || grown[bytes - 1] != 7;
        free(grown);
    }
    return wrong;
}

int main(void) {
    for (int i = 0; i < SMALL_COUNT; i++) {
        cold[i] = make_cold();
        hot[i] = make_hot();
    }
    for (int i = 0; i < LARGE_COUNT; i++) {
        cold_tables[i] = make_cold_table();
        hot_tables[i] = make_hot_table();
    }
    written = make_written_by_kernel();
    puts("holding");
    fflush(stdout);
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 2) == 0) {
        for (int i = 0; i < SMALL_COUNT; i++)
            sum = hot[i][0];
        for (int i = 0; i < LARGE_COUNT; i++)
            sum = hot_tables[i][LARGE / 2];
        sum = (char)!getcwd(written, LARGE);
        free(make_brief());
    }
    puts(release(cold, SMALL_COUNT, SMALL) | release(hot, SMALL_COUNT, SMALL) | release(cold_tables, LARGE_COUNT, LARGE)
             ? "wrong"
             : "done");
    return 0;
}
