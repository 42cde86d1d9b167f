/* Where the resident memory goes. */
#include "lib/analysis/memory_parts.h"
#include "lib/commands/common/generation.h"
#include "lib/commands/common/load.h"
#include "lib/commands/common/running.h"
#include "lib/select/chart.h"

static bool note_last(void *context, const struct profile_row *row, struct err *err) {
    (void)err;
    ((struct selection *)context)->profile_id = row->id;
    return true;
}

/* Processes that have all ended hold nothing, and what is asked is what they held. One alone is taken at its end. */
static bool look_back(struct selection *selection, const struct coverage *coverage, struct store_reader *reader,
                      json_t *answer, struct err *err) {
    struct generation generation;
    if (!generation_find(reader, selection, coverage->moment_ms, &generation, err))
        return false;
    if (generation.count && !generation.has_ended)
        return true;
    if (generation.count > 1) {
        selection->moment_ms = generation.moment_ms;
        return json_warn(answer, err, "the selected processes have ended; this is %s, when the last %s ran together",
                         text_of_time(generation.moment_ms).s, text_of_count(generation.count).s);
    }
    const struct selection whole = *selection;
    return store_list_profiles(reader, &whole, 1, note_last, selection, err) &&
           json_warn(answer, err, "no selected process runs any more; this is the last profile, of %s",
                     text_of_time(coverage->last_ms).s);
}

static bool note_parts(void *parts, const struct chart_point *point, struct err *err) {
    (void)err;
    *(struct memory_parts *)parts = memory_parts_of(point->fields, point->totals);
    return true;
}

static bool put_parts(const struct memory_parts *parts, json_t *answer, struct err *err) {
    bool measured = parts->known[PART_OTHER];
    SCOPED(buf_deinit) struct buf explanation = {0};
    memory_parts_explain(parts, &explanation);
    json_t *unknown = json_array();
    if (!json_put(answer, "unknown", unknown, err) || !buf_ok(&explanation, err))
        return false;
    for (enum memory_part part = 0; part < PART_COUNT; part++)
        if (!parts->known[part] && !json_push(unknown, json_string(memory_part_names[part]), err))
            return false;
    json_t *members = json_pack(
        "{so so ss? ss?}", "resident_bytes", measured ? json_of_u64(parts->resident_bytes) : json_null(), "parts",
        json_of_memory_parts(parts), "dominant", measured ? memory_part_names[memory_parts_largest(parts)] : NULL,
        "explanation", measured ? (const char *)explanation.data : NULL);
    return json_object_update_new(answer, members) == 0 || err_nomem(err);
}

/* A limit that processes share counts once. If any has none, the sum has none. */
static bool put_limits(const struct running *running, json_t *answer, struct err *err) {
    const struct running_process *fullest = NULL;
    uint64_t limit = 0;
    bool all_limited = true;
    for (size_t i = 0; i < running->processes.len; i++) {
        const struct running_process *process = &running->processes.at[i];
        all_limited &= process->limit_bytes > 0;
        limit = add_saturating(limit, process->head == i ? process->limit_bytes : 0);
        if (running_share_of_limit(process) > (fullest ? running_share_of_limit(fullest) : 0))
            fullest = process;
    }
    return json_put(answer, "limit_bytes", limit && all_limited ? json_of_u64(limit) : json_null(), err) &&
           json_put(answer, "fullest",
                    fullest
                        ? json_pack("{so so so so}", "service", json_of_text(fullest->service), "process",
                                    json_of_text(fullest->name), "resident_bytes", json_of_u64(fullest->family_bytes),
                                    "limit_bytes", json_of_u64(fullest->limit_bytes))
                        : json_null(),
                    err);
}

static bool measure(const struct load *load, const struct query *query, struct store_reader *reader,
                    struct memory_parts *parts, struct running *running, json_t *answer, struct err *err) {
    struct selection selection = load->selection; /* borrowed, so never ended */
    const struct coverage *coverage = &load->coverage;
    bool of_a_moment = coverage->moment_ms != TIME_NONE && !selection.profile_id;
    if (of_a_moment && !look_back(&selection, coverage, reader, answer, err))
        return false;
    int64_t moment_ms = selection.moment_ms ? selection.moment_ms : coverage->moment_ms;
    if (of_a_moment && !selection.profile_id) {
        selection.since_ms = moment_ms;
        selection.until_ms = moment_ms + 1;
    } else if (!selection.profile_id) {
        moment_ms = coverage->profiles ? coverage->last_ms : selection.since_ms;
    }
    struct chart_request request = {.step_ms = TIME_MAX_MS, .fields = TOTALS_MEMORY, .reservation = query->reservation};
    return store_chart(reader, &selection, &request, note_parts, parts, err) &&
           running_find(reader, &selection, moment_ms, running, err);
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    SCOPED(load_deinit) struct load load = LOAD_INIT;
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    SCOPED(running_deinit) struct running running = {0};
    struct memory_parts parts = {0};
    if (!query_open_reader(query, &reader, err) || !load_select(&load, query, reader, err))
        return false;
    if (load.available & FIELD_BIT(TOTAL_OF_MEMORY(MEMORY_RESIDENT)) &&
        !measure(&load, query, reader, &parts, &running, answer, err))
        return false;
    if (load.available && !parts.known[PART_OTHER] &&
        !json_warn(answer, err,
                   "the selected profiles do not tell their resident memory; the sampler of `memprofctl run` and "
                   "libmemprofd-agent measure it"))
        return false;
    return load_describe(&load, reader, answer, "selection", err) && put_parts(&parts, answer, err) &&
           put_limits(&running, answer, err);
}

const struct query_command query_memory = {
    .name = "memory",
    .right = RIGHT_READ,
    .params = {selection_params},
    .run = run,
};
