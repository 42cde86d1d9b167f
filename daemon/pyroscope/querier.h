/* The methods of Pyroscope's query service. Each only translates: a request into queries of lib/commands, and their
 * answers into a response. Thread: any, one at a time. */
#pragma once

#include "daemon/pyroscope/profile_type.h"
#include "lib/base/buf.h"
#include "lib/base/json.h"
#include "lib/base/params.h"
#include "proto/pyroscope_querier.pb-c.h"

struct querier_query {
    const char *command;
    struct params params;
    profile_type_set types; /* those that its selector leaves */
    json_t *answer;         /* NULL if the selection has nothing of that metric */
    int file;               /* as in struct reply, or -1 */
    uint64_t file_bytes;
};

/* Start from a zeroed one with `request` and `tenant` set. It owns the tenant. */
struct querier_call {
    const void *request; /* a message of the method's type */
    char *tenant;        /* the value of TENANT_HEADER, or NULL */
    VEC(struct querier_query) queries;
};

struct querier_method {
    const char *name;
    const ProtobufCMessageDescriptor *request, *response;
    /* Adds at least one query. */
    bool (*read)(struct querier_call *call, struct err *err);
    /* Appends the response, once each query has its answer. */
    bool (*write)(const struct querier_call *call, struct buf *out, struct err *err);
    bool needs_metric; /* a selection that lacks the metric is an error, and not an empty answer */
};

extern const struct querier_method querier_profile_types, querier_label_names, querier_label_values, querier_series,
    querier_profile_stats, querier_select_series, querier_merge_stacktraces, querier_merge_profile, querier_diff;

/* An unknown one is ERR_NOT_FOUND, with those that there are. */
bool querier_method_find(const char *name, const struct querier_method **out, struct err *err);
void querier_call_deinit(struct querier_call *call);

/* What requests select, in their own terms. */
struct querier_selection {
    const char *selector;
    int64_t start_ms, end_ms;                    /* both 0 for no range */
    const char *type_id;                         /* NULL in a request for labels */
    const Types__V1__StackTraceSelector *stacks; /* may be NULL */
    size_t id_count;                             /* of the profiles, traces and spans that it names */
};

/* Adds a query with the selection's parameters. *out lasts until the next one is added. */
bool querier_add_query(struct querier_call *call, const char *command, const struct querier_selection *selection,
                       struct querier_query **out, struct err *err);
/* Gives that query a base which takes no label and no time from its selection. */
bool querier_add_base(const struct querier_call *call, struct querier_query *query,
                      const struct querier_selection *base, struct err *err);

/* Protobuf reads messages that follow each other as their merger, so a response can be appended in parts. */
void querier_append(struct buf *out, const ProtobufCMessage *part);
/* Appends a message that was made in that way, as the member `name` of one of the type `outer`. */
void querier_append_member(struct buf *out, const ProtobufCMessageDescriptor *outer, const char *name,
                           const struct buf *message);
