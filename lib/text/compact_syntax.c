#include "lib/text/compact_syntax.h"

static int by_value(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void compact_sort_numbers(number_list *numbers, bool drop_repeats) {
    if (numbers->len < 2)
        return;
    qsort(numbers->at, numbers->len, sizeof *numbers->at, by_value);
    size_t kept = 1;
    for (size_t i = 1; i < numbers->len; i++)
        if (!drop_repeats || numbers->at[i] != numbers->at[kept - 1])
            numbers->at[kept++] = numbers->at[i];
    numbers->len = kept;
}

bool compact_usual_holders(const struct memprof *memprof, struct memprof_stack_id stack, bool call_site,
                           number_list *guids, struct err *err) {
    guids->len = 0;
    for (; stack.index; stack = memprof_callers(memprof, stack)) {
        const struct memprof_frame *frame = memprof_leaf(memprof, stack);
        if (!vec_push(guids, frame->guid))
            return err_nomem(err);
        if (!frame->inlined)
            break;
    }
    compact_sort_numbers(guids, call_site);
    return true;
}
