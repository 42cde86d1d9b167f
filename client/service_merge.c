#include "client/service_merge.h"

#include "lib/base/times.h"
#include "lib/base/vec.h"
#include "lib/cluster/shard.h"

#include <sys/param.h>

struct merging {
    VEC(json_t *) rows; /* borrowed */
    json_t *answer;
};

static void merging_deinit(struct merging *merging) {
    vec_deinit(&merging->rows);
    json_decref(merging->answer);
}

static bool add_if_new(json_t *array, json_t *item, struct err *err) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), item))
            return true;
    return json_push(array, json_incref(item), err);
}

static bool add_all_new(json_t *array, const json_t *items, struct err *err) {
    for (size_t i = 0; i < json_array_size(items); i++)
        if (!add_if_new(array, json_array_get(items, i), err))
            return false;
    return true;
}

/* A daemon that is no aggregator does not set any apart. */
static json_t *lasting_warnings(const json_t *answer) {
    json_t *warnings = json_object_get(answer, "shard_warnings");
    return warnings ? warnings : json_object_get(answer, "warnings");
}

static bool take_shard(struct merging *merging, struct shard shard, json_t *answer, struct err *err) {
    size_t i;
    json_t *row, *warning;
    json_array_foreach (json_object_get(answer, "services"), i, row)
        if (shard_owns(shard, json_text_at(row, "service")) &&
            !(json_put(row, "shard", json_string(text_of_shard(shard).s), err) &&
              (vec_push(&merging->rows, row) || err_nomem(err))))
            return false;
    json_array_foreach (lasting_warnings(answer), i, warning)
        if (json_is_string(warning) &&
            !json_warn(merging->answer, err, "shard %s: %s", text_of_shard(shard).s, json_string_value(warning)))
            return false;
    return true;
}

static bool note_missing(json_t *answer, struct shard shard, struct err *err) {
    return json_push(json_object_get(answer, "missing_shards"), json_string(text_of_shard(shard).s), err) &&
           json_warn(answer, err, "no server of shard %s answered, so its services are missing",
                     text_of_shard(shard).s);
}

static int compare_rows(const void *a, const void *b) {
    return strcmp(json_text_at(*(json_t *const *)a, "service"), json_text_at(*(json_t *const *)b, "service"));
}

static int64_t time_at(const json_t *row, const char *key) {
    int64_t ms;
    struct err none;
    return time_parse(json_text_at(row, key), 0, &ms, &none) ? ms : TIME_NONE;
}

/* Makes one shard's "selection" describe all the rows. */
static bool cover_rows(const json_t *rows, json_t *selection, struct err *err) {
    json_t *services, *sources, *metrics, *row;
    if (!json_put(selection, "services", services = json_array(), err) ||
        !json_put(selection, "sources", sources = json_array(), err) ||
        !json_put(selection, "metrics", metrics = json_array(), err))
        return false;
    uint64_t profiles = 0, processes = 0;
    int64_t first_ms = TIME_NONE, last_ms = TIME_NONE;
    bool coarse = false;
    size_t i;
    json_array_foreach (rows, i, row) {
        profiles += json_u64_at(row, "profiles");
        processes += json_u64_at(row, "processes");
        first_ms = i == 0 ? time_at(row, "first_time") : MIN(first_ms, time_at(row, "first_time"));
        last_ms = MAX(last_ms, time_at(row, "last_time"));
        coarse |= json_is_true(json_object_get(row, "coarse"));
        if (!json_push(services, json_of_text(json_text_at(row, "service")), err) ||
            !add_all_new(sources, json_object_get(row, "sources"), err) ||
            !add_all_new(metrics, json_object_get(row, "metrics"), err))
            return false;
    }
    return json_put(selection, "profiles", json_of_u64(profiles), err) &&
           json_put(selection, "processes", json_of_u64(processes), err) &&
           json_put(selection, "first_time", json_of_time(first_ms), err) &&
           json_put(selection, "last_time", json_of_time(last_ms), err) &&
           json_put(selection, "coarse", json_boolean(coarse), err);
}

bool service_merge(json_t *const *answers, unsigned count, json_t **out, struct err *err) {
    SCOPED(merging_deinit) struct merging merging = {
        .answer = json_pack("{s[] s{} s[] s[]}", "warnings", "selection", "services", "missing_shards")};
    if (!merging.answer)
        return err_nomem(err);
    json_t *selection = json_object_get(merging.answer, "selection"),
           *rows = json_object_get(merging.answer, "services");
    for (struct shard shard = {1, count}; shard.number <= count; shard.number++) {
        json_t *answer = answers[shard.number - 1];
        if (!(answer ? take_shard(&merging, shard, answer, err) : note_missing(merging.answer, shard, err)))
            return false;
        json_object_update_missing(selection, json_object_get(answer, "selection"));
    }
    if (merging.rows.len > 0)
        qsort((void *)merging.rows.at, merging.rows.len, sizeof *merging.rows.at, compare_rows);
    for (size_t i = 0; i < merging.rows.len; i++)
        if (!json_push(rows, json_incref(merging.rows.at[i]), err))
            return false;
    if (!cover_rows(rows, selection, err) ||
        (merging.rows.len == 0 && !json_warn(merging.answer, err, "no profile was found")))
        return false;
    *out = json_incref(merging.answer);
    return true;
}
