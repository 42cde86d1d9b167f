#include "lib/fleet/listings.h"

#include "lib/fleet/rows.h"
#include "lib/fleet/sums.h"

/* These rows all start with their service. */
static int compare_services(const struct listed_row *a, const struct listed_row *b) {
    return strcmp(a->service.service, b->service.service);
}

static bool write_service(void *c, const struct service_row *row, struct err *err) {
    (void)err;
    code_service_row(c, &(struct listed_row){.service = *row});
    return true;
}

static bool serve_services(struct serving *serving, struct err *err) {
    return coder_end(&serving->arguments, err) &&
           store_list_services(serving->reader, serving->selection, write_service, &serving->answer, err);
}

const struct peer_call call_services = {"services", serve_services};

struct service_merge {
    struct fleet *fleet;
    const struct selection *selection;
    VEC(struct service_row) rows;
};

static void service_merge_deinit(struct service_merge *merge) {
    vec_deinit(&merge->rows);
}

/* Daemons that are no shards can hold the same service. */
static bool add_service(void *context, const struct listed_row *row, struct err *err) {
    struct service_merge *merge = context;
    struct service_row *last = merge->rows.len ? &merge->rows.at[merge->rows.len - 1] : NULL;
    if (!merge->rows.len || strcmp(last->service, row->service.service) != 0)
        return vec_push(&merge->rows, row->service) || err_nomem(err);
    struct selection own = *merge->selection;
    own.service = last->service;
    last->revision += row->service.revision;
    last->vanished += row->service.vanished;
    last->out_of_memory += row->service.out_of_memory;
    return fleet_cover(merge->fleet, &own, &last->coverage, NULL, err);
}

bool fleet_list_services(struct fleet *fleet, const struct selection *selection, service_row_fn *visit, void *context,
                         struct err *err) {
    SCOPED(member_answers_deinit) struct member_answers answers = {0};
    SCOPED(service_merge_deinit) struct service_merge services = {.fleet = fleet, .selection = selection};
    struct row_merge merge = {code_service_row, .compare = compare_services, .visit = add_service,
                              .context = &services};
    if (!fleet_ask(fleet, &call_services, selection, NULL, &answers, err) || !rows_merge(fleet, &answers, &merge, err))
        return false;
    for (size_t i = 0; i < services.rows.len; i++)
        if (!visit(context, &services.rows.at[i], err))
            return false;
    return true;
}

struct row_visitor {
    series_row_fn *series;
    module_row_fn *module;
    void *context;
};

static bool visit_row(void *context, const struct listed_row *row, struct err *err) {
    const struct row_visitor *visitor = context;
    return visitor->series ? visitor->series(visitor->context, &row->series, err)
                           : visitor->module(visitor->context, &row->module, err);
}

static bool write_series(void *c, const struct series_row *row, struct err *err) {
    (void)err;
    code_series_row(c, &(struct listed_row){.series = *row});
    return true;
}

static bool serve_series(struct serving *serving, struct err *err) {
    return coder_end(&serving->arguments, err) &&
           store_list_series(serving->reader, serving->selection, write_series, &serving->answer, err);
}

const struct peer_call call_series = {"series", serve_series};

bool fleet_list_series(struct fleet *fleet, const struct selection *selection, series_row_fn *visit, void *context,
                       struct err *err) {
    SCOPED(member_answers_deinit) struct member_answers answers = {0};
    struct row_visitor visitor = {.series = visit, .context = context};
    struct row_merge merge = {code_series_row, .compare = compare_services, .visit = visit_row, .context = &visitor};
    return fleet_ask(fleet, &call_series, selection, NULL, &answers, err) && rows_merge(fleet, &answers, &merge, err);
}

static bool write_module(void *context, const struct module_row *row, struct err *err) {
    struct serving *serving = context;
    const struct service_filter *filter = serving->selection->services;
    (void)err;
    if (filter->admits(filter, row->service))
        code_module_row(&serving->answer, &(struct listed_row){.module = *row});
    return true;
}

static bool serve_modules(struct serving *serving, struct err *err) {
    return coder_end(&serving->arguments, err) && store_list_modules(serving->reader, write_module, serving, err);
}

const struct peer_call call_modules = {"modules", serve_modules};

/* It only tells who else uses a binary, so an answer about one service is whole without a missing shard's. */
bool fleet_list_modules(struct fleet *fleet, module_row_fn *visit, void *context, struct err *err) {
    SCOPED(member_answers_deinit) struct member_answers answers = {0};
    struct row_visitor visitor = {.module = visit, .context = context};
    struct row_merge merge = {code_module_row, .compare = compare_services, .visit = visit_row, .context = &visitor};
    bool lacked = fleet->lacks;
    if (!fleet_ask(fleet, &call_modules, &(struct selection)SELECTION_INIT, NULL, &answers, err))
        return false;
    fleet->lacks = lacked;
    return rows_merge(fleet, &answers, &merge, err);
}

struct build_row {
    struct build_id id;
    int64_t first_ms;
    bool is_program;
};

static void code_build(struct coder *c, struct build_row *row) {
    code_build_id(c, &row->id);
    CODE(c, row->first_ms, TIME_MAX_MS);
    CODE(c, row->is_program, true);
}

static bool write_build(void *c, const struct build_id *id, int64_t first_ms, bool is_program, struct err *err) {
    (void)err;
    code_build(c, &(struct build_row){*id, first_ms, is_program});
    return true;
}

static bool serve_builds(struct serving *serving, struct err *err) {
    return coder_end(&serving->arguments, err) &&
           store_list_builds(serving->reader, serving->selection, write_build, &serving->answer, err);
}

const struct peer_call call_builds = {"builds", serve_builds};

bool fleet_list_builds(struct fleet *fleet, const struct selection *selection, build_fn *visit, void *context,
                       struct err *err) {
    SCOPED(member_answers_deinit) struct member_answers answers = {0};
    if (!fleet_ask(fleet, &call_builds, selection, NULL, &answers, err))
        return false;
    FOR_EACH_ANSWER (answer, &answers) {
        for (struct build_row row = {0}; coder_has_more(&answer->c);) {
            code_build(&answer->c, &row);
            if (!answer->c.failed && !visit(context, &row.id, row.first_ms, row.is_program, err))
                return false;
        }
        if (!fleet_accept(fleet, answer, err))
            return false;
    }
    return true;
}

static void code_senders(struct coder *c, struct sender_counts *counts) {
    CODE(c, counts->repeating, UINT32_MAX);
    CODE(c, counts->dropping, UINT32_MAX);
    CODE(c, counts->dropped, UINT64_MAX);
}

static bool serve_senders(struct serving *serving, struct err *err) {
    struct sender_counts counts;
    if (!coder_end(&serving->arguments, err) || !store_count_senders(serving->reader, serving->selection, &counts, err))
        return false;
    code_senders(&serving->answer, &counts);
    return true;
}

const struct peer_call call_senders = {"senders", serve_senders};

bool fleet_count_senders(struct fleet *fleet, const struct selection *selection, struct sender_counts *out,
                         struct err *err) {
    SCOPED(member_answers_deinit) struct member_answers answers = {0};
    *out = (struct sender_counts){0};
    if (!fleet_ask(fleet, &call_senders, selection, NULL, &answers, err))
        return false;
    FOR_EACH_ANSWER (answer, &answers) {
        struct sender_counts counts = {0};
        code_senders(&answer->c, &counts);
        if (!fleet_accept(fleet, answer, err))
            return false;
        out->repeating += counts.repeating;
        out->dropping += counts.dropping;
        out->dropped = add_saturating(out->dropped, counts.dropped);
    }
    return true;
}
