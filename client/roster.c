#include "client/roster.h"

#include "client/http_connection.h"
#include "lib/base/buf.h"
#include "lib/base/times.h"
#include "lib/query/query.h"

#include <errno.h>
#include <pthread.h>

enum { GRACE_MS = SECOND_MS, PATIENCE_MS = 30 * SECOND_MS };

bool roster_add(struct roster *roster, const char *urls, struct err *err) {
    for (const char *url = urls; *(url += strspn(url, ", "));) {
        size_t len = strcspn(url, ", ");
        uint32_t id;
        if (!string_set_add(&roster->urls, url, len, &id, err))
            return false;
        url += len;
    }
    return true;
}

bool roster_open(struct roster *roster, const struct params *options, struct err *err) {
    if (!vec_reserve(&roster->members, roster->urls.items.len))
        return err_nomem(err);
    for (size_t i = 0; i < roster->urls.items.len; i++) {
        struct member *member = &roster->members.at[roster->members.len++];
        *member = (struct member){0};
        if (!http_connection_open(roster->urls.items.at[i].text, options, NULL, &member->connection, err))
            return false;
    }
    return true;
}

void roster_deinit(struct roster *roster) {
    for (size_t i = 0; i < roster->members.len; i++)
        connection_close(&roster->members.at[i].connection);
    vec_deinit(&roster->members);
    string_set_deinit(&roster->urls);
}

struct call {
    pthread_mutex_t lock; /* guards the members and `open` */
    pthread_cond_t answered;
    size_t open;
    atomic_bool over;
};

struct question {
    struct call *call;
    struct member *member;
    struct connection *connection;
    pthread_t thread;
    bool started;
};

static void *ask(void *context) {
    const struct question *question = context;
    struct member *member = question->member;
    json_auto_t *answer = NULL;
    struct shard shard;
    struct err err;
    bool ok = question->connection->query(question->connection, "shard", &(struct params){0}, NULL, &answer, &err) &&
              shard_parse(json_text_at(answer, "shard"), &shard, &err);
    pthread_mutex_lock(&question->call->lock);
    if (ok) {
        member->standing = standing_named(json_text_at(answer, "state"));
        member->shard = shard;
        member->stands_alone = json_is_false(json_object_get(answer, "is_aggregator"));
    } else if (err.cause != ERR_CANCELLED) {
        member->err = err;
    }
    question->call->open--;
    pthread_cond_signal(&question->call->answered);
    pthread_mutex_unlock(&question->call->lock);
    return NULL;
}

/* With the lock held. */
static void await_answers(const struct roster *roster, struct need need, struct call *call) {
    int64_t start_ms = time_monotonic_ms();
    for (bool in_time = true; call->open > 0 && in_time;)
        in_time =
            time_wait(&call->answered, &call->lock, start_ms + (roster_meets(roster, need) ? GRACE_MS : PATIENCE_MS));
}

/* A collector among aggregators would claim all services, and answer for its own host alone. */
static void pass_over_strangers(struct roster *roster) {
    struct member *const end = roster->members.at + roster->members.len;
    bool has_aggregator = false;
    for (const struct member *member = roster->members.at; member < end; member++)
        has_aggregator |= member->shard.count > 0 && !member->stands_alone;
    for (struct member *member = roster->members.at; has_aggregator && member < end; member++) {
        if (member->standing != STANDING_AWAY && member->stands_alone) {
            member->standing = STANDING_AWAY;
            err_fill(&member->err, ERR_UNSUPPORTED, ERR_NO_OFFSET, "it is no aggregator, as it has no consume-from");
        }
    }
}

bool roster_call(struct roster *roster, const struct params *options, struct need need, struct err *err) {
    SCOPED(free_scoped) struct question *questions = calloc(roster->members.len, sizeof *questions);
    if (!questions)
        return err_nomem(err);
    struct call call = {.lock = PTHREAD_MUTEX_INITIALIZER, .answered = PTHREAD_COND_INITIALIZER};
    bool ok = true;
    pthread_mutex_lock(&call.lock);
    for (size_t i = 0; ok && i < roster->members.len; i++) {
        struct question *question = &questions[i];
        const char *url = roster->urls.items.at[i].text;
        *question = (struct question){.call = &call, .member = &roster->members.at[i]};
        question->member->standing = STANDING_AWAY;
        err_fill(&question->member->err, ERR_UNAVAILABLE, ERR_NO_OFFSET, "no answer from %s in time", url);
        ok = question->started = http_connection_open(url, options, &call.over, &question->connection, err) &&
                                 ((errno = pthread_create(&question->thread, NULL, ask, question)) == 0 ||
                                  err_errno(err, "cannot start a thread"));
        call.open += ok;
    }
    if (ok)
        await_answers(roster, need, &call);
    call.over = true;
    pthread_mutex_unlock(&call.lock);
    for (size_t i = 0; i < roster->members.len; i++) {
        if (questions[i].started)
            pthread_join(questions[i].thread, NULL);
        connection_close(&questions[i].connection);
    }
    pass_over_strangers(roster);
    return roster->called = ok;
}

