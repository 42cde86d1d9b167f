/* For commands that read files of the daemon and not its store, so that there is no partial to add. */
#pragma once

#include "lib/commands/common/query.h"

/* Runs the command with --local on one member, which may be this daemon. Only query->body gets its file. */
bool query_pass_on(const char *name, const struct query *query, struct fleet_member *member, json_t **answer,
                   struct err *err);
/* The members that hold the service that the query names, or any service. */
bool query_find_members(const struct query *query, struct member_answers *out, struct err *err);
/* Passes the query on as `snapshot`. Among peers that are no shards, the first that has one gives it. */
bool query_fetch_snapshot(const struct query *query, json_t **manifest, struct err *err);
