/* The stacks whose in-use bytes rise steadily within a process's life. */
#include "lib/analysis/growth.h"
#include "lib/analysis/tally.h"
#include "lib/commands/common/load.h"
#include "lib/select/processes.h"

enum {
    SAMPLES = 13, /* profiles read of each process, so that each third of its life has four steps */
    DEFAULT_PROCESSES = 20,
    DEFAULT_ROWS = 10,
};

static const struct param_spec leaks_params[] = {
    {.name = "limit", .value = "N", .help = "show at most this many stacks; 0 shows all", .letter = 'n'},
    {.name = "max-processes", .value = "N", .help = "look at the newest N processes, 20 by default; 0 is all"},
    {0},
};

struct process {
    const char *service, *name;
    bool exited;
};

struct leak_report {
    int64_t id, time_ms;
};

struct leak_history {
    uint64_t bytes[SAMPLES];
};

/* One stack's growth in one process. */
struct rise {
    uint32_t stack; /* in the load's profile */
    uint32_t process;
    size_t samples;
    int64_t span_ms;
    struct leak_history history;
};

/* A row's rises. Those of one process, whose stacks differ only in frames that are not shown, are added up first. */
struct leak {
    uint64_t bytes, processes;
    double bytes_per_hour;
    struct rise current, worst;
};

struct leaks {
    const struct query *query;
    struct load load; /* its profile holds the stacks that rise, with their growth as the in-use bytes */
    struct tally tally;
    struct string_set strings;
    VEC(struct process) processes;   /* newest first */
    VEC(struct leak_report) reports; /* of one process, newest first */
    VEC(struct rise) rises;          /* by process */
    struct leak *by_row;
    uint64_t examined;
};

static void leaks_deinit(struct leaks *leaks) {
    load_deinit(&leaks->load);
    tally_deinit(&leaks->tally);
    string_set_deinit(&leaks->strings);
    vec_deinit(&leaks->processes);
    vec_deinit(&leaks->reports);
    vec_deinit(&leaks->rises);
    free(leaks->by_row);
}

static bool note_process(void *context, const struct process_row *row, struct err *err) {
    struct leaks *leaks = context;
    struct process process = {row->last.service, row->last.process, row->last.end != END_NONE};
    return row->totals.profiles < GROWTH_MIN_VALUES || (string_set_keep(&leaks->strings, &process.service, err) &&
                                                        string_set_keep(&leaks->strings, &process.name, err) &&
                                                        (vec_push(&leaks->processes, process) || err_nomem(err)));
}

static bool note_report(void *context, const struct profile_row *row, struct err *err) {
    struct leaks *leaks = context;
    return !(row->fields & FIELD_BIT(FIELD_INUSE_BYTES)) ||
           vec_push(&leaks->reports, (struct leak_report){row->id, row->time_ms}) || err_nomem(err);
}

/* A process's stacks, and for each the bytes in use at every sample. Only what is in use at the end can have risen. */
struct life {
    struct profile last;
    struct string_set hashes;       /* of its stacks, under their ids */
    struct leak_history *histories; /* by the same ids */
};

static void life_deinit(struct life *life) {
    profile_deinit(&life->last);
    string_set_deinit(&life->hashes);
    free(life->histories);
}

static bool read_report(struct store_reader *reader, struct reservation *reservation, int64_t id, struct profile *out,
                        struct err *err) {
    struct selection one = SELECTION_INIT;
    one.profile_id = id;
    struct coverage coverage;
    return store_select(reader, &one, SELECT_FOR_QUERY, FIELD_BIT(FIELD_INUSE_BYTES), reservation, out, &coverage,
                        err) &&
           profile_extend(out, FIELD_BIT(FIELD_INUSE_BYTES), err);
}

static void note_sample(struct life *life, const struct profile *profile, size_t sample) {
    for (size_t stack = 0; stack < profile->rows; stack++) {
        uint32_t id = string_set_find(&life->hashes, &profile->stacks.stack_hashes.at[stack], sizeof(struct hash128));
        if (id != ID_NONE)
            life->histories[id].bytes[sample] = profile->columns[FIELD_INUSE_BYTES][stack];
    }
}

