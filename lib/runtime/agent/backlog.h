/* The dumps that the daemon has not acknowledged yet. It is bounded: the oldest go first, which costs only detail in
 * time, since each dump counts from the start of the process. A zeroed one is empty and ready. It has no lock. */
#pragma once

#include "lib/base/process.h"
#include "lib/runtime/common/region.h"

enum { BACKLOG_MAX_REPORTS = 16, BACKLOG_MAX_BYTES = 64 << 20 };

struct agent_report {
    struct region dump;
    uint64_t sequence;
    int64_t time_ms;
    int64_t interval_ms; /* the longest until the next */
    bool exiting;
    struct memory_figures memory;
};

struct backlog {
    struct agent_report reports[BACKLOG_MAX_REPORTS + 1]; /* oldest first */
    size_t count, bytes;
    uint64_t dropped;
};

/* Takes over the report's dump. The newest report is kept whatever its size. */
void backlog_put(struct backlog *backlog, const struct agent_report *report);
/* Hands over the newest report, which matters most if the process is about to end. There must be one. */
struct agent_report backlog_take(struct backlog *backlog);
