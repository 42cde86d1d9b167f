#include "lib/query/shard_note.h"

#include "lib/query/describe.h"

#define ELSEWHERE "%s belongs to shard %s, and this aggregator is shard %s"

static const char *lag_of(const struct query *query) {
    static const char *const sentences[] = {
        [STANDING_CUT_OFF] = "the aggregator cannot read the stream, so recent profiles may be missing",
        [STANDING_BEHIND] = "the aggregator is still catching up, so recent profiles may be missing",
        [STANDING_CURRENT] = NULL,
    };
    return sentences[query->aggregator->standing];
}

/* The service that the query names and the shard does not own, or NULL. */
static const char *foreign_service(const struct query *query, struct shard shard) {
    const char *const names[] = {params_get(query->params, "service"), params_get(query->params, "base-service")};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i] && !shard_owns(shard, names[i]))
            return names[i];
    return NULL;
}

static bool note_leftovers(struct shard shard, json_t *answer, struct err *err) {
    SCOPED(string_set_deinit) struct string_set leftovers = {0};
    SCOPED(buf_deinit) struct buf names = {0};
    size_t i;
    const json_t *item;
    json_array_foreach (json_object_get(json_object_get(answer, "selection"), "services"), i, item) {
        const char *service = json_string_value(item);
        if (service && !shard_owns(shard, service) && !string_set_keep(&leftovers, &service, err))
            return false;
    }
    if (leftovers.items.len == 0)
        return true;
    describe_names(&leftovers, &names);
    return buf_ok(&names, err) &&
           json_warn(answer, err, "shard %s holds profiles of other shards' services, which can be deleted there: %s",
                     text_of_shard(shard).s, names.data);
}

static bool note_other_shards(struct shard shard, json_t *answer, struct err *err) {
    json_t *missing = json_array();
    if (!json_put(answer, "missing_shards", missing, err))
        return false;
    for (struct shard other = {1, shard.count}; other.number <= other.count; other.number++)
        if (other.number != shard.number && !json_push(missing, json_string(text_of_shard(other).s), err))
            return false;
    return json_warn(answer, err, SHARD_NOTE_PARTIAL "%s", text_of_shard(shard).s);
}

bool shard_note_answer(const struct query *query, json_t *answer, struct err *err) {
    if (!query->aggregator)
        return true;
    struct shard shard = query->aggregator->shard;
    const char *lag = lag_of(query), *foreign = foreign_service(query, shard);
    if (lag && !json_warn(answer, err, "%s", lag))
        return false;
    if (foreign)
        return json_warn(answer, err, ELSEWHERE, foreign, text_of_shard(shard_of(foreign, shard.count)).s,
                         text_of_shard(shard).s);
    return shard.count == 1 || params_get(query->params, "service") ||
           (note_leftovers(shard, answer, err) && note_other_shards(shard, answer, err));
}

bool shard_note_failure(const struct query *query, struct err *err) {
    if (err->cause != ERR_NOT_FOUND || !query->aggregator)
        return false;
    struct shard shard = query->aggregator->shard;
    const char *lag = lag_of(query), *foreign = foreign_service(query, shard);
    if (foreign)
        return err_prefix(err, ELSEWHERE, foreign, text_of_shard(shard_of(foreign, shard.count)).s,
                          text_of_shard(shard).s);
    if (shard.count > 1 && !params_get(query->params, "service"))
        return err_prefix(err, "in shard %s", text_of_shard(shard).s);
    return lag && err_prefix(err, "%s", lag);
}
