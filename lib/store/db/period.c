#include "lib/store/db/period.h"

void sort_unless_sorted(void *items, size_t count, size_t item_bytes, int (*compare)(const void *, const void *)) {
    for (size_t i = 1; i < count; i++) {
        const char *item = (const char *)items + (i * item_bytes);
        if (compare(item - item_bytes, item) > 0) {
            qsort(items, count, item_bytes, compare);
            return;
        }
    }
}

static bool join(struct period *into, struct period period) {
    bool touch = period.from_ms <= into->until_ms && into->from_ms <= period.until_ms;
    if (touch)
        *into = period_hull(*into, period);
    return touch;
}

/* Most touch the one before. Joining before the list grows keeps it as short as the union is. */
bool periods_add(period_list *list, struct period period, struct err *err) {
    enum { FEW = 64 };
    if (!period_ms(period) || (list->len && join(&list->at[list->len - 1], period)))
        return true;
    if (list->len >= FEW && list->len == list->cap) {
        periods_join(list);
        if (!vec_reserve(list, list->len))
            return err_nomem(err);
    }
    return vec_push(list, period) || err_nomem(err);
}

static int compare_starts(const void *left, const void *right) {
    return ORDER(((const struct period *)left)->from_ms, ((const struct period *)right)->from_ms);
}

int64_t periods_join(period_list *list) {
    size_t count = 0;
    int64_t covered_ms = 0;
    sort_unless_sorted(list->at, list->len, sizeof *list->at, compare_starts);
    for (size_t i = 0; i < list->len; i++)
        if (!count || !join(&list->at[count - 1], list->at[i]))
            list->at[count++] = list->at[i];
    list->len = count;
    for (size_t i = 0; i < count; i++)
        covered_ms += period_ms(list->at[i]);
    return covered_ms;
}

void code_period(struct coder *c, struct period *period) {
    CODE(c, period->from_ms, CODER_LAST_MS);
    period->until_ms = period->from_ms + (int64_t)code_number(c, (uint64_t)period_ms(*period),
                                                              (uint64_t)(CODER_LAST_MS - period->from_ms));
}

void periods_write(struct coder *c, period_list *list) {
    periods_join(list);
    code_count(c, list->len);
    for (size_t i = 0; i < list->len; i++)
        code_period(c, &list->at[i]);
}

bool periods_read(struct coder *c, period_list *list, struct err *err) {
    for (size_t left = code_count(c, 0); left > 0; left--) {
        struct period period = {0};
        code_period(c, &period);
        if (!periods_add(list, period, err))
            return false;
    }
    return true;
}
