/* Lets long work end early when nobody waits for it any more. Thread: any. */
#pragma once

#include "lib/base/err.h"

#include <stdatomic.h>

/* Fails with ERR_CANCELLED once the flag, which may be NULL, is set. Cheap enough to call for every stack. */
static inline bool not_cancelled(const atomic_bool *cancelled, struct err *err) {
    if (cancelled && atomic_load_explicit(cancelled, memory_order_relaxed))
        return err_set(err, ERR_CANCELLED, "the query was cancelled");
    return true;
}
