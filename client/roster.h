/* Several daemons' addresses, and what each says of itself: its shard, and whether it keeps up. Thread: one at a time.
 */
#pragma once

#include "client/connection.h"
#include "lib/cluster/shard.h"

struct member {
    struct connection *connection;
    enum standing standing;
    struct shard shard; /* its count is 0 until it has answered */
    bool stands_alone;  /* it reads no stream, so it holds only what was sent to it */
    struct err err;     /* why it is away */
};

/* A zeroed one is empty. */
struct roster {
    struct string_set urls; /* by the members' indexes */
    VEC(struct member) members;
    bool called;
};

/* `urls` are separated by commas or spaces. Borrows nothing. */
bool roster_add(struct roster *roster, const char *urls, struct err *err);
/* Opens a connection for each address. */
bool roster_open(struct roster *roster, const struct params *options, struct err *err);
void roster_deinit(struct roster *roster);

/* What a request needs: the owner of a service, else all shards, else any member. */
struct need {
    const char *service;
    bool all_shards;
};

/* Asks all members at once. It waits for a silent one only briefly, as long as the others meet the need. */
bool roster_call(struct roster *roster, const struct params *options, struct need need, struct err *err);
/* The first of those in the best standing that own the service, which may be NULL for any; or NULL. */
struct member *roster_owner(const struct roster *roster, const char *service);
/* The same for a shard. */
struct member *roster_replica(const struct roster *roster, struct shard shard);
/* Members can disagree about the number of shards while that is being changed. This is the number of which the
 * largest share is live, or 0 if none is. */
unsigned roster_shard_count(const struct roster *roster);
/* Adds a sentence to the answer's warnings if live members disagree about the number of shards. */
bool roster_warn_of_counts(const struct roster *roster, json_t *answer, struct err *err);
bool roster_meets(const struct roster *roster, struct need need);
/* Fills *err with why the need is not met, and is false. */
bool roster_explain(const struct roster *roster, struct need need, struct err *err);
