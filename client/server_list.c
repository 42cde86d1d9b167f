#include "client/server_list.h"

#include "client/http_connection.h"
#include "lib/base/buf.h"
#include "lib/base/times.h"

#include <errno.h>
#include <pthread.h>

enum { GRACE_MS = SECOND_MS, PATIENCE_MS = 30 * SECOND_MS };

bool server_list_add(struct server_list *servers, const char *urls, struct err *err) {
    for (const char *url = urls; *(url += strspn(url, ", "));) {
        size_t len = strcspn(url, ", ");
        uint32_t id;
        if (!string_set_add(&servers->urls, url, len, &id, err))
            return false;
        url += len;
    }
    return true;
}

bool server_list_open(struct server_list *servers, const struct params *options, struct err *err) {
    if (!vec_reserve(&servers->items, servers->urls.items.len))
        return err_nomem(err);
    for (size_t i = 0; i < servers->urls.items.len; i++) {
        struct server *server = &servers->items.at[servers->items.len++];
        *server = (struct server){0};
        if (!http_connection_open(servers->urls.items.at[i].text, options, NULL, &server->connection, err))
            return false;
    }
    return true;
}

void server_list_deinit(struct server_list *servers) {
    for (size_t i = 0; i < servers->items.len; i++)
        connection_close(&servers->items.at[i].connection);
    vec_deinit(&servers->items);
    string_set_deinit(&servers->urls);
}

struct probe_round {
    pthread_mutex_t lock; /* guards the servers and `open` */
    pthread_cond_t answered;
    size_t open;
    atomic_bool over;
};

struct server_probe {
    struct probe_round *call;
    struct server *server;
    struct connection *connection;
    pthread_t thread;
    bool started;
};

static void *ask(void *context) {
    const struct server_probe *question = context;
    struct server *server = question->server;
    json_auto_t *answer = NULL;
    struct shard shard;
    struct err err;
    bool ok = question->connection->query(question->connection, "shard", &(struct params){0}, NULL, &answer, &err) &&
              shard_parse(json_text_at(answer, "shard"), &shard, &err);
    pthread_mutex_lock(&question->call->lock);
    if (ok) {
        server->standing = standing_named(json_text_at(answer, "state"));
        server->shard = shard;
        server->stands_alone = json_is_false(json_object_get(answer, "is_aggregator"));
    } else if (err.cause != ERR_CANCELLED) {
        server->err = err;
    }
    question->call->open--;
    pthread_cond_signal(&question->call->answered);
    pthread_mutex_unlock(&question->call->lock);
    return NULL;
}

/* With the lock held. */
static void await_answers(const struct server_list *servers, struct need need, struct probe_round *call) {
    int64_t start_ms = time_monotonic_ms();
    for (bool in_time = true; call->open > 0 && in_time;)
        in_time = time_wait(&call->answered, &call->lock,
                            start_ms + (server_list_meets(servers, need) ? GRACE_MS : PATIENCE_MS));
}

/* A collector among aggregators would claim all services, and answer for its own host alone. */
static void pass_over_strangers(struct server_list *servers) {
    struct server *const end = vec_end(&servers->items);
    bool has_aggregator = false;
    for (const struct server *server = servers->items.at; server < end; server++)
        has_aggregator |= server->shard.count > 0 && !server->stands_alone;
    for (struct server *server = servers->items.at; has_aggregator && server < end; server++) {
        if (server->standing != STANDING_AWAY && server->stands_alone) {
            server->standing = STANDING_AWAY;
            err_fill(&server->err, ERR_UNSUPPORTED, ERR_NO_OFFSET, "it is no aggregator, as it has no consume-from");
        }
    }
}

bool server_list_probe(struct server_list *servers, const struct params *options, struct need need, struct err *err) {
    SCOPED(free_scoped) struct server_probe *questions = calloc(servers->items.len, sizeof *questions);
    if (!questions)
        return err_nomem(err);
    struct probe_round call = {.lock = PTHREAD_MUTEX_INITIALIZER, .answered = PTHREAD_COND_INITIALIZER};
    bool ok = true;
    pthread_mutex_lock(&call.lock);
    for (size_t i = 0; ok && i < servers->items.len; i++) {
        struct server_probe *question = &questions[i];
        const char *url = servers->urls.items.at[i].text;
        *question = (struct server_probe){.call = &call, .server = &servers->items.at[i]};
        question->server->standing = STANDING_AWAY;
        err_fill(&question->server->err, ERR_UNAVAILABLE, ERR_NO_OFFSET, "no answer from %s in time", url);
        ok = question->started = http_connection_open(url, options, &call.over, &question->connection, err) &&
                                 ((errno = pthread_create(&question->thread, NULL, ask, question)) == 0 ||
                                  err_errno(err, "cannot start a thread"));
        call.open += ok;
    }
    if (ok)
        await_answers(servers, need, &call);
    call.over = true;
    pthread_mutex_unlock(&call.lock);
    for (size_t i = 0; i < servers->items.len; i++) {
        if (questions[i].started)
            pthread_join(questions[i].thread, NULL);
        connection_close(&questions[i].connection);
    }
    pass_over_strangers(servers);
    return servers->probed = ok;
}

