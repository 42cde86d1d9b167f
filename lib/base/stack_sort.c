/* A radix exchange sort. An item's key holds the ranks of its next few elements. A group of items is split by the first
 * bit in which their keys differ, and where none does, they all get their next keys. */
#include "lib/base/stack_sort.h"

#include "lib/base/parallel.h"
#include "lib/base/vec.h"

#include <string.h>
#include <sys/param.h>

enum { KEY_BITS = 64, FIRST_GROUPS = 3, TASKS = 48, MIN_TASK_ITEMS = 2048, PREFETCH_AHEAD = 16 };

struct stack_sorter {
    struct stack_sort_item *items;
    size_t count, task_items;
    const struct stack_order *order;
    unsigned rank_bits;
    bool *starts_group;            /* by item, for the groups that are left to split */
    size_t task_starts[TASKS + 1]; /* a task has the groups that start in its share of the items */
    size_t most;                   /* items that the tasks leave in a group */
    bool failed;                   /* a visit; only a task whose turn it is looks at this */
};

struct stack_group {
    const struct stack_sorter *sorter;
    struct stack_sort_item *items;
};

static bool load_keys(void *context, struct range range, struct err *err) {
    (void)err;
    const struct stack_group *group = context;
    const uint32_t *ranks = group->sorter->order->ranks;
    const unsigned bits = group->sorter->rank_bits;
    for (size_t i = range.first, fetched = i; i < range.end; i++) {
        struct stack_sort_item *item = &group->items[i];
        for (; fetched < MIN(i + PREFETCH_AHEAD, range.end); fetched++) {
            const struct stack_sort_item *later = &group->items[fetched];
            __builtin_prefetch(later->elements + later->depth);
            __builtin_prefetch(later->elements + later->depth - MIN(later->depth, KEY_BITS / bits));
        }
        uint64_t key = 0;
        uint32_t depth = item->depth;
        for (unsigned free_bits = KEY_BITS; depth > 0 && free_bits >= bits;) {
            uint64_t rank = ranks[item->elements[--depth]];
            if (rank)
                key |= rank << (free_bits -= bits);
        }
        item->key = key;
        item->depth = depth;
    }
    return true;
}

static void next_keys(const struct stack_sorter *sorter, struct stack_sort_item *items, size_t count) {
    struct err none;
    (void)parallel_ranges(count, load_keys, &(struct stack_group){sorter, items}, &none);
}

static uint64_t differing_bits(const struct stack_sort_item *items, size_t count) {
    uint64_t bits = 0;
    for (size_t i = 1; i < count; i++)
        bits |= items[i].key ^ items[0].key;
    return bits;
}

/* Finds the items of a range that have the bit, or those that lack it, 64 at a time. Unlike a branch for each item,
 * that leaves the processor nothing to mispredict. */
struct item_search {
    struct stack_sort_item *block, *next, *end;
    uint64_t found; /* a bit for each item of the block */
};

/* NULL after the last. */
static inline struct stack_sort_item *next_item(struct item_search *search, unsigned bit, uint64_t lacking) {
    while (!search->found) {
        size_t count = MIN((size_t)(search->end - search->next), KEY_BITS);
        if (count == 0)
            return NULL;
        search->block = search->next;
        search->next += count;
        while (count-- > 0)
            search->found = (search->found << 1) | (((search->block[count].key >> bit) ^ lacking) & 1);
    }
    struct stack_sort_item *item = search->block + __builtin_ctzll(search->found);
    search->found &= search->found - 1;
    return item;
}

/* Moves the items that lack the bit to the front, and counts them. */
static size_t partition(struct stack_sort_item *items, size_t count, unsigned bit) {
    size_t front = count;
    for (size_t i = 0; i < count; i++)
        front -= (items[i].key >> bit) & 1;
    struct item_search in_front = {.next = items, .end = items + front},
                       behind = {.next = items + front, .end = items + count};
    for (struct stack_sort_item *one, *other;
         (one = next_item(&in_front, bit, false)) && (other = next_item(&behind, bit, true));) {
        struct stack_sort_item moved = *one;
        *one = *other;
        *other = moved;
    }
    return front;
}

/* Splits until each group is of equal stacks or has at most `most` items. It recurses into the smaller side only. */
static void split(const struct stack_sorter *sorter, struct stack_sort_item *items, size_t count, size_t most) {
    while (count > most) {
        uint64_t differing = differing_bits(items, count);
        if (!differing && !items->key)
            return;
        if (!differing) {
            next_keys(sorter, items, count);
            continue;
        }
        size_t front = partition(items, count, KEY_BITS - 1 - (unsigned)__builtin_clzll(differing));
        size_t back = count - front;
        if (most > 1)
            sorter->starts_group[items + front - sorter->items] = true;
        split(sorter, front < back ? items : items + front, MIN(front, back), most);
        items += front < back ? front : 0;
        count = MAX(front, back);
    }
}

static size_t next_group(const struct stack_sorter *sorter, size_t at, size_t end) {
    const bool *start = at < end ? memchr(sorter->starts_group + at, true, end - at) : NULL;
    return start ? (size_t)(start - sorter->starts_group) : end;
}

static bool split_groups(void *context, size_t worker, size_t task, struct err *err) {
    (void)worker;
    struct stack_sorter *sorter = context;
    const struct stack_order *order = sorter->order;
    size_t first = sorter->task_starts[task], end = sorter->task_starts[task + 1];
    for (size_t at = first, next; at < end; at = next) {
        next = next_group(sorter, at + 1, end);
        split(sorter, sorter->items + at, next - at, sorter->most);
    }
    if (sorter->most > 1 || !order->visit || first == end)
        return true;
    parallel_await_turn();
    sorter->failed = sorter->failed || !order->visit(order->context, sorter->items + first, end - first, err);
    return !sorter->failed;
}

static bool split_in_tasks(struct stack_sorter *sorter, size_t most, struct err *err) {
    size_t tasks = howmany(sorter->count, sorter->task_items);
    for (size_t task = 1; task <= tasks; task++)
        sorter->task_starts[task] = next_group(sorter, task * sorter->task_items, sorter->count);
    sorter->most = most;
    return parallel_run(tasks, split_groups, sorter, err);
}

/* One thread makes a few groups, and all threads split those into groups of a task's size, and then sort these. */
bool stack_sort(struct stack_sort_item *items, size_t count, const struct stack_order *order, struct err *err) {
    SCOPED(free_scoped) bool *starts_group = calloc(count + 1, sizeof *starts_group);
    if (!starts_group)
        return err_nomem(err);
    struct stack_sorter sorter = {
        .items = items,
        .count = count,
        .task_items = MAX(howmany(count, TASKS), MIN_TASK_ITEMS),
        .order = order,
        .rank_bits = KEY_BITS - (unsigned)__builtin_clzll(order->max_rank | 1),
        .starts_group = starts_group,
    };
    next_keys(&sorter, items, count);
    split(&sorter, items, count, MAX(count / FIRST_GROUPS, sorter.task_items));
    return split_in_tasks(&sorter, sorter.task_items, err) && split_in_tasks(&sorter, 1, err);
}
