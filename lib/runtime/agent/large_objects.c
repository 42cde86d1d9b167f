#include "lib/runtime/agent/large_objects.h"

#include "lib/runtime/agent/allocator.h"
#include "lib/runtime/common/modules.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

extern uintptr_t memprof_shadow __asm__("__memprof_shadow_memory_dynamic_address") WEAK_IMPORT;

/* The runtime exists only for x86-64. Its counters take an eighth of the addresses. */
enum { PAGE_BYTES = 4096, SHADOW_BITS = 47 - 3, WINDOW_PAGES = 4096 };
enum { OBJECT_HEADER_WORDS = 4, SIZE_WORD = 2, FORWARD_WORDS = 2 };

static const uint64_t FORWARD_MARK = 0xCC6E96B9CC6E96B9;
static const uint64_t PAGE_IS_PRESENT = 1ULL << 63, PAGE_IS_SWAPPED = 1ULL << 62, PAGE_IS_GUARD = 1ULL << 58;

/* The first page of a large object's mapping. The object's own header follows on the second. */
struct mapping_header {
    uintptr_t start, bytes, payload_bytes;
};

/* Which of the next pages hold anything. Reading the others would cost a page fault each. */
struct window {
    int pagemap;
    uintptr_t start, end;
    uint8_t used[WINDOW_PAGES];
};

static void *pointer_to(uintptr_t address) {
    return (void *)address; /* NOLINT(performance-no-int-to-ptr): the kernel gives mappings as numbers */
}

static void window_move(struct window *window, uintptr_t start, uintptr_t limit) {
    uint64_t entries[WINDOW_PAGES];
    size_t pages = MIN(WINDOW_PAGES, (limit - start) / PAGE_BYTES), bytes = pages * sizeof *entries;
    window->start = start;
    window->end = start + (pages * PAGE_BYTES);
    if (pread(window->pagemap, entries, bytes, (off_t)(start / PAGE_BYTES * sizeof *entries)) == (ssize_t)bytes) {
        for (size_t i = 0; i < pages; i++)
            window->used[i] = entries[i] & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED) && !(entries[i] & PAGE_IS_GUARD);
    } else if (mincore(pointer_to(start), pages * PAGE_BYTES, window->used) != 0) {
        /* A process that has changed its user may not read its pagemap. mincore() misses what is swapped out. */
        memset(window->used, 0, pages);
    }
}

/* The dump takes an object whose place holds the mark and the address of its header, as aligned ones do. So the header
 * moves up to make room for those two. The object then seems to start 16 bytes later, within the same counter. */
static void forward(volatile uint64_t *words) {
    if (words[0] == FORWARD_MARK)
        return;
    /* The runtime keeps 32 bits of a size, and divides by them. */
    if (words[SIZE_WORD] > UINT32_MAX)
        words[SIZE_WORD] = UINT32_MAX;
    /* Not memmove(), which the runtime would count as accesses. */
    for (size_t i = OBJECT_HEADER_WORDS; i-- > 0;)
        words[i + FORWARD_WORDS] = words[i];
    words[0] = FORWARD_MARK;
    words[1] = (uintptr_t)(words + FORWARD_WORDS);
}

/* The kernel shows neighbouring mappings as one, so a large object can start at any page. Returns where to go on. */
static uintptr_t examine_page(uintptr_t page) {
    const struct mapping_header *header = pointer_to(page);
    if (header->start != page || !header->payload_bytes ||
        header->bytes != PAGE_BYTES + roundup(header->payload_bytes, PAGE_BYTES))
        return page + PAGE_BYTES;
    forward(pointer_to(page + PAGE_BYTES));
    return page + header->bytes;
}

static bool may_hold_objects(struct bytes text, const struct map_line *line) {
    static const char private_data[] = " rw-p ";
    return !line->inode && memmem(text.data, text.len, private_data, strlen(private_data));
}

static void examine_mapping(struct window *window, const struct map_line *line) {
    uintptr_t shadow_end = memprof_shadow + ((uintptr_t)1 << SHADOW_BITS);
    for (uintptr_t page = line->start; page < line->end;) {
        if (page >= memprof_shadow && page < shadow_end) {
            page = shadow_end;
            continue;
        }
        if (page >= window->end)
            window_move(window, page, line->end);
        page = window->used[(page - window->start) / PAGE_BYTES] & 1 ? examine_page(page) : page + PAGE_BYTES;
    }
}

void large_objects_reveal(int pagemap) {
    SCOPED(region_deinit) struct region map = {0};
    struct window window = {.pagemap = pagemap};
    struct err err;
    if (!&memprof_shadow || !modules_read_map(&map, &err))
        return;
    struct lines lines = lines_over(region_bytes(&map));
    struct map_line line;
    for (struct bytes text; lines_next(&lines, &text);)
        if (map_line_parse(text, &line) && may_hold_objects(text, &line))
            examine_mapping(&window, &line);
}