static void keep_better(struct member **best, struct member *member) {
    if (!*best || member->standing > (*best)->standing)
        *best = member;
}

struct member *roster_owner(const struct roster *roster, const char *service) {
    struct member *best = NULL;
    for (struct member *member = roster->members.at; member < roster->members.at + roster->members.len; member++)
        if (member->standing != STANDING_AWAY && (!service || shard_owns(member->shard, service)))
            keep_better(&best, member);
    return best;
}

struct member *roster_replica(const struct roster *roster, struct shard shard) {
    struct member *best = NULL;
    for (struct member *member = roster->members.at; member < roster->members.at + roster->members.len; member++)
        if (member->standing != STANDING_AWAY && member->shard.number == shard.number &&
            member->shard.count == shard.count)
            keep_better(&best, member);
    return best;
}

static unsigned count_live(const struct roster *roster, unsigned count, enum standing at_least) {
    unsigned live = 0;
    for (struct shard shard = {1, count}; shard.number <= count; shard.number++) {
        const struct member *member = roster_replica(roster, shard);
        live += member && member->standing >= at_least;
    }
    return live;
}

unsigned roster_shard_count(const struct roster *roster) {
    unsigned best = 0, best_live = 0;
    for (unsigned count = 1; count <= SHARDS_MAX; count++) {
        if (count_live(roster, count, STANDING_CURRENT) == count)
            return count;
        unsigned live = count_live(roster, count, STANDING_CUT_OFF);
        if (live > 0 && (!best || live * best > best_live * count)) {
            best = count;
            best_live = live;
        }
    }
    return best;
}

bool roster_meets(const struct roster *roster, struct need need) {
    if (need.service || !need.all_shards)
        return roster_owner(roster, need.service) != NULL;
    unsigned count = roster_shard_count(roster);
    return count > 0 && count_live(roster, count, STANDING_CUT_OFF) == count;
}

/* Appends nothing if they agree. */
static void describe_counts(const struct roster *roster, const char *lead, struct buf *text) {
    unsigned count = roster_shard_count(roster);
    for (size_t i = 0; i < roster->members.len; i++) {
        const struct member *member = &roster->members.at[i];
        if (member->standing != STANDING_AWAY && member->shard.count != count) {
            buf_printf(text, "%sthe servers disagree about the number of shards: %s is shard %s, not one of %u", lead,
                       roster->urls.items.at[i].text, text_of_shard(member->shard).s, count);
            return;
        }
    }
}

bool roster_warn_of_counts(const struct roster *roster, json_t *answer, struct err *err) {
    SCOPED(buf_deinit) struct buf text = {0};
    describe_counts(roster, "", &text);
    return buf_ok(&text, err) && (text.len == 0 || json_warn(answer, err, "%s", text.data));
}

bool roster_explain(const struct roster *roster, struct need need, struct err *err) {
    SCOPED(buf_deinit) struct buf text = {0};
    unsigned count = roster_shard_count(roster);
    if (count && need.service)
        buf_printf(&text, "no live server is of shard %s, which owns %s",
                   text_of_shard(shard_of(need.service, count)).s, need.service);
    else
        buf_printf(&text, "none of the servers can be used");
    describe_counts(roster, "; ", &text);
    size_t denied = 0;
    for (size_t i = 0; i < roster->members.len; i++) {
        const struct member *member = &roster->members.at[i];
        const char *url = roster->urls.items.at[i].text;
        if (member->standing != STANDING_AWAY)
            continue;
        denied += member->err.cause == ERR_DENIED;
        if (strstr(member->err.msg, url))
            buf_printf(&text, "; %s", member->err.msg);
        else
            buf_printf(&text, "; %s: %s", url, member->err.msg);
    }
    return buf_ok(&text, err) &&
           err_set(err, denied == roster->members.len ? ERR_DENIED : ERR_UNAVAILABLE, "%s", text.data);
}
