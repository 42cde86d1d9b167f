#include "lib/scrape/resident.h"

#include "lib/base/smaps.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096, BLOCK_PAGES = 512, MAX_BLOCKS = 256, PRESENT_BIT = 63 };
enum { MAX_GUARD_BYTES = 1 << 20, GLIBC_ARENA_BYTES = 64 << 20 };

/* A page that several processes share counts by its fraction, except where it says "whole". */
struct split {
    int pagemap;
    const struct table_mapping *mapping, *mappings_end;
    double resident, files, mapped;
    double anonymous, anonymous_whole; /* without `mapped` */
    double allocators;                 /* the part of `anonymous` that is neither a stack nor static data */
};

static int by_start(const void *a, const void *b) {
    uint64_t first = ((const struct table_mapping *)a)->start, second = ((const struct table_mapping *)b)->start;
    return (first > second) - (first < second);
}

/* Of a large range it reads evenly spaced blocks. Negative if the kernel does not tell. */
static double present_bytes(int pagemap, uint64_t start, uint64_t end) {
    uint64_t pages = (end - start) / PAGE_BYTES, stride = MAX(BLOCK_PAGES, pages / MAX_BLOCKS), read = 0, present = 0;
    for (uint64_t at = 0; at < pages; at += stride) {
        uint64_t entries[BLOCK_PAGES], count = MIN(BLOCK_PAGES, pages - at);
        off_t offset = (off_t)(((start / PAGE_BYTES) + at) * sizeof *entries);
        if (pread(pagemap, entries, count * sizeof *entries, offset) != (ssize_t)(count * sizeof *entries))
            return -1;
        for (uint64_t i = 0; i < count; i++)
            present += entries[i] >> PRESENT_BIT;
        read += count;
    }
    return read ? (double)(end - start) * (double)present / (double)read : 0;
}

/* The kernel joins neighbouring mappings, so one entry can hold the program's own and the allocator's. */
static double programs_share(struct split *split, const struct smaps_entry *entry) {
    double share = 0;
    for (uint64_t at = entry->start; split->mapping < split->mappings_end && split->mapping->start < entry->end;
         split->mapping++) {
        uint64_t start = MAX(split->mapping->start, at), end = MIN(split->mapping->end, entry->end);
        if (start < end) {
            double by_size = (double)(end - start) / (double)(entry->end - entry->start);
            double present = by_size < 1 ? present_bytes(split->pagemap, start, end) : -1;
            share += present < 0 ? by_size : present / (double)entry->resident_bytes;
            at = end;
        }
        if (split->mapping->end > entry->end)
            break;
    }
    return MIN(share, 1);
}

/* Static data follows a file's written pages, and a thread's stack follows its guard. */
static bool is_allocators(const struct smaps_entry *entry, const struct smaps_entry *before) {
    if (entry->is_brk_heap || before->end != entry->start || entry->start % GLIBC_ARENA_BYTES == 0)
        return true;
    if (before->kind == SMAPS_FILE)
        return !before->anonymous_bytes;
    return before->accessible || before->end - before->start > MAX_GUARD_BYTES;
}

static void add_entry(struct split *split, const struct smaps_entry *entry, const struct smaps_entry *before) {
    double bytes = (double)entry->proportional_bytes;
    split->resident += bytes;
    if (entry->kind == SMAPS_FILE)
        split->files += bytes * (1 - MIN((double)entry->anonymous_bytes / (double)entry->resident_bytes, 1));
    if (entry->kind != SMAPS_ANONYMOUS)
        return;
    double share = programs_share(split, entry);
    split->mapped += bytes * share;
    if (!entry->anonymous_bytes) /* shared memory, which is no allocator's */
        return;
    split->anonymous += bytes * (1 - share);
    split->anonymous_whole += (double)entry->resident_bytes * (1 - share);
    split->allocators += is_allocators(entry, before) ? bytes * (1 - share) : 0;
}

bool resident_split(int smaps, int pagemap, const struct resident_clues *clues, struct memory_figures *memory) {
    struct split split = {.pagemap = pagemap};
    struct procfs_lines lines = {.fd = smaps};
    if (lseek(smaps, 0, SEEK_SET) != 0)
        return false;
    if (clues->mapping_count) {
        qsort(clues->mappings, clues->mapping_count, sizeof *clues->mappings, by_start);
        split.mapping = clues->mappings;
        split.mappings_end = clues->mappings + clues->mapping_count;
    }
    for (struct smaps_entry entry, before = {0}; smaps_next(&lines, &entry); before = entry)
        if (entry.resident_bytes && entry.start < entry.end)
            add_entry(&split, &entry, &before);
    if (split.resident == 0)
        return false;
    /* What the program holds and has never touched is not resident. */
    double heap = split.anonymous * MIN((double)clues->inuse_bytes / MAX(split.anonymous_whole, 1), 1);
    memory_set(memory, MEMORY_RESIDENT, (uint64_t)split.resident);
    memory_set(memory, MEMORY_FILES, (uint64_t)split.files);
    memory_set(memory, MEMORY_MAPPED, (uint64_t)split.mapped);
    memory_set(memory, MEMORY_HEAP, (uint64_t)heap);
    memory_set(memory, MEMORY_ALLOCATOR, (uint64_t)MAX(split.allocators - heap, 0));
    return true;
}
