/* The stacks whose memory keeps growing within a process's life. */
#include "lib/analysis/tally.h"
#include "lib/commands/common/fleet_leaks.h"
#include "lib/commands/common/load.h"

#include <math.h>
#include <sys/param.h>

enum { DEFAULT_ROWS = 10, LEAKERS_SHOWN = 10 };

static const struct param_spec leaks_params[] = {
    {.name = "limit", .value = "N", .help = "show at most this many stacks; 0 shows all", .letter = 'n'},
    {.name = "max-processes", .value = "N", .help = "look only at the newest N processes; by default at all"},
    {0},
};

/* What one row of the answer leaks in one process. Stacks that differ only in frames that are not shown add up. */
struct leaker {
    uint32_t row;
    struct leak leak;
};

struct leaks {
    const struct query *query;
    struct store_reader *reader;
    struct load load; /* its profile holds the stacks that leak, with their growth as the in-use bytes */
    struct string_set newest;
    struct leak_search search;
    struct tally tally;
    VEC(struct leaker) leakers; /* by row, and then the worst first */
    double *hours_to_limit;     /* by process; INFINITY if it is not heading for one */
};

static void leaks_deinit(struct leaks *leaks) {
    store_reader_close(&leaks->reader);
    load_deinit(&leaks->load);
    string_set_deinit(&leaks->newest);
    leak_search_deinit(&leaks->search);
    tally_deinit(&leaks->tally);
    vec_deinit(&leaks->leakers);
    free(leaks->hours_to_limit);
}

static bool note_newest(void *newest, const struct process_row *row, struct err *err) {
    return string_set_keep(newest, &(const char *){row->last.process}, err);
}

static bool keep_to_newest(struct leaks *leaks, json_t *answer, struct err *err) {
    struct process_order order = {0};
    if (!params_u64(leaks->query->params, "max-processes", 0, UINT32_MAX, &order.limit, err))
        return false;
    if (!order.limit || order.limit >= leaks->load.coverage.processes)
        return true;
    leaks->search.only = &leaks->newest;
    return store_list_processes(leaks->reader, &leaks->load.selection, order, note_newest, &leaks->newest, err) &&
           json_warn(answer, err, "only the newest %s of %s processes were examined; see --max-processes",
                     text_of_count(order.limit).s, text_of_count(leaks->load.coverage.processes).s);
}

static bool search(struct leaks *leaks, json_t *answer, struct err *err) {
    if (!keep_to_newest(leaks, answer, err))
        return false;
    if (load_is_empty(&leaks->load))
        return true;
    if (!(leaks->load.available & FIELD_BIT(FIELD_INUSE_BYTES)))
        return json_warn(answer, err,
                         "the selected profiles have no in-use values; MemProf has them through libmemprofd-agent");
    return leak_search_run_anywhere(&leaks->search, leaks->query->fleet, leaks->reader, &leaks->load.selection, err) &&
           (leaks->search.examined ||
            json_warn(answer, err, "no selected process has the %d in-use reports that it takes to see a trend",
                      GROWTH_MIN_POINTS));
}

static uint64_t growth_bytes_of(const struct leak *leak) {
    return (uint64_t)MIN(round(leak->growth.bytes), 0x1p63);
}

/* Sets stacks[site] to its id in the load's profile, for the sites that leak. */
static bool load_stacks_that_leak(struct leaks *leaks, uint32_t *stacks, struct err *err) {
    struct profile *profile = &leaks->load.profile;
    for (size_t i = 0; i < leaks->search.sites.len; i++)
        stacks[i] = ID_NONE;
    for (size_t i = 0; i < leaks->search.leaks.len; i++) {
        const struct leak *leak = &leaks->search.leaks.at[i];
        const struct leak_site *site = &leaks->search.sites.at[leak->site];
        uint32_t *stack = &stacks[leak->site];
        if (*stack == ID_NONE &&
            (!store_load_stacks(leaks->reader, site->catalog, &site->number, 1, &profile->stacks, stack, err) ||
             !profile_extend(profile, FIELD_BIT(FIELD_INUSE_BYTES), err)))
            return false;
        uint64_t *growth = &profile->columns[FIELD_INUSE_BYTES][*stack];
        *growth = add_saturating(*growth, growth_bytes_of(leak));
    }
    return true;
}