/* Reads `samples` of the reports, which are newest first, spread evenly from the oldest to the newest. */
static bool read_life(struct store_reader *reader, struct reservation *reservation, const struct leak_report *reports,
                      size_t count, size_t samples, struct life *life, struct err *err) {
    if (!read_report(reader, reservation, reports[0].id, &life->last, err))
        return false;
    life->histories = calloc(life->last.rows + 1, sizeof *life->histories);
    if (!life->histories)
        return err_nomem(err);
    for (uint32_t stack = 0, id; stack < life->last.rows; stack++)
        if (!string_set_add(&life->hashes, &life->last.stacks.stack_hashes.at[stack], sizeof(struct hash128), &id, err))
            return false;
    note_sample(life, &life->last, samples - 1);
    for (size_t sample = 0; sample + 1 < samples; sample++) {
        SCOPED(profile_deinit) struct profile profile = {0};
        if (!read_report(reader, reservation, reports[(count - 1) * (samples - 1 - sample) / (samples - 1)].id,
                         &profile, err))
            return false;
        note_sample(life, &profile, sample);
    }
    return true;
}

static uint64_t growth_of(const struct rise *rise) {
    return rise->samples ? rise->history.bytes[rise->samples - 1] - rise->history.bytes[0] : 0;
}

static bool keep_rises(struct leaks *leaks, const struct life *life, struct rise rise, struct err *err) {
    struct profile *risen = &leaks->load.profile;
    SCOPED(free_scoped) uint32_t *ids = calloc(life->last.rows + 1, sizeof *ids);
    if (!ids)
        return err_nomem(err);
    if (!stack_table_add_all(&risen->stacks, &life->last.stacks, ids, err) ||
        !profile_extend(risen, FIELD_BIT(FIELD_INUSE_BYTES), err))
        return false;
    for (size_t stack = 0; stack < life->last.rows; stack++) {
        if (growth_steadiness(life->histories[stack].bytes, rise.samples) <= 0)
            continue;
        rise.stack = ids[stack];
        rise.history = life->histories[stack];
        if (!vec_push(&leaks->rises, rise))
            return err_nomem(err);
        uint64_t *growth = &risen->columns[FIELD_INUSE_BYTES][rise.stack];
        *growth = add_saturating(*growth, growth_of(&rise));
    }
    return true;
}

static bool examine(struct leaks *leaks, struct store_reader *reader, uint32_t id, struct err *err) {
    const struct process *process = &leaks->processes.at[id];
    struct selection own = leaks->load.selection;
    own.service = process->service;
    own.process = process->name;
    leaks->reports.len = 0;
    if (!store_list_profiles(reader, &own, 0, note_report, leaks, err))
        return false;
    /* A program that frees everything on its way out would hide what grew while it ran. */
    size_t skipped = process->exited && leaks->reports.len > GROWTH_MIN_VALUES;
    size_t count = leaks->reports.len - skipped;
    if (count < GROWTH_MIN_VALUES)
        return true;
    const struct leak_report *reports = leaks->reports.at + skipped;
    struct rise rise = {.process = id,
                        .samples = count < SAMPLES ? count : SAMPLES,
                        .span_ms = reports[0].time_ms - reports[count - 1].time_ms};
    SCOPED(life_deinit) struct life life = {0};
    leaks->examined++;
    return read_life(reader, leaks->query->reservation, reports, count, rise.samples, &life, err) &&
           keep_rises(leaks, &life, rise, err);
}

static bool find_rises(struct leaks *leaks, json_t *answer, struct err *err) {
    const struct query *query = leaks->query;
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    uint64_t most = DEFAULT_PROCESSES;
    if (!params_u64(query->params, "max-processes", 0, UINT32_MAX, &most, err) ||
        !store_reader_open(query->store, query->cancelled, &reader, err) ||
        !load_select(&leaks->load, query, reader, err) ||
        !load_describe(&leaks->load, reader, answer, "selection", err))
        return false;
    if (load_is_empty(&leaks->load))
        return true;
    if (!(leaks->load.available & FIELD_BIT(FIELD_INUSE_BYTES)))
        return json_warn(answer, err,
                         "the selected profiles have no in-use values; MemProf has them through libmemprofd-agent");
    if (!store_list_processes(reader, &leaks->load.selection, (struct process_order){0}, note_process, leaks, err))
        return false;
    for (uint32_t id = 0; id < leaks->processes.len; id++) {
        if (most && leaks->examined == most)
            return json_warn(answer, err, "only the newest %s of %s processes were examined; see --max-processes",
                             text_of_count(most).s, text_of_count(leaks->processes.len).s);
        if (!examine(leaks, reader, id, err))
            return false;
    }
    return leaks->examined ||
           json_warn(answer, err, "no selected process has the %d in-use reports that it takes to see a trend",
                     GROWTH_MIN_VALUES);
}

