#include "lib/base/radix_sort.h"

#include "lib/base/pages.h"
#include "lib/base/parallel.h"
#include "lib/base/vec.h"

#include <string.h>
#include <sys/param.h>

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS, ITEMS_AHEAD = 6 };

struct digit_pass {
    struct keyed *from, *to;
    size_t count;
    int shift;
    size_t (*next)[DIGITS]; /* by part: first how many have each digit, and then where the next of them goes */
};

static bool count_digits(void *context, struct range range, struct err *err) {
    (void)err;
    const struct digit_pass pass = *(struct digit_pass *)context;
    size_t *counts = memset(pass.next[range.part], 0, sizeof *pass.next);
    for (size_t i = range.first; i < range.end; i++)
        counts[(pass.from[i].key >> pass.shift) % DIGITS]++;
    return true;
}

static bool move_items(void *context, struct range range, struct err *err) {
    (void)err;
    const struct digit_pass pass = *(struct digit_pass *)context;
    size_t *next = pass.next[range.part];
    /* The processor cannot follow so many runs of writes by itself. */
    for (size_t i = range.first; i < range.end; i++) {
        size_t place = next[(pass.from[i].key >> pass.shift) % DIGITS]++;
        pass.to[place] = pass.from[i];
        __builtin_prefetch(&pass.to[MIN(place + ITEMS_AHEAD, pass.count)], 1);
    }
    return true;
}

static void sort_by_digit(struct digit_pass *pass) {
    struct err none;
    parallel_ranges(pass->count, count_digits, pass, &none);
    for (size_t digit = 0, start = 0, parts = parallel_parts(pass->count); digit < DIGITS; digit++) {
        for (size_t part = 0; part < parts; part++) {
            size_t run = pass->next[part][digit];
            pass->next[part][digit] = start;
            start += run;
        }
    }
    parallel_ranges(pass->count, move_items, pass, &none);
}

bool radix_sort(struct keyed *items, size_t count, struct err *err) {
    uint64_t differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= items[i].key ^ items[0].key;
    if (!differing)
        return true;
    SCOPED(free_scoped) struct keyed *spare = pages_prefer_huge(reallocarray(NULL, count, sizeof *spare));
    SCOPED(free_scoped) void *next = reallocarray(NULL, parallel_parts(count), sizeof(size_t[DIGITS]));
    if (!spare || !next)
        return err_nomem(err);
    struct digit_pass pass = {.from = items, .to = spare, .count = count, .next = next};
    while (differing) {
        pass.shift = __builtin_ctzll(differing);
        sort_by_digit(&pass);
        differing &= ~((uint64_t)(DIGITS - 1) << pass.shift);
        pass.to = pass.from;
        pass.from = pass.to == items ? spare : items;
    }
    if (pass.from != items)
        memcpy(items, pass.from, count * sizeof *items);
    return true;
}