static int compare_by_process(const void *left, const void *right) {
    const struct leaker *a = left, *b = right;
    if (a->row != b->row)
        return a->row < b->row ? -1 : 1;
    if (a->leak.process != b->leak.process)
        return a->leak.process < b->leak.process ? -1 : 1;
    return (a->leak.growth.bytes < b->leak.growth.bytes) - (a->leak.growth.bytes > b->leak.growth.bytes);
}

static int compare_by_growth(const void *left, const void *right, void *context) {
    const struct leaker *a = left, *b = right;
    const struct leaking_process *processes = ((const struct leak_search *)context)->processes.at;
    if (a->row != b->row)
        return a->row < b->row ? -1 : 1;
    if (a->leak.growth.bytes != b->leak.growth.bytes)
        return a->leak.growth.bytes > b->leak.growth.bytes ? -1 : 1;
    return strcmp(processes[a->leak.process].name, processes[b->leak.process].name);
}

static void add_leak(struct leak *sum, const struct leak *leak) {
    sum->growth.bytes += leak->growth.bytes;
    sum->growth.bytes_per_hour += leak->growth.bytes_per_hour;
    sum->since_ms = MIN(sum->since_ms, leak->since_ms);
    for (size_t i = 0; i < LEAK_TREND_POINTS; i++)
        sum->trend[i] = add_saturating(sum->trend[i], leak->trend[i]);
}

static void merge_leakers(struct leaks *leaks) {
    struct leaker *leakers = leaks->leakers.at;
    if (!leaks->leakers.len)
        return;
    qsort(leakers, leaks->leakers.len, sizeof *leakers, compare_by_process);
    size_t last = 0;
    for (size_t i = 1; i < leaks->leakers.len; i++) {
        if (leakers[i].row == leakers[last].row && leakers[i].leak.process == leakers[last].leak.process)
            add_leak(&leakers[last].leak, &leakers[i].leak);
        else
            leakers[++last] = leakers[i];
    }
    leaks->leakers.len = last + 1;
    qsort_r(leakers, leaks->leakers.len, sizeof *leakers, compare_by_growth, &leaks->search);
}

/* Gives the stacks their names, and sums those that then look the same. */
static bool name_leaks(struct leaks *leaks, struct err *err) {
    const struct query *query = leaks->query;
    struct load *load = &leaks->load;
    SCOPED(free_scoped) uint32_t *stacks = calloc(leaks->search.sites.len + 1, sizeof *stacks);
    SCOPED(free_scoped) uint32_t *rows = calloc(leaks->search.leaks.len + 1, sizeof *rows);
    if (!stacks || !rows)
        return err_nomem(err);
    if (!load_stacks_that_leak(leaks, stacks, err) ||
        !symbols_resolve(query->symbols, &load->profile.stacks, query->cancelled, &load->frames, err) ||
        !view_init(&load->view, &load->profile.stacks, &load->frames, load->coverage.sources, query->params,
                   query->cancelled, err) ||
        !tally_add(&leaks->tally, SIDE_MAIN, &load->view,
                   &(struct measure){.sums = load->profile.columns[FIELD_INUSE_BYTES]}, rows, query->cancelled, err))
        return false;
    for (size_t i = 0; i < leaks->search.leaks.len; i++) {
        struct leaker leaker = {rows[stacks[leaks->search.leaks.at[i].site]], leaks->search.leaks.at[i]};
        if (leaker.row != ID_NONE && !vec_push(&leaks->leakers, leaker))
            return err_nomem(err);
    }
    merge_leakers(leaks);
    return true;
}

