#include "lib/local/reports.h"

#include "lib/profile/arithmetic.h"

#include <sys/param.h>

void local_reports_deinit(struct local_reports *reports) {
    spill_deinit(&reports->spill);
    vec_deinit(&reports->items);
    string_set_deinit(&reports->identities);
    string_set_deinit(&reports->processes);
    stack_table_deinit(&reports->stacks);
    runs_deinit(&reports->runs);
}

/* Adds a report without its rows, or gives NULL for a repeat. A file's time is no part of its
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
    *out = kept;
    return string_set_keep(&reports->processes, &kept->process, err);
}

/* ids[i] becomes the reports' id of the dump's stack i. The first dump's stacks need no copying. */
static bool take_stacks(struct local_reports *reports, struct stack_table *from, uint32_t *ids, struct err *err) {
    if (reports->items.len > 1)
        return stack_table_add_all(&reports->stacks, from, ids, err);
    stack_table_deinit(&reports->stacks);
    reports->stacks = *from;
    *from = (struct stack_table){0};
    for (uint32_t id = 0; id < stack_table_count(&reports->stacks); id++)
        ids[id] = id;
    return true;
}

bool local_reports_add_one(struct local_reports *reports, struct decoded *decoded, const struct envelope *envelope,
                           struct hash128 identity, uint64_t *repeats, struct err *err) {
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
        !admit(reports, &report, repeats, &kept, err))
        return false;
    if (!kept)
        return true;
    SCOPED(buf_deinit) struct buf packed = {0};
    SCOPED(free_scoped) uint32_t *ids = calloc(stack_table_count(&profile->stacks) + 1, sizeof *ids);
    if (!(ids || err_nomem(err)) || !take_stacks(reports, &decoded->profile.stacks, ids, err))
        return false;
    if (decoded->cut)
        kept->remainder = ids[decoded->remainder];
    for (size_t row = 0; row < profile->rows; row++) {
        buf_varint(&packed, ids[row]);
        FOR_EACH_FIELD (field, profile->fields)
            buf_varint(&packed, profile->columns[field][row]);
    }
    return buf_ok(&packed, err) && spill_write(&reports->spill, buf_bytes(&packed), &kept->packed, err);
}

/* The rows of a report that was copied from `from`, where its stacks had other numbers. */
static bool copy_rows(struct local_reports *reports, const struct local_reports *from, const uint32_t *ids,
                      struct local_report *report, struct err *err) {
    SCOPED(buf_deinit) struct buf theirs = {0};
    SCOPED(buf_deinit) struct buf ours = {0};
    if (!spill_read(&from->spill, report->packed, &theirs, err))
        return false;
    struct cursor rows = cursor_over(buf_bytes(&theirs));
    size_t per_row = 1 + (size_t)__builtin_popcountll(report->fields);
    for (size_t at = 0; cursor_left(&rows); at++) {
        uint64_t number;
        if (!cursor_varint(&rows, "a row", &number, err))
            return false;
        buf_varint(&ours, at % per_row ? number : ids[number]);
    }
    if (report->remainder != ID_NONE)
        report->remainder = ids[report->remainder];
    return buf_ok(&ours, err) && spill_write(&reports->spill, buf_bytes(&ours), &report->packed, err);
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
        struct local_report *kept;
        if (!admit(reports, &from->items.at[i], repeats, &kept, err) ||
            (kept && !copy_rows(reports, from, ids, kept, err)))
            return false;
    }
    return true;
}
