#include "lib/runtime/sampler/mappings.h"

#include "lib/runtime/sampler/counters.h"
#include "lib/runtime/sampler/pages.h"
#include "lib/runtime/sampler/stacks.h"

#include <stdatomic.h>
#include <string.h>

/* Past the first number new ones share one stack, so they join their neighbours as the kernel's own 65,530 do. */
enum { MAX_DISTINCT = 1 << 15, MAX_MAPPINGS = 1 << 17 };

/* By falling address, the order in which the kernel hands them out. Those past `count` keep a record for reuse. */
static PAGES(struct mapping_entry {
    struct mapping mapping;
    uint32_t record; /* 0: none */
}) entries;
static atomic_size_t count;
static atomic_bool shifting; /* a child that finds it set cannot trust the entries */

static void count_entry(struct mapping_entry *entry, int sign) {
    const struct mapping *mapping = &entry->mapping;
    if (mapping->accessible)
        counters_mapped(mapping->stack, sign * (int64_t)(mapping->end - mapping->start));
    if (!entry->record)
        entry->record = table_append(TABLE_MAPPING, NULL, sizeof(struct table_mapping), NULL, 0);
    if (entry->record)
        *(struct table_mapping *)table_at(entry->record) =
            (struct table_mapping){mapping->start, sign > 0 && mapping->accessible ? mapping->end : mapping->start};
}

/* The place of the first that starts below the address. */
static size_t first_below(uintptr_t address) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (entries.at[middle].mapping.start >= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct mapping take(size_t place) {
    count_entry(&entries.at[place], -1);
    struct mapping_entry taken = entries.at[place];
    shifting = true;
    count--;
    memmove(&entries.at[place], &entries.at[place + 1], (count - place) * sizeof taken);
    entries.at[count] = taken;
    shifting = false;
    return taken.mapping;
}

static bool continues(const struct mapping *lower, const struct mapping *upper) {
    return lower->end == upper->start && lower->stack == upper->stack && lower->accessible == upper->accessible &&
           lower->shared == upper->shared;
}

void mappings_add(struct mapping mapping) {
    if (mapping.start >= mapping.end || count == MAX_MAPPINGS || !pages_reserve(&entries, count + 1))
        return;
    if (count >= MAX_DISTINCT)
        mapping.stack = STACK_TABLE_FULL;
    size_t place = first_below(mapping.start);
    if (place < count && continues(&entries.at[place].mapping, &mapping))
        mapping.start = take(place).start;
    if (place > 0 && continues(&mapping, &entries.at[place - 1].mapping))
        mapping.end = take(--place).end;
    struct mapping_entry added = {mapping, entries.at[count].record};
    shifting = true;
    memmove(&entries.at[place + 1], &entries.at[place], (count - place) * sizeof added);
    entries.at[place] = added;
    count++;
    shifting = false;
    count_entry(&entries.at[place], 1);
}

/* Takes out the highest piece within the range. False if there is none. */
static bool cut(uintptr_t start, uintptr_t end, struct mapping *piece) {
    size_t place = first_below(end);
    if (start >= end || place == count || entries.at[place].mapping.end <= start)
        return false;
    struct mapping below = take(place), above = below;
    *piece = below;
    below.end = piece->start = piece->start > start ? piece->start : start;
    above.start = piece->end = piece->end < end ? piece->end : end;
    mappings_add(above);
    mappings_add(below);
    return true;
}

void mappings_remove(uintptr_t start, uintptr_t end) {
    for (struct mapping piece; cut(start, end, &piece);)
        end = piece.start;
}

void mappings_protect(uintptr_t start, uintptr_t end, bool accessible) {
    for (struct mapping piece; cut(start, end, &piece); end = piece.start) {
        piece.accessible = accessible;
        mappings_add(piece);
    }
}

const struct mapping *mappings_find(uintptr_t address) {
    size_t place = first_below(address + 1);
    return place < count && address < entries.at[place].mapping.end ? &entries.at[place].mapping : NULL;
}

bool mappings_exist(void) {
    return count > 0;
}

void mappings_inherit(void) {
    size_t inherited = shifting ? 0 : count, kept = 0;
    for (size_t place = 0; place < inherited; place++) {
        struct mapping mapping = entries.at[place].mapping;
        if (mapping.shared)
            continue;
        mapping.stack = stacks_inherit(mapping.stack);
        entries.at[kept] = (struct mapping_entry){mapping, 0};
        count_entry(&entries.at[kept++], 1);
    }
    for (size_t place = kept; place < entries.bytes / sizeof *entries.at; place++)
        if (entries.at[place].record)
            entries.at[place].record = 0;
    count = kept;
    shifting = false;
}
