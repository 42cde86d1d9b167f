/* What the reader and the writer of compact text must agree on. */
#pragma once

#include "lib/memprof/memprof.h"
#include "lib/text/base36.h"

enum compact_mark {
    MARK_LINE = '>',  /* after the number that starts a line */
    MARK_GUID = '=',  /* in functions */
    MARK_EMPTY = '!', /* in functions: it has a record without sites */
    MARK_ESCAPE = '%',
    MARK_PART = '_', /* in frames */
    MARK_INLINED = '+',
    MARK_ALLOC = '=', /* in tree */
    MARK_CALL = '!',
    MARK_HOLDERS = '@',
};

/* Replaces *guids by the records that list a site unless the text says otherwise, in ascending order. They are those
 * that LLVM gives it: the leaf's function and all that it is inlined into, for a call site each only once. */
bool compact_usual_holders(const struct memprof *memprof, struct memprof_stack_id stack, bool call_site,
                           number_list *guids, struct err *err);
void compact_sort_numbers(number_list *numbers, bool drop_repeats);