/* All leaks of the processes that share a limit use it up together, whether or not --focus shows them. */
static bool forecast(struct leaks *leaks, struct err *err) {
    const struct leak_search *search = &leaks->search;
    SCOPED(running_deinit) struct running running = {0};
    if (search->leaks.len && !running_find_around(leaks->reader, &leaks->load.selection, &running, err))
        return false;
    SCOPED(free_scoped) double *rates = calloc(running.processes.len + 1, sizeof *rates); /* by head */
    SCOPED(free_scoped) const struct running_process **heads = calloc(search->processes.len + 1, sizeof *heads);
    leaks->hours_to_limit = calloc(search->processes.len + 1, sizeof *leaks->hours_to_limit);
    if (!rates || !heads || !leaks->hours_to_limit)
        return err_nomem(err);
    for (size_t i = 0; i < search->processes.len; i++) {
        const struct running_process *process =
            running_named(&running, search->processes.at[i].service, search->processes.at[i].name);
        heads[i] = process && process->limit_bytes ? &running.processes.at[process->head] : NULL;
    }
    for (size_t i = 0; i < search->leaks.len; i++) {
        const struct leak *leak = &search->leaks.at[i];
        bool is_mapped = search->sites.at[leak->site].field == FIELD_MAPPED_BYTES;
        if (heads[leak->process])
            rates[heads[leak->process] - running.processes.at] +=
                leak->growth.bytes_per_hour *
                (is_mapped ? search->processes.at[leak->process].resident_share_of_mapped : 1);
    }
    for (size_t i = 0; i < search->processes.len; i++) {
        const struct running_process *head = heads[i];
        double rate = head ? rates[head - running.processes.at] : 0;
        leaks->hours_to_limit[i] =
            head && rate > 0 ? fmax(0, (double)head->limit_bytes - (double)head->family_bytes) / rate : INFINITY;
    }
    return true;
}

static json_t *json_of_hours(double hours) {
    return isfinite(hours) ? json_real(hours) : json_null();
}

static const struct leaking_process *process_of(const struct leaks *leaks, const struct leak *leak) {
    return &leaks->search.processes.at[leak->process];
}

static uint64_t last_bytes_of(const struct leaks *leaks, const struct leak *leak) {
    return leak->trend[process_of(leaks, leak)->trend_count - 1];
}

static json_t *json_of_leaker(const struct leaks *leaks, const struct leak *leak) {
    const struct leaking_process *process = process_of(leaks, leak);
    return json_pack("{so so so so so so so sf so so}", "service", json_of_text(process->service), "process",
                     json_of_text(process->name), "state", json_of_text(process_state_names[process->state]), "since",
                     json_of_time(leak->since_ms), "until", json_of_time(process->last_ms), "growth_bytes",
                     json_of_u64(growth_bytes_of(leak)), "bytes", json_of_u64(last_bytes_of(leaks, leak)),
                     "bytes_per_hour", leak->growth.bytes_per_hour, "limit_bytes",
                     process->limit_bytes ? json_of_u64(process->limit_bytes) : json_null(), "hours_to_limit",
                     json_of_hours(leaks->hours_to_limit[leak->process]));
}

static bool describe_worst(const struct leaks *leaks, const struct leak *worst, json_t *object, struct err *err) {
    const struct leaking_process *process = process_of(leaks, worst);
    json_t *trend = json_array();
    json_t *members = json_pack(
        "{ss so so sf so so so}", "metric", field_name(leaks->search.sites.at[worst->site].field), "service",
        json_of_text(process->service), "process", json_of_text(process->name), "steadiness", worst->growth.steadiness,
        "trend_start", json_of_time(process->first_ms), "trend_end", json_of_time(process->last_ms), "trend", trend);
    if (json_object_update_new(object, members))
        return err_nomem(err);
    for (size_t i = 0; i < process->trend_count; i++)
        if (!json_push(trend, json_of_u64(worst->trend[i]), err))
            return false;
    return true;
}

