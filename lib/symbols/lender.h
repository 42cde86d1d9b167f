/* Where symbols_resolve() and call_table_load() turn for what the held files do not tell. */
#pragma once

#include "lib/base/buf.h"
#include "lib/profile/frames.h"

struct symbol_lender {
    /* Replaces the frames of the modules for which it has better symbols. */
    bool (*frames)(void *context, const struct stack_table *table, struct frames *frames, struct err *err);
    /* Fills *out, which is empty, with a binary's table as call_table.h lays it out, if it has one. */
    bool (*calls)(void *context, const struct build_id *build_id, struct buf *out, struct err *err);
    void *context;
};

/* The calling thread's, which sets it for as long as a query lasts; NULL for none. */
extern _Thread_local const struct symbol_lender *symbol_lender;
