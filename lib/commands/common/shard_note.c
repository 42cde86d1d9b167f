#include "lib/commands/common/shard_note.h"

#include "lib/commands/common/names.h"

#define ELSEWHERE "%s belongs to shard %s, and this aggregator is shard %s"

/* The service that the query names and the shard does not own, or NULL. */
static const char *foreign_service(const struct params *params, struct shard shard) {
    const char *const names[] = {params_get(params, "service"), params_get(params, "base-service")};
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
    return json_warn(answer, err, "this answer covers only the services of shard %s", text_of_shard(shard).s);
}

static bool list_shard_warnings(json_t *answer, size_t first, struct err *err) {
    json_t *warnings = json_object_get(answer, "warnings"), *listed = json_array();
    if (!json_put(answer, "shard_warnings", listed, err))
        return false;
    for (size_t i = first; i < json_array_size(warnings); i++)
        if (!json_push(listed, json_incref(json_array_get(warnings, i)), err))
            return false;
    return true;
}

bool shard_note_answer(const struct shard_state *aggregator, const struct params *params, json_t *answer,
                       struct err *err) {
    if (!aggregator)
        return true;
    struct shard shard = aggregator->shard;
    const char *lag = standing_lag(aggregator->standing), *foreign = foreign_service(params, shard);
    /* All that has been said of an empty selection is that it is empty, which the whole need not be. */
    bool is_empty = json_u64_at(json_object_get(answer, "selection"), "profiles") == 0;
    size_t first_lasting = is_empty ? json_array_size(json_object_get(answer, "warnings")) : 0;
    if (lag && !json_warn(answer, err, "%s", lag))
        return false;
    if (foreign)
        return json_warn(answer, err, ELSEWHERE, foreign, text_of_shard(shard_of(foreign, shard.count)).s,
                         text_of_shard(shard).s);
    return params_get(params, "service") ||
           (note_leftovers(shard, answer, err) && list_shard_warnings(answer, first_lasting, err) &&
            (shard.count == 1 || note_other_shards(shard, answer, err)));
}

bool shard_note_failure(const struct shard_state *aggregator, const struct params *params, struct err *err) {
    if (err->cause != ERR_NOT_FOUND || !aggregator)
        return false;
    struct shard shard = aggregator->shard;
    const char *lag = standing_lag(aggregator->standing), *foreign = foreign_service(params, shard);
    if (foreign)
        return err_prefix(err, ELSEWHERE, foreign, text_of_shard(shard_of(foreign, shard.count)).s,
                          text_of_shard(shard).s);
    if (shard.count > 1 && !params_get(params, "service"))
        return err_prefix(err, "in shard %s", text_of_shard(shard).s);
    return lag && err_prefix(err, "%s", lag);
}
