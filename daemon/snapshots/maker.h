/* Makes one snapshot through the query `export`, and publishes it if it is of use and differs from the latest.
 * Thread: one worker. */
#pragma once

#include "daemon/task.h"
#include "lib/export/snapshot_history.h"

enum { SNAPSHOT_FOLDER_MODE = 0755 };

struct snapshot_order {
    const struct task *task; /* for the store, the symbols, the settings and `cancelled` */
    const char *service;
    const struct snapshot_format *format;
    int64_t now_ms;
};

/* Why an export is not worth publishing. */
enum snapshot_flaw { FLAW_NONE, FLAW_EMPTY, FLAW_NO_OWN_CODE, FLAW_COUNT };

struct snapshot_outcome {
    bool published;
    enum snapshot_flaw flaw;
    char hook_mark[PATH_MAX]; /* unless it is "", the hook is due for `path`, until this file is removed */
    bool lacks_symbols;
    bool collapsed; /* the latest has under half the cold bytes of the one before it */
    char path[PATH_MAX];
};

/* Adds the parameters that the snapshot settings stand for. The window is an age if `now_ms` is TIME_NONE. */
bool snapshot_params_add(const struct settings *settings, int64_t now_ms, struct params *out, struct err *err);
/* *out starts zeroed. After a failure the latest snapshot is still a whole one. */
bool snapshot_make(const struct snapshot_order *order, struct snapshot_outcome *out, struct err *err);
