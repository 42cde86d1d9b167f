/* The processes, each with its state and what its last profile says. */
#include "lib/commands/common/lists.h"
#include "lib/commands/common/running.h"

enum sort { SORT_MEMORY, SORT_NEWEST, SORT_LIMIT };
static const char *const sorts[] = {[SORT_MEMORY] = "memory", [SORT_NEWEST] = "newest", [SORT_LIMIT] = "limit", NULL};

/* The default is the first that the data has. */
static const char *const size_names[] = {"resident_bytes", "inuse_bytes", "mapped_bytes", NULL};
static const unsigned size_totals[] = {TOTAL_OF_MEMORY(MEMORY_RESIDENT), FIELD_INUSE_BYTES, FIELD_MAPPED_BYTES};

static const struct param_spec processes_params[] = {
    {.name = "state",
     .value = "STATE",
     .choices = process_state_names,
     .help = "only those that are running, exited or vanished"},
    {.name = "sort",
     .value = "KEY",
     .choices = sorts,
     .help = "memory (the default): running ones first, and the largest first; newest (the default for a --state that "
             "has ended); limit: the running ones, by how near each is to its limit"},
    {.name = "metric",
     .value = "NAME",
     .choices = size_names,
     .help = "what to sort by: resident_bytes (the default, if the data has it), inuse_bytes or mapped_bytes"},
    {.name = "limit", .value = "N", .help = "show only the first N, 50 by default; 0 shows all", .letter = 'n'},
    {0},
};

struct listing {
    const struct list *list;
    size_t state; /* the one that is wanted, or STATE_UNKNOWN for all */
    size_t sort;
    uint64_t limit, count;
};

static json_t *json_unless_zero(uint64_t value) {
    return value ? json_of_u64(value) : json_null();
}

static json_t *json_unless_empty(const char *text) {
    return json_of_text(*text ? text : NULL);
}

static bool put_facts(const struct process_row *row, json_t *object, struct err *err) {
    const struct process_facts *facts = &row->facts;
    bool has_inuse = row->last.fields & FIELD_BIT(FIELD_INUSE_BYTES);
    json_t *members = json_pack("{so so so so so so so so so}", "host", json_unless_empty(facts->host), "pid",
                                json_unless_zero(facts->pid), "parent_pid", json_unless_zero(facts->parent_pid),
                                "command", json_unless_empty(facts->command), "started",
                                json_of_time(facts->started_ms ? facts->started_ms : TIME_NONE), "resident_bytes",
                                json_unless_zero(profile_figure(&row->last, MEMORY_RESIDENT)), "limit_bytes",
                                json_unless_zero(profile_figure(&row->last, MEMORY_LIMIT)), "peak_inuse_bytes",
                                has_inuse ? json_of_u64(row->totals.highest_inuse_bytes) : json_null(),
                                "peak_resident_bytes", json_unless_zero(row->totals.highest_resident_bytes));
    return json_object_update_new(object, members) == 0 || err_nomem(err);
}

static bool note_process(void *context, const struct process_row *row, struct err *err) {
    struct listing *listing = context;
    const struct list *list = listing->list;
    enum life_state state = process_state_of(row, &list->load.selection);
    if (listing->state != STATE_UNKNOWN && state != listing->state)
        return true;
    if (++listing->count > listing->limit && listing->limit)
        return true;
    json_t *object =
        json_pack("{so so so so so sI so so sb sb so}", "service", json_of_text(row->last.service), "process",
                  json_of_text(row->last.process), "profiles", json_of_u64(row->totals.profiles), "first_time",
                  json_of_time(row->totals.first_ms), "last_time", json_of_time(row->totals.last_ms), "last_profile",
                  (json_int_t)row->last.id, "sources", json_of_sources(row->totals.sources), "state",
                  json_of_text(process_state_names[state]), "exited", state == STATE_EXITED, "out_of_memory",
                  state == STATE_VANISHED && row->last.end == END_OUT_OF_MEMORY, "dropped", json_of_u64(row->dropped));
    return json_push(list->rows, object, err) && put_facts(row, object, err) &&
           list_put_labels_and_totals(&row->last, object, err);
}

