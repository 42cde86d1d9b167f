#include "client/fleet_connection.h"

#include "client/service_merge.h"
#include "lib/base/file.h"
#include "lib/commands/common/query.h"

struct fleet_connection {
    struct connection base;
    struct server_list servers;
    const struct params *options;
};

/* One call of struct connection, whichever. */
struct fleet_request {
    bool (*send)(struct fleet_request *request, struct connection *connection, struct err *err);
    bool begun; /* something has come back or been used up, so it cannot go to another server */

    const char *name;
    const struct params *params;
    FILE *body;
    json_t **answer;
    const struct envelope *envelope;
    const struct payload *payload;
    const struct build_id *part_of;
    receipt_fn *on_receipt;
    void *context;
};

static bool know_members(struct fleet_connection *fleet, struct need need, struct err *err) {
    return (fleet->servers.probed && server_list_meets(&fleet->servers, need)) ||
           server_list_probe(&fleet->servers, fleet->options, need, err);
}

/* After a failure, the server's standing tells whether another is worth trying. */
static bool try_member(struct server *server, struct fleet_request *request, struct err *err) {
    if (request->send(request, server->connection, err))
        return true;
    if (err->cause == ERR_UNAVAILABLE || err->cause == ERR_DAMAGED) {
        server->standing = STANDING_AWAY;
        server->err = *err;
    }
    return false;
}

static bool route(struct fleet_connection *fleet, const char *service, struct fleet_request *request, struct err *err) {
    struct need need = {.service = service};
    if (!know_members(fleet, need, err))
        return false;
    for (struct server *server; (server = server_list_owner(&fleet->servers, service));) {
        if (try_member(server, request, err))
            return true;
        if (server->standing != STANDING_AWAY || request->begun)
            return false;
    }
    return server_list_explain(&fleet->servers, need, err);
}

static ssize_t pass_body_on(void *context, const char *data, size_t len) {
    struct fleet_request *request = context;
    request->begun = true;
    return (ssize_t)fwrite(data, 1, len, request->body);
}

static bool send_query(struct fleet_request *request, struct connection *connection, struct err *err) {
    SCOPED(stream_scoped) FILE *body = NULL;
    if (request->body && !(body = fopencookie(request, "w", (cookie_io_functions_t){.write = pass_body_on})))
        return err_nomem(err);
    if (body)
        setvbuf(body, NULL, _IONBF, 0);
    return connection->query(connection, request->name, request->params, body, request->answer, err);
}

/* *answer stays NULL if no replica is live. */
static bool ask_shard(struct fleet_connection *fleet, struct shard shard, struct fleet_request *request,
                      struct err *err) {
    for (struct server *server; (server = server_list_replica(&fleet->servers, shard));) {
        if (try_member(server, request, err))
            return true;
        if (server->standing != STANDING_AWAY)
            return false;
    }
    return true;
}

static bool list_services(struct fleet_connection *fleet, struct fleet_request request, struct err *err) {
    struct need need = {.all_shards = true};
    json_t *answers[SHARDS_MAX] = {0}, **merged = request.answer;
    bool ok = know_members(fleet, need, err), any = false;
    unsigned count = server_list_shard_count(&fleet->servers);
    for (struct shard shard = {1, count}; ok && shard.number <= count; shard.number++) {
        request.answer = &answers[shard.number - 1];
        ok = ask_shard(fleet, shard, &request, err);
        any |= *request.answer != NULL;
        /* An aggregator that has peers has answered for all shards. */
        if (ok && json_object_get(*request.answer, "peers")) {
            *merged = json_incref(*request.answer);
            for (unsigned i = 0; i < count; i++)
                json_decref(answers[i]);
            return true;
        }
    }
    ok = ok && (any ? service_merge(answers, count, merged, err) : server_list_explain(&fleet->servers, need, err));
    if (ok && !server_list_meets(&fleet->servers, need) && !server_list_warn_of_counts(&fleet->servers, *merged, err)) {
        json_decref(*merged);
        *merged = NULL;
        ok = false;
    }
    for (unsigned i = 0; i < count; i++)
        json_decref(answers[i]);
    return ok;
}

static bool query(struct connection *connection, const char *command, const struct params *params, FILE *body,
                  json_t **answer, struct err *err) {
    struct fleet_connection *fleet = (struct fleet_connection *)connection;
    const struct query_command *known = query_find(command);
    if (known && known->right == RIGHT_ADMIN)
        return err_set(err, ERR_USAGE, "%s acts on one daemon alone, so give --server one address", command);
    struct fleet_request request = {
        .send = send_query, .name = command, .params = params, .body = body, .answer = answer};
    const char *service = params_get(params, "service");
    return !service && strcmp(command, "services") == 0 ? list_services(fleet, request, err)
                                                        : route(fleet, service, &request, err);
}

static void pass_receipt_on(void *context, const Memprofd__Receipt *receipt) {
    struct fleet_request *request = context;
    request->begun = true;
    request->on_receipt(request->context, receipt);
}

static bool send_dumps_once(struct fleet_request *request, struct connection *connection, struct err *err) {
    return connection->send_dumps(connection, request->envelope, request->payload, pass_receipt_on, request, err);
}

static bool send_dumps(struct connection *connection, const struct envelope *envelope, const struct payload *payload,
                       receipt_fn *on_receipt, void *context, struct err *err) {
    struct fleet_request request = {.send = send_dumps_once,
                                    .begun = payload->len == PAYLOAD_TO_THE_END,
                                    .envelope = envelope,
                                    .payload = payload,
                                    .on_receipt = on_receipt,
                                    .context = context};
    return route((struct fleet_connection *)connection, envelope->service, &request, err);
}

static bool send_symbols_once(struct fleet_request *request, struct connection *connection, struct err *err) {
    return connection->send_symbols(connection, request->name, request->part_of, request->payload, request->answer,
                                    err);
}

/* Any aggregator passes them on to all. */
static bool send_symbols(struct connection *connection, const char *name, const struct build_id *part_of,
                         const struct payload *payload, json_t **answer, struct err *err) {
    struct fleet_request request = {.send = send_symbols_once,
                                    .begun = payload->len == PAYLOAD_TO_THE_END,
                                    .name = name,
                                    .part_of = part_of,
                                    .payload = payload,
                                    .answer = answer};
    return route((struct fleet_connection *)connection, NULL, &request, err);
}

static void destroy(struct connection *connection) {
    server_list_deinit(&((struct fleet_connection *)connection)->servers);
    free(connection);
}

bool fleet_connection_open(struct server_list *servers, const struct params *options, struct connection **out,
                           struct err *err) {
    if (!server_list_open(servers, options, err))
        return false;
    struct fleet_connection *fleet = malloc(sizeof *fleet);
    if (!fleet)
        return err_nomem(err);
    *fleet = (struct fleet_connection){
        .base = {.query = query, .send_dumps = send_dumps, .send_symbols = send_symbols, .destroy = destroy},
        .servers = *servers,
        .options = options};
    *servers = (struct server_list){0};
    *out = &fleet->base;
    return true;
}
