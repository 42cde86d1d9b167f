#include "lib/base/radix_sort.h"

#include "lib/base/pages.h"
#include "lib/base/vec.h"

#include <string.h>
#include <sys/param.h>

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS, ITEMS_AHEAD = 6, FEW_ITEMS = 128 };

static void sort_by_digit(const struct keyed *from, struct keyed *to, size_t count, int shift) {
    size_t next[DIGITS] = {0};
    for (size_t i = 0; i < count; i++)
        next[(from[i].key >> shift) % DIGITS]++;
    for (size_t digit = 0, start = 0; digit < DIGITS; digit++) {
        size_t run = next[digit];
        next[digit] = start;
        start += run;
    }
    /* The processor cannot follow so many runs of writes by itself. */
    for (size_t i = 0; i < count; i++) {
        size_t place = next[(from[i].key >> shift) % DIGITS]++;
        to[place] = from[i];
        __builtin_prefetch(&to[MIN(place + ITEMS_AHEAD, count)], 1);
    }
}

static void sort_by_insertion(struct keyed *items, size_t count) {
    for (size_t i = 1; i < count; i++) {
        struct keyed item = items[i];
        size_t at = i;
        for (; at > 0 && items[at - 1].key > item.key; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

bool radix_sort(struct keyed *items, size_t count, struct err *err) {
    if (count <= FEW_ITEMS) { /* which is quicker than going through the digits once */
        sort_by_insertion(items, count);
        return true;
    }
    uint64_t differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= items[i].key ^ items[0].key;
    if (!differing)
        return true;
    SCOPED(free_scoped) struct keyed *spare = pages_prefer_huge(reallocarray(NULL, count, sizeof *spare));
    if (!spare)
        return err_nomem(err);
    struct keyed *from = items, *to = spare;
    while (differing) {
        int shift = __builtin_ctzll(differing);
        sort_by_digit(from, to, count, shift);
        differing &= ~((uint64_t)(DIGITS - 1) << shift);
        to = from;
        from = to == items ? spare : items;
    }
    if (from != items)
        memcpy(items, from, count * sizeof *items);
    return true;
}
