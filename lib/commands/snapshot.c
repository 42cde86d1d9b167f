/* One snapshot's file, with its manifest as the answer. */
#include "lib/commands/common/pass_on.h"
#include "lib/export/snapshot_history.h"

static const struct param_spec snapshot_params[] = {
    {.name = "service", .value = "NAME", .help = "only this service; a download needs it"},
    {.name = "format",
     .value = "FORMAT",
     .choices = snapshot_format_names,
     .help = "download the latest in this format: memprof (the default) or pprof"},
    {.name = "name", .value = "NAME", .help = "download this one, as the list names it"},
    {0},
};

/* A name is only compared with those in the history, and never becomes a path. */
static bool find(const struct query *query, const char *service, struct history *history, uint64_t *number,
                 struct err *err) {
    const char *name = params_get(query->params, "name");
    size_t format = name && strstr(name, snapshot_formats[SNAPSHOT_PPROF].suffix) ? SNAPSHOT_PPROF : SNAPSHOT_MEMPROF;
    if (!params_choice(query->params, "format", snapshot_format_names, &format, err) ||
        !history_read(query->snapshot_dir, service, &snapshot_formats[format], history, err))
        return false;
    if (!name && (*number = history_published(history)))
        return true;
    for (size_t i = history->numbers.len; i-- > 0;) {
        char path[PATH_MAX];
        *number = history->numbers.at[i];
        if (!history_path(history, *number, path, err))
            return false;
        if (!name || strcmp(path_base(path), name) == 0)
            return true;
    }
    return err_set(err, ERR_NOT_FOUND, "%s has no %s snapshot %s", service, snapshot_format_names[format],
                   name ? name : "yet");
}

static bool fetch(const struct query *query, json_t *answer, struct err *err) {
    json_auto_t *manifest = NULL;
    if (!query_fetch_snapshot(query, &manifest, err))
        return false;
    json_object_del(manifest, "warnings");
    return json_object_update(answer, manifest) == 0 || err_nomem(err);
}

static bool run_snapshot(const struct query *query, json_t *answer, struct err *err) {
    const char *service = params_get(query->params, "service");
    if (!service)
        return err_set(err, ERR_USAGE, "--service is required");
    if (query->fleet)
        return fetch(query, answer, err);
    SCOPED(history_deinit) struct history history = {0};
    SCOPED(file_content_deinit) struct file_content content = {0};
    json_auto_t *manifest = NULL;
    uint64_t number;
    char path[PATH_MAX];
    if (!find(query, service, &history, &number, err) || !history_manifest(&history, number, &manifest, err) ||
        !history_path(&history, number, path, err) || !history_load(&history, number, manifest, &content, err))
        return false;
    fwrite(content.bytes.data, 1, content.bytes.len, query->body);
    if (json_object_update(answer, manifest) != 0)
        return err_nomem(err);
    /* One that is asked for by name is saved beside others. */
    json_t *file_name = params_get(query->params, "name")
                            ? json_sprintf("%s-%s", service_file_name(service).s, path_base(path))
                            : json_of_text(path_base(history.latest));
    return json_put(answer, "file_name", file_name, err) &&
           json_put(answer, "media_type", json_string(history.format->media_type), err);
}

const struct query_command query_snapshot = {.name = "snapshot",
                                             .right = RIGHT_READ,
                                             .gives_file = true,
                                             .params = {snapshot_params, local_params},
                                             .run = run_snapshot};