static bool describe_row(const struct leaks *leaks, uint32_t row, json_t *object, struct err *err) {
    uint64_t processes = 0, bytes = 0;
    double bytes_per_hour = 0, hours = INFINITY;
    int64_t since_ms = INT64_MAX;
    json_t *leakers = json_array();
    if (!json_put(object, "leakers", leakers, err))
        return false;
    for (size_t i = 0; i < leaks->leakers.len; i++) {
        const struct leak *leak = &leaks->leakers.at[i].leak;
        if (leaks->leakers.at[i].row != row)
            continue;
        if ((!processes && !describe_worst(leaks, leak, object, err)) ||
            (processes < LEAKERS_SHOWN && !json_push(leakers, json_of_leaker(leaks, leak), err)))
            return false;
        processes++;
        bytes = add_saturating(bytes, last_bytes_of(leaks, leak));
        bytes_per_hour += leak->growth.bytes_per_hour;
        hours = fmin(hours, leaks->hours_to_limit[leak->process]);
        since_ms = MIN(since_ms, leak->since_ms);
    }
    json_t *members =
        json_pack("{so so sf so so so}", "growth_bytes", json_of_u64(leaks->tally.rows.at[row].flat[SIDE_MAIN].sum),
                  "bytes", json_of_u64(bytes), "bytes_per_hour", bytes_per_hour, "processes", json_of_u64(processes),
                  "since", json_of_time(since_ms), "hours_to_limit", json_of_hours(hours));
    return json_object_update_new(object, members) == 0 || err_nomem(err);
}

static bool score_row(const void *context, uint32_t row, struct score *out) {
    const struct tally *tally = context;
    *out = (struct score){.first = (double)tally->rows.at[row].flat[SIDE_MAIN].sum};
    return out->first > 0;
}

static bool put_rows(const struct leaks *leaks, json_t *answer, struct err *err) {
    SCOPED(ranking_deinit) struct ranking ranking = {0};
    json_t *rows = json_array(), *object;
    if (!json_put(answer, "rows", rows, err) || !tally_rank(&leaks->tally, score_row, &leaks->tally, &ranking, err))
        return false;
    for (size_t i = 0; i < ranking.best.len; i++)
        if (!tally_describe(&leaks->tally, ranking.best.at[i].row, rows, &object, err) ||
            !describe_row(leaks, ranking.best.at[i].row, object, err))
            return false;
    return json_put(answer, "row_count", json_of_u64(ranking.candidates), err);
}

static bool put_totals(const struct leaks *leaks, json_t *answer, struct err *err) {
    SCOPED(key_set_deinit) struct key_set leaking = {0};
    double running_rate = 0;
    for (size_t i = 0; i < leaks->leakers.len; i++) {
        const struct leak *leak = &leaks->leakers.at[i].leak;
        running_rate += process_of(leaks, leak)->state == STATE_RUNNING ? leak->growth.bytes_per_hour : 0;
        if (!key_set_add(&leaking, leak->process, &(uint32_t){0}, err))
            return false;
    }
    json_t *members = json_pack("{ss ss so so so sf}", "metric", "inuse_bytes", "unit", "bytes", "processes_examined",
                                json_of_u64(leaks->search.examined), "processes_leaking", json_of_u64(leaking.keys.len),
                                "growth_bytes", json_of_u64(leaks->tally.matched[SIDE_MAIN].sum),
                                "running_bytes_per_hour", running_rate);
    return json_object_update_new(answer, members) == 0 || err_nomem(err);
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    SCOPED(leaks_deinit) struct leaks leaks = {
        .query = query, .load = LOAD_INIT, .search = {.cancelled = query->cancelled}, .tally = {.by = BY_STACK}};
    uint64_t limit = DEFAULT_ROWS;
    if (!params_u64(query->params, "limit", 0, UINT32_MAX, &limit, err) || !view_check(query->params, err))
        return false;
    leaks.tally.limit = limit;
    return query_open_reader(query, &leaks.reader, err) && load_select(&leaks.load, query, leaks.reader, err) &&
           load_describe(&leaks.load, leaks.reader, answer, "selection", err) && search(&leaks, answer, err) &&
           name_leaks(&leaks, err) && forecast(&leaks, err) && put_totals(&leaks, answer, err) &&
           put_rows(&leaks, answer, err);
}

const struct query_command query_leaks = {
    .name = "leaks",
    .right = RIGHT_READ,
    .params = {selection_params, leaks_params, view_params},
    .run = run,
};
