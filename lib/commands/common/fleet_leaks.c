#include "lib/commands/common/fleet_leaks.h"

static void code_process(struct coder *c, struct leaking_process *process) {
    code_text(c, &process->service);
    code_text(c, &process->name);
    CODE(c, process->state, STATE_UNKNOWN);
    CODE(c, process->first_ms, TIME_MAX_MS);
    CODE(c, process->last_ms, TIME_MAX_MS);
    coder_require(c, CODE(c, process->trend_count, LEAK_TREND_POINTS) > 0);
    CODE(c, process->limit_bytes, UINT64_MAX);
    code_real(c, &process->resident_share_of_mapped);
}

/* Each leak brings a site of its own, of which the catalog is sent before it. */
static void code_leak(struct coder *c, struct leak *leak, struct leak_site *site) {
    CODE(c, site->number, UINT32_MAX);
    CODE(c, site->field, FIELD_COUNT - 1);
    CODE(c, leak->process, UINT32_MAX);
    CODE(c, leak->since_ms, TIME_MAX_MS);
    code_real(c, &leak->growth.bytes);
    code_real(c, &leak->growth.bytes_per_hour);
    code_real(c, &leak->growth.steadiness);
    code_real(c, &leak->growth.margin);
    coder_require(c, leak->growth.bytes >= 0);
    for (size_t i = 0; i < LEAK_TREND_POINTS; i++)
        CODE(c, leak->trend[i], UINT64_MAX);
}

static bool serve_leaks(struct serving *serving, struct err *err) {
    SCOPED(string_set_deinit) struct string_set only = {0};
    SCOPED(leak_search_deinit) struct leak_search search = {.cancelled = serving->host->cancelled};
    struct coder *c = &serving->arguments;
    CODE(c, search.only_running, true);
    search.only = code_number(c, 0, true) ? &only : NULL;
    for (const char *name = NULL; coder_has_more(c);) {
        code_text(c, &name);
        if (!string_set_keep(&only, &name, err))
            return false;
    }
    if (!coder_end(c, err) || !leak_search_run(&search, serving->reader, serving->selection, err))
        return false;
    c = &serving->answer;
    CODE(c, search.examined, UINT32_MAX);
    code_count(c, search.processes.len);
    for (size_t i = 0; i < search.processes.len; i++)
        code_process(c, &search.processes.at[i]);
    for (size_t i = 0; i < search.leaks.len; i++) {
        struct leak_site *site = &search.sites.at[search.leaks.at[i].site];
        CODE(c, site->catalog, INT64_MAX);
        code_leak(c, &search.leaks.at[i], site);
    }
    return true;
}

const struct peer_call call_leaks = {"leaks", serve_leaks};

/* Leaks of one site share it, so that its stack is fetched once. */
static bool add_leak(struct leak_search *search, struct string_set *sites, struct leak leak, struct leak_site site,
                     struct err *err) {
    const int64_t key[] = {site.catalog, site.number, site.field};
    return string_set_add(sites, key, sizeof key, &leak.site, err) &&
           (((leak.site < search->sites.len || vec_push(&search->sites, site)) && vec_push(&search->leaks, leak)) ||
            err_nomem(err));
}

static bool add_answer(struct leak_search *search, struct string_set *sites, struct fleet *fleet,
                       struct member_answer *answer, struct err *err) {
    struct coder *c = &answer->c;
    size_t first = search->processes.len;
    search->examined += code_number(c, 0, UINT32_MAX);
    for (size_t left = code_count(c, 0); left > 0 && !c->failed; left--) {
        struct leaking_process process = {0};
        code_process(c, &process);
        if (!string_set_keep(&search->strings, &process.service, err) ||
            !string_set_keep(&search->strings, &process.name, err) ||
            !(vec_push(&search->processes, process) || err_nomem(err)))
            return false;
    }
    while (coder_has_more(c)) {
        struct leak_site site = {.catalog = fleet_read_id(fleet, answer)};
        struct leak leak = {0};
        code_leak(c, &leak, &site);
        coder_require(c, leak.process < search->processes.len - first);
        leak.process += (uint32_t)first;
        if (!add_leak(search, sites, leak, site, err))
            return false;
    }
    return fleet_accept(fleet, answer, err);
}

bool leak_search_run_anywhere(struct leak_search *search, struct fleet *fleet, struct store_reader *reader,
                              const struct selection *selection, struct err *err) {
    if (!fleet || !fleet_spans(fleet, selection))
        return leak_search_run(search, reader, selection, err);
    SCOPED(member_answers_deinit) struct member_answers answers = {0};
    SCOPED(string_set_deinit) struct string_set sites = {0};
    SCOPED(buf_deinit) struct buf arguments = {0};
    struct coder c = coder_writing(&arguments);
    CODE(&c, search->only_running, true);
    code_number(&c, search->only != NULL, true);
    for (size_t i = 0; search->only && i < search->only->items.len; i++)
        code_text(&c, &(const char *){search->only->items.at[i].text});
    if (!fleet_ask(fleet, &call_leaks, selection, &arguments, &answers, err))
        return false;
    FOR_EACH_ANSWER (answer, &answers)
        if (!add_answer(search, &sites, fleet, answer, err))
            return false;
    return true;
}