static void add_rise(struct leak *leak, const struct rise *rise) {
    if (!leak->processes || leak->current.process != rise->process) {
        leak->processes++;
        leak->current = *rise;
    } else {
        for (size_t i = 0; i < rise->samples; i++)
            leak->current.history.bytes[i] = add_saturating(leak->current.history.bytes[i], rise->history.bytes[i]);
    }
    if (growth_of(&leak->current) > growth_of(&leak->worst))
        leak->worst = leak->current;
    leak->bytes = add_saturating(leak->bytes, rise->history.bytes[rise->samples - 1]);
    if (rise->span_ms > 0)
        leak->bytes_per_hour += (double)growth_of(rise) * HOUR_MS / (double)rise->span_ms;
}

static bool describe_leak(const struct leaks *leaks, uint32_t row, json_t *object, struct err *err) {
    const struct leak *leak = &leaks->by_row[row];
    const struct process *worst = &leaks->processes.at[leak->worst.process];
    json_t *trend = json_array();
    json_t *members = json_pack(
        "{so so sf so so so sf so}", "growth_bytes", json_of_u64(leaks->tally.rows.at[row].flat[SIDE_MAIN].sum),
        "bytes", json_of_u64(leak->bytes), "bytes_per_hour", leak->bytes_per_hour, "processes",
        json_of_u64(leak->processes), "service", json_of_text(worst->service), "process", json_of_text(worst->name),
        "steadiness", growth_steadiness(leak->worst.history.bytes, leak->worst.samples), "trend", trend);
    if (json_object_update_new(object, members))
        return err_nomem(err);
    for (size_t i = 0; i < leak->worst.samples; i++)
        if (!json_push(trend, json_of_u64(leak->worst.history.bytes[i]), err))
            return false;
    return true;
}

static bool score_row(const void *context, uint32_t row, struct score *out) {
    const struct tally *tally = context;
    *out = (struct score){.first = (double)tally->rows.at[row].flat[SIDE_MAIN].sum};
    return true;
}

/* Gives the stacks that rose their names, and sums those that then look the same. */
static bool gather(struct leaks *leaks, struct err *err) {
    const struct query *query = leaks->query;
    struct load *load = &leaks->load;
    const struct measure growth = {.sums = load->profile.columns[FIELD_INUSE_BYTES]};
    SCOPED(free_scoped) uint32_t *row_of = calloc(load->profile.rows + 1, sizeof *row_of);
    if (!row_of)
        return err_nomem(err);
    if (!symbols_resolve(query->symbols, &load->profile.stacks, query->cancelled, &load->frames, err) ||
        !view_init(&load->view, &load->profile.stacks, &load->frames, load->coverage.sources, query->params,
                   query->cancelled, err) ||
        !tally_add(&leaks->tally, SIDE_MAIN, &load->view, &growth, row_of, query->cancelled, err))
        return false;
    leaks->by_row = calloc(leaks->tally.rows.len + 1, sizeof *leaks->by_row);
    if (!leaks->by_row)
        return err_nomem(err);
    for (size_t i = 0; i < leaks->rises.len; i++)
        if (row_of[leaks->rises.at[i].stack] != ID_NONE)
            add_rise(&leaks->by_row[row_of[leaks->rises.at[i].stack]], &leaks->rises.at[i]);
    return true;
}

static bool put_rows(const struct leaks *leaks, json_t *answer, struct err *err) {
    SCOPED(ranking_deinit) struct ranking ranking = {0};
    json_t *rows = json_array(), *object;
    if (!json_put(answer, "rows", rows, err) || !tally_rank(&leaks->tally, score_row, &leaks->tally, &ranking, err))
        return false;
    for (size_t i = 0; i < ranking.best.len; i++)
        if (!tally_describe(&leaks->tally, ranking.best.at[i].row, rows, &object, err) ||
            !describe_leak(leaks, ranking.best.at[i].row, object, err))
            return false;
    return json_put(answer, "row_count", json_of_u64(ranking.candidates), err) &&
           json_put(answer, "growth_bytes", json_of_u64(leaks->tally.matched[SIDE_MAIN].sum), err);
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    SCOPED(leaks_deinit) struct leaks leaks = {.query = query, .load = LOAD_INIT, .tally = {.by = BY_STACK}};
    uint64_t limit = DEFAULT_ROWS;
    if (!params_u64(query->params, "limit", 0, UINT32_MAX, &limit, err) || !view_check(query->params, err))
        return false;
    leaks.tally.limit = limit;
    return json_put(answer, "metric", json_string("inuse_bytes"), err) &&
           json_put(answer, "unit", json_string("bytes"), err) && find_rises(&leaks, answer, err) &&
           gather(&leaks, err) && json_put(answer, "processes_examined", json_of_u64(leaks.examined), err) &&
           put_rows(&leaks, answer, err);
}

const struct query_command query_leaks = {
    .name = "leaks",
    .right = RIGHT_READ,
    .params = {selection_params, leaks_params, view_params},
    .run = run,
};
