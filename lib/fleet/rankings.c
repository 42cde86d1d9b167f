#include "lib/fleet/rankings.h"

#include "lib/fleet/rows.h"

static int compare_sort_keys(const struct listed_row *a, const struct listed_row *b) {
    int order = 0;
    for (size_t i = 0; !order && i < SORT_KEY_PARTS; i++)
        order = ORDER(b->process.last.sort_key[i], a->process.last.sort_key[i]);
    return order;
}

struct ranked_visitor {
    profile_row_fn *profile;
    process_row_fn *process;
    void *context;
};

static bool visit_row(void *context, const struct listed_row *row, struct err *err) {
    const struct ranked_visitor *visitor = context;
    return visitor->profile ? visitor->profile(visitor->context, &row->process.last, err)
                            : visitor->process(visitor->context, &row->process, err);
}

static bool write_profile(void *c, const struct profile_row *row, struct err *err) {
    (void)err;
    code_number(c, (uint64_t)row->id, INT64_MAX);
    code_profile_row(c, &(struct listed_row){.process.last = *row});
    return true;
}

static bool serve_profiles(struct serving *serving, struct err *err) {
    uint64_t limit = code_number(&serving->arguments, 0, INT64_MAX);
    bool peak = code_number(&serving->arguments, 0, true);
    return coder_end(&serving->arguments, err) &&
           (peak ? store_find_peak(serving->reader, serving->selection, write_profile, &serving->answer, err)
                 : store_list_profiles(serving->reader, serving->selection, limit, write_profile, &serving->answer,
                                       err));
}

const struct peer_call call_profiles = {"profiles", serve_profiles};

bool fleet_list_profiles(struct fleet *fleet, const struct selection *selection, uint64_t limit, bool peak,
                         profile_row_fn *visit, void *context, struct err *err) {
    SCOPED(member_answers_deinit) struct member_answers answers = {0};
    SCOPED(buf_deinit) struct buf arguments = {0};
    struct ranked_visitor visitor = {.profile = visit, .context = context};
    buf_varint(&arguments, limit);
    buf_varint(&arguments, peak);
    return fleet_ask(fleet, &call_profiles, selection, &arguments, &answers, err) &&
           rows_merge(fleet, &answers,
                      &(struct row_merge){code_profile_row, true, compare_sort_keys, visit_row, &visitor, limit}, err);
}

static void code_order(struct coder *c, struct process_order *order) {
    CODE(c, order->by_total, true);
    CODE(c, order->total, TOTAL_COUNT - 1);
    CODE(c, order->limit, INT64_MAX);
    CODE(c, order->standing, true);
    code_time(c, &order->moment_ms);
}

static bool write_process(void *c, const struct process_row *row, struct err *err) {
    (void)err;
    code_number(c, (uint64_t)row->last.id, INT64_MAX);
    code_process_row(c, &(struct listed_row){.process = *row});
    return true;
}

static bool serve_processes(struct serving *serving, struct err *err) {
    struct process_order order = {0};
    code_order(&serving->arguments, &order);
    return coder_end(&serving->arguments, err) &&
           store_list_processes(serving->reader, serving->selection, order, write_process, &serving->answer, err);
}

const struct peer_call call_processes = {"processes", serve_processes};

bool fleet_list_processes(struct fleet *fleet, const struct selection *selection, const struct process_order *order,
                          process_row_fn *visit, void *context, struct err *err) {
    SCOPED(member_answers_deinit) struct member_answers answers = {0};
    SCOPED(buf_deinit) struct buf arguments = {0};
    struct ranked_visitor visitor = {.process = visit, .context = context};
    struct row_merge merge = {code_process_row, true, compare_sort_keys, visit_row, &visitor, order->limit};
    struct process_order sent = *order;
    struct coder c = coder_writing(&arguments);
    code_order(&c, &sent);
    return fleet_ask(fleet, &call_processes, selection, &arguments, &answers, err) &&
           rows_merge(fleet, &answers, &merge, err);
}
