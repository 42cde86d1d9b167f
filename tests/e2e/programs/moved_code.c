/* Puts an anonymous copy in the place of all its own code, as is done for huge pages, and then allocates. */
#define _GNU_SOURCE

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE_BYTES = 4096, TABLE_BYTES = 1 << 20 };

extern char etext[];
void _start(void);
static void *volatile table;

__attribute__((noinline)) static void load_table(void) {
    table = malloc(TABLE_BYTES);
}

int main(void) {
    char *code = (char *)((uintptr_t)_start / PAGE_BYTES * PAGE_BYTES);
    size_t bytes = (size_t)(etext - code + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED || mprotect(memcpy(copy, code, bytes), bytes, PROT_READ | PROT_EXEC) != 0 ||
        mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, code) != code)
        return 1;
    load_table();
}
