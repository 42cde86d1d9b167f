/* Every question that a daemon answers, whether it came over the socket or over HTTP. A query takes parameters that
 * are spelled like memprofctl's flags, and gives a JSON object, which is what --json prints. Thread: any. */
#pragma once

#include "lib/base/cancel.h"
#include "lib/base/json.h"
#include "lib/base/params.h"
#include "lib/cluster/shard.h"
#include "lib/select/select.h"
#include "lib/symbols/symbols.h"

#include <stdio.h>

enum right { RIGHT_SEND = 1, RIGHT_READ = 2, RIGHT_ADMIN = 4 };

struct query {
    const struct params *params;
    unsigned rights; /* the asker's, as a sum of enum right */
    struct store *store;
    struct symbols *symbols;
    int64_t now_ms;
    const atomic_bool *cancelled;    /* set when the asker has gone; may be NULL */
    struct reservation *reservation; /* of the memory that queries share; may be NULL */
    const char *state_dir;           /* for `backup` */
    const char *snapshot_dir;
    const struct params *snapshot_params; /* the export parameters, less the service, of the next snapshot */
    const json_t *daemon_status;          /* what only the daemon knows, for `status`; else NULL */
    const struct shard_state *aggregator; /* NULL unless the daemon is one */
    struct spool *spool;                  /* a collector's, for `resend`; else NULL */
    FILE *body;                           /* for a command that gives a file */
};

/* A command is the file lib/commands/NAME.c, which defines `query_NAME`. */
struct query_command {
    const char *name;
    enum right right;
    bool gives_file; /* it writes query->body, and its answer has "media_type" and "file_name" */
    const struct param_spec *params[PARAM_LISTS];
    /* Fills the object `answer`, which so far has only "warnings": sentences for people, added by json_warn(). */
    bool (*run)(const struct query *query, json_t *answer, struct err *err);
};

/* NULL if there is none. */
const struct query_command *query_find(const char *name);
/* Checks the command's name, the rights and the parameters, and runs it. The caller owns *answer. */
bool query_run(const char *name, const struct query *query, json_t **answer, struct err *err);
