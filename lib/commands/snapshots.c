/* The manifests of the snapshots that are kept. */
#include "lib/commands/common/pass_on.h"
#include "lib/export/snapshot_history.h"

static const struct param_spec snapshots_params[] = {
    {.name = "service", .value = "NAME", .help = "only this service"},
    {0},
};

/* What cannot be read of one service must not hide the others. "unreadable" has these warnings alone, for a peer. */
static bool pass_over(json_t *answer, struct err *err) {
    return err->cause != ERR_NOMEM && json_warn(answer, err, "%s", err->msg) &&
           (json_object_get(answer, "unreadable") || json_put(answer, "unreadable", json_array(), err)) &&
           json_push(json_object_get(answer, "unreadable"), json_of_text(err->msg), err);
}

static bool add_history(const struct history *history, json_t *answer, struct err *err) {
    uint64_t published = history_published(history);
    for (size_t i = history->numbers.len; i-- > 0;) {
        uint64_t number = history->numbers.at[i];
        json_auto_t *manifest = NULL;
        if (history_manifest(history, number, &manifest, err)) {
            if (!json_put(manifest, "latest", json_boolean(number == published), err) ||
                !json_put(manifest, "unpublished", json_boolean(number > published), err) ||
                !json_push(json_object_get(answer, "snapshots"), json_incref(manifest), err))
                return false;
        } else if (err->cause != ERR_NOT_FOUND && !pass_over(answer, err)) {
            return false;
        }
    }
    return true;
}

static bool add_service(const struct query *query, const char *service, json_t *answer, struct err *err) {
    for (size_t format = 0; format < SNAPSHOT_FORMATS; format++) {
        SCOPED(history_deinit) struct history history = {0};
        if (!history_read(query->snapshot_dir, service, &snapshot_formats[format], &history, err) ||
            !add_history(&history, answer, err))
            return false;
    }
    return true;
}

static bool add_held_back(const struct query *query, const char *service, json_t *answer, struct err *err) {
    json_t *all = json_object_get(json_object_get(query->daemon_status, "snapshots"), "held_back"), *row;
    size_t i;
    if (!json_put(answer, "held_back", json_array(), err))
        return false;
    json_array_foreach (all, i, row) {
        if ((!service || strcmp(json_text_at(row, "service"), service) == 0) &&
            !json_push(json_object_get(answer, "held_back"), json_incref(row), err))
            return false;
    }
    return true;
}

/* Each name with the list of its values. */
static bool add_params(const struct params *params, json_t *answer, struct err *err) {
    json_t *all = json_object();
    if (!json_put(answer, "params", all, err))
        return false;
    for (size_t i = 0; params && i < params->items.len; i++) {
        const struct param *param = &params->items.at[i];
        if ((!json_object_get(all, param->name) && !json_put(all, param->name, json_array(), err)) ||
            !json_push(json_object_get(all, param->name), json_of_text(param->value), err))
            return false;
    }
    return true;
}

/* After the rows of its service and of those before it, so that each service keeps its own order. */
static bool insert_row(json_t *rows, json_t *row, struct err *err) {
    size_t at = json_array_size(rows);
    while (at > 0 && strcmp(json_text_at(json_array_get(rows, at - 1), "service"), json_text_at(row, "service")) > 0)
        at--;
    return json_array_insert(rows, at, row) == 0 || err_nomem(err);
}

static bool add_members_rows(const struct fleet_member *member, const json_t *theirs, json_t *answer, struct err *err) {
    static const char *const keys[] = {"snapshots", "held_back"};
    json_t *row;
    size_t i;
    for (size_t k = 0; k < COUNT_OF(keys); k++) {
        json_array_foreach (json_object_get(theirs, keys[k]), i, row) {
            if (share_has(member->share, json_text_at(row, "service")) &&
                !insert_row(json_object_get(answer, keys[k]), row, err))
                return false;
        }
    }
    json_array_foreach (json_object_get(theirs, "unreadable"), i, row) {
        if (json_is_string(row) && !json_warn(answer, err, "%s", json_string_value(row)))
            return false;
    }
    return true;
}

static bool gather(const struct query *query, json_t *answer, struct err *err) {
    SCOPED(member_answers_deinit) struct member_answers holders = {0};
    if (!json_put(answer, "snapshots", json_array(), err) || !json_put(answer, "held_back", json_array(), err) ||
        !query_find_members(query, &holders, err))
        return false;
    FOR_EACH_ANSWER (holder, &holders) {
        json_auto_t *theirs = NULL;
        if (!query_pass_on("snapshots", query, holder->member, &theirs, err) ||
            !add_members_rows(holder->member, theirs, answer, err))
            return false;
    }
    return true;
}

static bool run_snapshots(const struct query *query, json_t *answer, struct err *err) {
    const char *service = params_get(query->params, "service");
    if (query->fleet)
        return add_params(query->snapshot_params, answer, err) && gather(query, answer, err);
    if (!json_put(answer, "snapshots", json_array(), err) || !add_held_back(query, service, answer, err) ||
        !add_params(query->snapshot_params, answer, err))
        return false;
    if (service)
        return add_service(query, service, answer, err);
    SCOPED(folder_listing_deinit) struct folder_listing services = {0};
    char path[PATH_MAX];
    if (!path_format(path, err, "%s/" HISTORY_FOLDER, query->snapshot_dir) || !folder_list(path, &services, err))
        return false;
    for (size_t i = 0; i < services.names.len; i++) {
        struct service_text name = service_of_file_name(services.names.at[i]);
        if (service_check(name.s, err) && !add_service(query, name.s, answer, err) && !pass_over(answer, err))
            return false;
    }
    return true;
}

const struct query_command query_snapshots = {
    .name = "snapshots", .right = RIGHT_READ, .params = {snapshots_params, local_params}, .run = run_snapshots};