static bool read_flags(struct listing *listing, struct process_order *out, struct err *err) {
    const struct list *list = listing->list;
    const struct params *params = list->query->params;
    if (!params_choice(params, "state", process_state_names, &listing->state, err))
        return false;
    bool of_ended = listing->state == STATE_EXITED || listing->state == STATE_VANISHED;
    listing->sort = of_ended && !params_get(params, "metric") ? SORT_NEWEST : SORT_MEMORY;
    size_t size = list->load.available & FIELD_BIT(size_totals[0]) ? 0 : 1;
    if (!params_choice(params, "sort", sorts, &listing->sort, err) ||
        !params_choice(params, "metric", size_names, &size, err))
        return false;
    bool has_size = list->load.available & FIELD_BIT(size_totals[size]);
    if (!has_size && list->load.available && params_get(params, "metric"))
        return err_set(err, ERR_UNSUPPORTED, "--metric: the selected profiles have no %s", size_names[size]);
    if (listing->sort == SORT_LIMIT && of_ended)
        return err_set(err, ERR_USAGE, "--sort limit is for running processes");
    listing->state = listing->sort == SORT_LIMIT ? STATE_RUNNING : listing->state;
    listing->limit = listing->sort == SORT_LIMIT ? 0 : list->limit;
    *out = (struct process_order){.by_total = listing->sort != SORT_NEWEST && has_size,
                                  .total = size_totals[size],
                                  .limit = listing->state == STATE_UNKNOWN ? listing->limit : 0};
    return true;
}

static int compare_fullness(const void *left, const void *right) {
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    static const char *const keys[] = {"limit_ratio", "resident_bytes"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (json_number_at(a, keys[i]) != json_number_at(b, keys[i]))
            return json_number_at(a, keys[i]) > json_number_at(b, keys[i]) ? -1 : 1;
    return strcmp(json_text_at(a, "process"), json_text_at(b, "process"));
}

/* Replaces the answer's rows by the fullest of them. */
static bool sort_by_limit(struct list *list, struct err *err) {
    SCOPED(running_deinit) struct running running = {0};
    SCOPED(vec_scoped) VEC(json_t *) rows = {0};
    json_auto_t *all = json_incref(list->rows);
    if (!running_find_around(list->reader, &list->load.selection, &running, err))
        return false;
    size_t i;
    json_t *row;
    json_array_foreach (all, i, row) {
        const struct running_process *process =
            running_named(&running, json_text_at(row, "service"), json_text_at(row, "process"));
        double ratio = process ? running_share_of_limit(&running.processes.at[process->head]) : 0;
        if (!json_put(row, "limit_ratio", ratio > 0 ? json_real(ratio) : json_null(), err) ||
            !(vec_push(&rows, row) || err_nomem(err)))
            return false;
    }
    if (rows.len)
        qsort((void *)rows.at, rows.len, sizeof *rows.at, compare_fullness);
    if (!json_put(list->answer, "processes", list->rows = json_array(), err))
        return false;
    for (i = 0; i < rows.len && (i < list->limit || !list->limit); i++)
        if (!json_push(list->rows, json_incref(rows.at[i]), err))
            return false;
    return true;
}

static bool fill(struct list *list, struct err *err) {
    struct listing listing = {.list = list, .state = STATE_UNKNOWN};
    struct process_order order;
    if (!read_flags(&listing, &order, err) ||
        !store_list_processes(list->reader, &list->load.selection, order, note_process, &listing, err) ||
        (listing.sort == SORT_LIMIT && !sort_by_limit(list, err)))
        return false;
    bool is_cut = order.limit && listing.count == order.limit;
    return json_put(list->answer, "row_count", json_of_u64(is_cut ? list->load.coverage.processes : listing.count),
                    err) &&
           (listing.count || !list->load.coverage.processes || listing.state == STATE_UNKNOWN ||
            json_warn(list->answer, err, "no selected process is in the state %s", process_state_names[listing.state]));
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    return list_run(query, answer, "processes", fill, err);
}

const struct query_command query_processes = {
    .name = "processes",
    .right = RIGHT_READ,
    .params = {selection_params, processes_params},
    .run = run,
};