static void keep_better(struct server **best, struct server *server) {
    if (!*best || server->standing > (*best)->standing)
        *best = server;
}

struct server *server_list_owner(const struct server_list *servers, const char *service) {
    struct server *best = NULL;
    for (struct server *server = servers->items.at; server < vec_end(&servers->items); server++)
        if (server->standing != STANDING_AWAY && (!service || shard_owns(server->shard, service)))
            keep_better(&best, server);
    return best;
}

struct server *server_list_replica(const struct server_list *servers, struct shard shard) {
    struct server *best = NULL;
    for (struct server *server = servers->items.at; server < vec_end(&servers->items); server++)
        if (server->standing != STANDING_AWAY && server->shard.number == shard.number &&
            server->shard.count == shard.count)
            keep_better(&best, server);
    return best;
}

static unsigned count_live(const struct server_list *servers, unsigned count, enum standing at_least) {
    unsigned live = 0;
    for (struct shard shard = {1, count}; shard.number <= count; shard.number++) {
        const struct server *server = server_list_replica(servers, shard);
        live += server && server->standing >= at_least;
    }
    return live;
}

unsigned server_list_shard_count(const struct server_list *servers) {
    unsigned best = 0, best_live = 0;
    for (unsigned count = 1; count <= SHARDS_MAX; count++) {
        if (count_live(servers, count, STANDING_CURRENT) == count)
            return count;
        unsigned live = count_live(servers, count, STANDING_CUT_OFF);
        if (live > 0 && (!best || live * best > best_live * count)) {
            best = count;
            best_live = live;
        }
    }
    return best;
}

bool server_list_meets(const struct server_list *servers, struct need need) {
    if (need.service || !need.all_shards)
        return server_list_owner(servers, need.service) != NULL;
    unsigned count = server_list_shard_count(servers);
    return count > 0 && count_live(servers, count, STANDING_CUT_OFF) == count;
}

/* Appends nothing if they agree. */
static void describe_counts(const struct server_list *servers, const char *lead, struct buf *text) {
    unsigned count = server_list_shard_count(servers);
    for (size_t i = 0; i < servers->items.len; i++) {
        const struct server *server = &servers->items.at[i];
        if (server->standing != STANDING_AWAY && server->shard.count != count) {
            buf_printf(text, "%sthe servers disagree about the number of shards: %s is shard %s, not one of %u", lead,
                       servers->urls.items.at[i].text, text_of_shard(server->shard).s, count);
            return;
        }
    }
}

bool server_list_warn_of_counts(const struct server_list *servers, json_t *answer, struct err *err) {
    SCOPED(buf_deinit) struct buf text = {0};
    describe_counts(servers, "", &text);
    return buf_ok(&text, err) && (text.len == 0 || json_warn(answer, err, "%s", text.data));
}

bool server_list_explain(const struct server_list *servers, struct need need, struct err *err) {
    SCOPED(buf_deinit) struct buf text = {0};
    unsigned count = server_list_shard_count(servers);
    if (count && need.service)
        buf_printf(&text, "no live server is of shard %s, which owns %s",
                   text_of_shard(shard_of(need.service, count)).s, need.service);
    else
        buf_printf(&text, "none of the servers can be used");
    describe_counts(servers, "; ", &text);
    size_t denied = 0;
    for (size_t i = 0; i < servers->items.len; i++) {
        const struct server *server = &servers->items.at[i];
        const char *url = servers->urls.items.at[i].text;
        if (server->standing != STANDING_AWAY)
            continue;
        denied += server->err.cause == ERR_DENIED;
        if (strstr(server->err.msg, url))
            buf_printf(&text, "; %s", server->err.msg);
        else
            buf_printf(&text, "; %s: %s", url, server->err.msg);
    }
    return buf_ok(&text, err) &&
           err_set(err, denied == servers->items.len ? ERR_DENIED : ERR_UNAVAILABLE, "%s", text.data);
}
