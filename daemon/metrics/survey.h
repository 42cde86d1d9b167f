/* The figures of each service, in Prometheus's text format. Both functions block. Thread: any. */
#pragma once

#include "lib/base/buf.h"
#include "lib/store/store.h"

struct survey {
    struct store *store;
    const atomic_bool *cancelled;
    int64_t now_ms;

    struct buf text;
    bool ages; /* some process runs, so the figures will change even if no report comes */
};

/* What the running processes hold, and how many have vanished. It reads no block. */
bool survey_memory(struct survey *survey, struct err *err);
/* How fast the running processes leak. */
bool survey_leaks(struct survey *survey, struct err *err);
