#include "lib/local/reports.h"

#include "lib/profile/arithmetic.h"

#include <sys/param.h>

void local_reports_deinit(struct local_reports *reports) {
    for (size_t i = 0; i < reports->items.len; i++) {
        free(reports->items.at[i].stacks);
        buf_deinit(&reports->items.at[i].values);
    }
    vec_deinit(&reports->items);
    string_set_deinit(&reports->identities);
    string_set_deinit(&reports->processes);
    stack_table_deinit(&reports->stacks);
    runs_deinit(&reports->runs);
}

/* Adds a report with room for its stacks and no values, or gives NULL for a repeat. A file's time is no part of its
 * identity, so of several copies the earliest has its way. */
static bool admit(struct local_reports *reports, const struct local_report *report, uint64_t *repeats,
                  struct local_report **out, struct err *err) {
    uint32_t id;
    *out = NULL;
    if (!vec_reserve(&reports->items, 1))
        return err_nomem(err);
    if (!string_set_add(&reports->identities, &report->identity, sizeof report->identity, &id, err))
        return false;
    struct local_report *kept = &reports->items.at[id];
    if (id < reports->items.len) {
        kept->time_ms = MIN(kept->time_ms, report->time_ms);
        ++*repeats;
        return true;
    }
    reports->items.len++;
    *kept = *report;
    kept->values = (struct buf){0};
    kept->stacks = calloc(report->rows + 1, sizeof *kept->stacks);
    *out = kept;
    return (kept->stacks || err_nomem(err)) && string_set_keep(&reports->processes, &kept->process, err);
}

bool local_reports_add_one(struct local_reports *reports, const struct decoded *decoded,
                           const struct envelope *envelope, struct hash128 identity, uint64_t *repeats,
                           struct err *err) {
    const struct profile *profile = &decoded->profile;
    struct local_report *kept, report = {
                                   .process = envelope->process,
                                   .identity = identity,
                                   .time_ms = local_dump_time(decoded, envelope),
                                   .interval_ms = envelope->interval_ms,
                                   .has_sequence = envelope->has_sequence,
                                   .cumulative = decoded->cumulative,
                                   .ends = envelope->end != END_NONE,
                                   .peak = envelope->peak,
                                   .sequence = envelope->sequence,
                                   .position = envelope->position,
                                   .allocated = profile_total(profile, progress_field(profile->fields)),
                                   .source = decoded->source,
                                   .fields = profile->fields,
                                   .remainder = ID_NONE,
                                   .rows = profile->rows,
                               };
    report.length_ms = run_length_ms(profile, envelope, report.time_ms);
    if (!runs_add_builds(&reports->runs, profile, &decoded->build, report.time_ms, err) ||
        !admit(reports, &report, repeats, &kept, err) ||
        (kept && !stack_table_add_all(&reports->stacks, &profile->stacks, kept->stacks, err)))
        return false;
    if (!kept)
        return true;
    if (decoded->cut)
        kept->remainder = kept->stacks[decoded->remainder];
    for (size_t row = 0; row < profile->rows; row++)
        FOR_EACH_FIELD (field, profile->fields)
            buf_varint(&kept->values, profile->columns[field][row]);
    return buf_ok(&kept->values, err);
}

bool local_reports_add(struct local_reports *reports, const struct local_reports *from, uint64_t *repeats,
                       struct err *err) {
    SCOPED(free_scoped) uint32_t *ids = calloc(stack_table_count(&from->stacks) + 1, sizeof *ids);
    if (!ids)
        return err_nomem(err);
    if (!stack_table_add_all(&reports->stacks, &from->stacks, ids, err) ||
        !runs_add_seen(&reports->runs, &from->runs, err))
        return false;
    for (size_t i = 0; i < from->items.len; i++) {
        const struct local_report *report = &from->items.at[i];
        struct local_report *kept;
        if (!admit(reports, report, repeats, &kept, err))
            return false;
        if (!kept)
            continue;
        for (size_t row = 0; row < report->rows; row++)
            kept->stacks[row] = ids[report->stacks[row]];
        if (report->remainder != ID_NONE)
            kept->remainder = ids[report->remainder];
        if (report->values.len)
            buf_append(&kept->values, report->values.data, report->values.len);
        if (!buf_ok(&kept->values, err))
            return false;
    }
    return true;
}
