/* The manifests of the snapshots that are kept. */
#include "lib/commands/common/query.h"
#include "lib/export/snapshot_history.h"

static const struct param_spec snapshots_params[] = {
    {.name = "service", .value = "NAME", .help = "only this service"},
    {0},
};

/* What cannot be read of one service must not hide the others. */
static bool pass_over(json_t *answer, struct err *err) {
    return err->cause != ERR_NOMEM && json_warn(answer, err, "%s", err->msg);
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

static bool run_snapshots(const struct query *query, json_t *answer, struct err *err) {
    const char *service = params_get(query->params, "service");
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
    .name = "snapshots", .right = RIGHT_READ, .params = {snapshots_params}, .run = run_snapshots};
