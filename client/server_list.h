/* Several daemons' addresses, and what each says of itself: its shard, and whether it keeps up. Thread: one at a time.
 */
#pragma once

#include "client/transport.h"
#include "lib/cluster/shard.h"

struct server {
    struct connection *connection;
    enum standing standing;
    struct shard shard; /* its count is 0 until it has answered */
    bool stands_alone;  /* it reads no stream, so it holds only what was sent to it */
    struct err err;     /* why it is away */
};

/* A zeroed one is empty. */
struct server_list {
    struct string_set urls; /* by the servers' indexes */
    VEC(struct server) items;
    bool probed;
};

/* `urls` are separated by commas or spaces. Borrows nothing. */
bool server_list_add(struct server_list *servers, const char *urls, struct err *err);
/* Opens a connection for each address. */
bool server_list_open(struct server_list *servers, const struct params *options, struct err *err);
void server_list_deinit(struct server_list *servers);

/* What a request needs: the owner of a service, else all shards, else any server. */
struct need {
    const char *service;
    bool all_shards;
};

/* Asks all servers at once. It waits for a silent one only briefly, as long as the others meet the need. */
bool server_list_probe(struct server_list *servers, const struct params *options, struct need need, struct err *err);
/* The first of those in the best standing that own the service, which may be NULL for any; or NULL. */
struct server *server_list_owner(const struct server_list *servers, const char *service);
/* The same for a shard. */
struct server *server_list_replica(const struct server_list *servers, struct shard shard);
/* Servers can disagree about the number of shards while that is being changed. This is the number of which the
 * largest share is live, or 0 if none is. */
unsigned server_list_shard_count(const struct server_list *servers);
/* Adds a sentence to the answer's warnings if live servers disagree about the number of shards. */
bool server_list_warn_of_counts(const struct server_list *servers, json_t *answer, struct err *err);
bool server_list_meets(const struct server_list *servers, struct need need);
/* Fills *err with why the need is not met, and is false. */
bool server_list_explain(const struct server_list *servers, struct need need, struct err *err);
