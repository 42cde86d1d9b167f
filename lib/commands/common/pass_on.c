#include "lib/commands/common/pass_on.h"

bool query_pass_on(const char *name, const struct query *query, struct fleet_member *member, json_t **answer,
                   struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    for (size_t i = 0; i < query->params->items.len; i++) {
        const struct param *param = &query->params->items.at[i];
        if (strcmp(param->name, "local") != 0 && !params_add(&params, param->name, param->value, err))
            return false;
    }
    if (!params_add(&params, "local", "", err))
        return false;
    if (member->url)
        return fleet_pass_on(query->fleet, member, name, &params, query->body, answer, err);
    member->was_asked = true;
    struct query own = *query;
    own.params = &params;
    own.fleet = NULL;
    return query_run(name, &own, answer, err);
}

bool query_find_members(const struct query *query, struct member_answers *out, struct err *err) {
    struct selection selection = SELECTION_INIT;
    selection.service = params_get(query->params, "service");
    if (fleet_spans(query->fleet, &selection))
        return fleet_find(query->fleet, &selection, out, err);
    out->at[out->count++].member = query->fleet->members.at;
    return true;
}

bool query_fetch_snapshot(const struct query *query, json_t **manifest, struct err *err) {
    SCOPED(member_answers_deinit) struct member_answers holders = {0};
    if (!query_find_members(query, &holders, err))
        return false;
    FOR_EACH_ANSWER (holder, &holders) {
        if (query_pass_on("snapshot", query, holder->member, manifest, err))
            return true;
        if (err->cause != ERR_NOT_FOUND)
            break;
    }
    return false;
}
