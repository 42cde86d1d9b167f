/* A server with the usual troubles of memory. It takes a command from each line of its input, and answers "done". */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { KIB = 1 << 10, MIB = 1 << 20 };

struct node {
    struct node *next;
};

static struct node *upload, *results, *index_entries, *sessions, *cache, *batch;

#define APART __attribute__((noipa))

static inline __attribute__((always_inline)) void keep(struct node **list, void *object, size_t bytes) {
    struct node *node = memset(object, 1, bytes);
    node->next = *list;
    *list = node;
}

static APART void drop(struct node **list) {
    for (struct node *next; *list; *list = next) {
        next = (*list)->next;
        free(*list);
    }
}

static APART void read_upload(int mib) {
    for (int i = 0; i < mib; i++)
        keep(&upload, malloc(MIB), MIB);
}

static APART void add_result(void) {
    keep(&results, malloc(KIB), KIB);
}

static APART void add_index_entry(void) {
    keep(&index_entries, malloc(128), 128);
}

/* Every page of results gets an entry of the index between them, which outlives them. */
static APART void run_report(int mib) {
    for (int i = 0; i < mib * KIB; i++) {
        add_result();
        if (i % 3 == 0)
            add_index_entry();
    }
    drop(&results);
}

static APART void remember_session(void) {
    keep(&sessions, malloc(4 * KIB), 4 * KIB);
}

static APART void map_scratch(void) {
    *(char *)mmap(NULL, 64 * KIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

static APART void fill_cache(int mib) {
    for (int i = 0; i < mib; i++)
        keep(&cache, malloc(MIB), MIB);
}

static APART void add_to_batch(void) {
    keep(&batch, malloc(MIB), MIB);
}

/* Until the next command. Two things leak, a cache fills, and a batch is flushed again and again. */
static APART void serve(void) {
    for (int request = 0; request < 3000 && !poll(&(struct pollfd){0, POLLIN, 0}, 1, 10); request++) {
        for (int i = 0; i < 50; i++)
            remember_session();
        map_scratch();
        fill_cache(request < 20);
        add_to_batch();
        if (request % 13 == 0)
            drop(&batch);
    }
}

int main(void) {
    char line[64];
    setbuf(stdin, NULL);
    for (int mib; fgets(line, sizeof line, stdin); fflush(stdout)) {
        if (sscanf(line, "upload %d", &mib) == 1)
            read_upload(mib);
        else if (sscanf(line, "report %d", &mib) == 1)
            run_report(mib);
        else if (sscanf(line, "cache %d", &mib) == 1)
            fill_cache(mib);
        else if (strcmp(line, "release\n") == 0)
            drop(&upload);
        else if (strcmp(line, "serve\n") == 0)
            serve();
        puts("done");
    }
}
