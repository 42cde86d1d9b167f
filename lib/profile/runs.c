#include "lib/profile/runs.h"

#include <sys/param.h>

uint64_t run_length_ms(const struct profile *report, const struct envelope *envelope, int64_t time_ms) {
    const uint64_t *objects = report->columns[FIELD_ALLOC_OBJECTS], *lifetimes = report->columns[FIELD_LIFETIME_MS];
    int64_t started_ms = envelope->facts.started_ms;
    uint64_t length_ms = started_ms > 0 && time_ms > started_ms ? (uint64_t)(time_ms - started_ms) : 0;
    if (report->fields & FIELD_BIT(FIELD_MAX_LIFETIME_MS))
        length_ms = MAX(length_ms, profile_total(report, FIELD_MAX_LIFETIME_MS));
    for (size_t row = 0; objects && lifetimes && row < report->rows; row++)
        if (lifetimes[row] > length_ms && objects[row])
            length_ms = MAX(length_ms, lifetimes[row] / objects[row]);
    return length_ms;
}

void runs_deinit(struct runs *runs) {
    vec_deinit(&runs->builds);
    profile_deinit(&runs->long_ones);
    *runs = (struct runs){0};
}

const struct build_seen *runs_find_build(const struct runs *runs, const struct build_id *id) {
    for (size_t i = 0; i < runs->builds.len; i++)
        if (build_id_compare(&runs->builds.at[i].id, id) == 0)
            return &runs->builds.at[i];
    return NULL;
}

bool runs_add_build(struct runs *runs, struct build_seen build, struct err *err) {
    struct build_seen *known = (struct build_seen *)runs_find_build(runs, &build.id);
    if (!known)
        return !build.id.len || vec_push(&runs->builds, build) || err_nomem(err);
    known->first_ms = MIN(known->first_ms, build.first_ms);
    known->is_program |= build.is_program;
    return true;
}

bool runs_add_builds(struct runs *runs, const struct profile *report, const struct build_id *program, int64_t time_ms,
                     struct err *err) {
    for (size_t i = 0; i < report->stacks.modules.len; i++) {
        const struct build_id *id = &report->stacks.modules.at[i].build_id;
        if (!runs_add_build(runs, (struct build_seen){*id, time_ms, build_id_compare(id, program) == 0}, err))
            return false;
    }
    return true;
}

bool runs_add_seen(struct runs *runs, const struct runs *from, struct err *err) {
    for (size_t i = 0; i < from->builds.len; i++)
        if (!runs_add_build(runs, from->builds.at[i], err))
            return false;
    return true;
}

bool runs_add(struct runs *runs, const struct profile *sum, const struct runs *from, const struct profile *from_sum,
              struct err *err) {
    if (!runs_add_seen(runs, from, err))
        return false;
    bool were_all_long = runs->has_long && !runs->has_short;
    runs->has_long |= from->has_long;
    runs->has_short |= from->has_short;
    return !runs->has_long || !runs->has_short ||
           ((!were_all_long || profile_merge(&runs->long_ones, sum, err)) &&
            (!from->has_long || profile_merge(&runs->long_ones, from->has_short ? &from->long_ones : from_sum, err)));
}
