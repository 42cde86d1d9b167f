/* Every question that a daemon answers, whether it came over the socket or over HTTP. A query takes parameters that
 * are spelled like memprofctl's flags, and gives a JSON object, which is what --json prints. Thread: any. */
#pragma once

#include "lib/base/cancel.h"
#include "lib/base/json.h"
#include "lib/base/params.h"
#include "lib/cluster/shard.h"
#include "lib/fleet/fleet.h"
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
    struct delete_stream *delete_stream;  /* likewise */
    const char *instance;                 /* tells this run of the daemon from all others; may be NULL */
    struct peers *peers;                  /* NULL unless it has any */
    struct fleet *fleet;                  /* query_run() sets it for an answer that is made with those */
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

/* --local. */
extern const struct param_spec local_params[];
/* Whether a daemon that has peers makes the answer with them. */
bool query_takes_peers(const struct query_command *command, const struct params *params);
/* A reader for all that the answer covers: the daemon's store, and with query->fleet its peers' too. */
bool query_open_reader(const struct query *query, struct store_reader **out, struct err *err);
struct peer_host query_host(const struct query *query);
