/* What `run` gathers when it reads the tables itself: the sum of all processes, and the highest peak of any one. */
#pragma once

#include "client/run/binaries.h"
#include "lib/local/dumps.h"

/* Start from RECORDING_INIT. */
struct recording {
    struct local_dumps last_reports; /* one of each process, as its counters hold all that came before */
    struct local_dump last_ended;    /* not among those until recording_finish() */
    struct local_sum
        all; /* made by recording_finish(). In use is what the last to end, and those still running, held */
    struct local_sum peak;
    uint64_t peak_bytes;
    struct binaries binaries;
};

#define RECORDING_INIT                                                                                                 \
    {.last_reports = LOCAL_DUMPS_INIT, .last_ended = LOCAL_DUMP_INIT, .all = LOCAL_SUM_INIT, .peak = LOCAL_SUM_INIT}

void recording_deinit(struct recording *recording);
/* `is_last` says that no report of a running process will follow this one. */
bool recording_add(struct recording *recording, const struct scraped *report, bool is_last, struct err *err);
/* Completes the sum, and opens the symbols of its modules. */
bool recording_finish(struct recording *recording, const char *scratch, struct symbols **out, struct err *err);
