#include "daemon/snapshots/maker.h"

#include "lib/commands/common/query.h"

#include <inttypes.h>
#include <sha2.h>
#include <sys/param.h>
#include <unistd.h>

/* An export that is not published yet. */
struct candidate {
    const struct snapshot_order *order;
    struct history history;
    struct file_draft draft;
    struct file_content content;
    json_t *report;
};

static void candidate_deinit(struct candidate *candidate) {
    history_deinit(&candidate->history);
    file_content_deinit(&candidate->content);
    file_draft_deinit(&candidate->draft);
    json_decref(candidate->report);
}

bool snapshot_params_add(const struct settings *settings, int64_t now_ms, struct params *out, struct err *err) {
    const char *where;
    for (size_t at = 0; (where = params_next(&settings->values, "snapshot-where", &at));)
        if (!params_add(out, "where", where, err))
            return false;
    struct short_text since;
    if (now_ms == TIME_NONE)
        snprintf(since.s, sizeof since.s, "%" PRId64 "ms", settings->snapshot_window_ms);
    else
        since = text_of_time(MAX(0, now_ms - settings->snapshot_window_ms));
    return (!settings->snapshot_window_ms || params_add(out, "since", since.s, err)) &&
           params_add(out, "memprof-version", settings->snapshot_memprof_version, err) &&
           params_add(out, "cold-lifetime", settings->snapshot_cold_lifetime, err) &&
           params_add(out, "cold-density", settings->snapshot_cold_density, err);
}

static bool export_draft(struct candidate *candidate, struct err *err) {
    const struct snapshot_order *order = candidate->order;
    const struct settings *settings = order->task->settings;
    struct history *history = &candidate->history;
    SCOPED(params_deinit) struct params params = {0};
    char path[PATH_MAX];
    if (!snapshot_params_add(settings, order->now_ms, &params, err) ||
        !params_add(&params, "service", order->service, err) ||
        !params_add(&params, "format", order->format->name, err) ||
        !file_make_folders(history->folder, SNAPSHOT_FOLDER_MODE, err) ||
        !history_path(history, history_newest(history) + 1, path, err))
        return false;
    folder_remove_drafts(history->folder);
    if (!file_draft_init(&candidate->draft, path, err))
        return false;
    SCOPED(reservation_release) struct reservation reservation = {.pool = &order->task->daemon->query_memory,
                                                                  .cancelled = &order->task->cancelled};
    struct query query = {.params = &params,
                          .rights = RIGHT_READ,
                          .store = order->task->daemon->store,
                          .symbols = order->task->daemon->symbols,
                          .now_ms = order->now_ms,
                          .cancelled = &order->task->cancelled,
                          .reservation = &reservation,
                          .body = candidate->draft.stream};
    /* With nothing to export, there is no report. */
    if (!query_run("export", &query, &candidate->report, err))
        return err->cause == ERR_NOT_FOUND;
    return file_flush(candidate->draft.stream, path, err) &&
           file_load(candidate->draft.temporary, &candidate->content, err);
}

static bool file_holds(const char *path, struct bytes bytes) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    struct err unreadable;
    return file_load(path, &content, &unreadable) && content.bytes.len == bytes.len &&
           memcmp(content.bytes.data, bytes.data, bytes.len) == 0;
}

static bool add_build_ids(json_t *manifest, const json_t *report, struct err *err) {
    json_t *ids = json_object_get(manifest, "build_ids"), *module;
    size_t i;
    json_array_foreach (json_object_get(report, "modules"), i, module) {
        const char *id = json_text_at(module, "build_id");
        if (*id && !json_push(ids, json_string(id), err))
            return false;
    }
    return true;
}

/* NULL if there is none, or it cannot be read. */
static json_t *newest_manifest(const struct history *history) {
    json_t *manifest = NULL;
    struct err unreadable;
    return history_manifest(history, history_newest(history), &manifest, &unreadable) ? manifest : NULL;
}

/* Less than half of the cold bytes is a collapse. */
static bool compare_cold_bytes(const struct history *history, json_t *manifest, struct err *err) {
    json_auto_t *previous = newest_manifest(history);
    json_t *before = json_object_get(previous, "cold_bytes"), *now = json_object_get(manifest, "cold_bytes");
    bool collapsed = 2 * json_number_value(now) < json_number_value(before);
    return !now || (json_put(manifest, "previous_cold_bytes", before ? json_incref(before) : json_null(), err) &&
                    json_put(manifest, "collapsed", json_boolean(collapsed), err) &&
                    (!collapsed ||
                     json_warn(manifest, err, "its cold bytes have collapsed from %s to %s",
                               text_of_bytes(json_number_value(before)).s, text_of_bytes(json_number_value(now)).s)));
}

static bool write_manifest(const struct candidate *candidate, uint64_t number, struct err *err) {
    static const char *const copied[] = {
        "first_time",           "last_time",  "profiles",   "stacks",  "bytes_total", "bytes_left_out",
        "bytes_other_versions", "lead_build", "cold_bytes", "warnings"};
    const struct snapshot_order *order = candidate->order;
    struct bytes content = candidate->content.bytes;
    char checksum[SHA256_DIGEST_STRING_LENGTH], path[PATH_MAX];
    double total = json_number_at(candidate->report, "bytes_total");
    double share = total > 0 ? json_number_at(candidate->report, "bytes_left_out") / total : 0;
    json_auto_t *manifest = json_pack(
        "{s:s, s:s, s:s, s:o, s:o, s:s, s:f, s:[]}", "service", order->service, "format", order->format->name, "name",
        path_base(candidate->draft.path), "created", json_of_time(order->now_ms), "size", json_of_u64(content.len),
        "sha256", SHA256Data(content.data, content.len, checksum), "share_left_out", share, "build_ids");
    if (!manifest)
        return err_nomem(err);
    for (size_t i = 0; i < COUNT_OF(copied); i++) {
        json_t *value = json_object_get(candidate->report, copied[i]);
        if (value && !json_put(manifest, copied[i], json_incref(value), err))
            return false;
    }
    SCOPED(file_draft_deinit) struct file_draft draft = {0};
    if (!add_build_ids(manifest, candidate->report, err) || !compare_cold_bytes(&candidate->history, manifest, err) ||
        !history_manifest_path(&candidate->history, number, path, err) || !file_draft_init(&draft, path, err))
        return false;
    if (json_dumpf(manifest, draft.stream, JSON_INDENT(2)) != 0 || fputc('\n', draft.stream) == EOF)
        return err_errno(err, "cannot write %s", path);
    return file_draft_commit(&draft, err);
}

static bool add_to_history(struct candidate *candidate, struct err *err) {
    struct history *history = &candidate->history;
    uint64_t number = history_newest(history) + 1;
    return file_draft_commit(&candidate->draft, err) && write_manifest(candidate, number, err) &&
           (vec_push(&history->numbers, number) || err_nomem(err));
}

static bool link_latest(const struct candidate *candidate, struct err *err) {
    const struct history *history = &candidate->history;
    char newest[PATH_MAX], draft[PATH_MAX];
    if (!history_path(history, history_newest(history), newest, err) ||
        !path_format(draft, err, "%s/" FILE_DRAFT_PREFIX "latest", history->folder))
        return false;
    if (link(newest, draft) != 0 || rename(draft, history->latest) != 0)
        return err_errno(err, "cannot write %s", history->latest);
    return file_sync_folder(candidate->order->task->settings->snapshot_dir, err);
}

static bool drop_old(const struct history *history, uint64_t keep, struct err *err) {
    for (size_t i = 0; i + keep < history->numbers.len; i++) {
        char snapshot[PATH_MAX], manifest[PATH_MAX];
        if (!history_path(history, history->numbers.at[i], snapshot, err) ||
            !history_manifest_path(history, history->numbers.at[i], manifest, err))
            return false;
        /* In this order, what a crash leaves is found again. */
        unlink(snapshot);
        unlink(manifest);
    }
    return true;
}

static bool lacks_symbols(const json_t *report) {
    json_t *module;
    size_t i;
    json_array_foreach (json_object_get(report, "modules"), i, module) {
        if (*json_text_at(module, "build_id") && strcmp(json_text_at(module, "symbols"), "dwarf") != 0)
            return true;
    }
    return false;
}

static enum snapshot_flaw flaw_of(const json_t *report) {
    if (json_is_true(json_object_get(report, "has_own_code")))
        return FLAW_NONE;
    return json_number_at(report, "bytes_total") > 0 ? FLAW_NO_OWN_CODE : FLAW_EMPTY;
}

static bool publish(struct candidate *candidate, const char *hook_mark, bool *published, struct err *err) {
    const struct settings *settings = candidate->order->task->settings;
    struct history *history = &candidate->history;
    char newest[PATH_MAX];
    /* The two are checked apart, as a crash can come between them and a user can remove either. */
    if (!history_path(history, history_newest(history), newest, err) ||
        (!file_holds(newest, candidate->content.bytes) && !add_to_history(candidate, err)))
        return false;
    if (!file_holds(history->latest, candidate->content.bytes)) {
        if ((settings->snapshot_hook && !file_replace(hook_mark, (struct bytes){(const uint8_t *)"", 0}, err)) ||
            !link_latest(candidate, err))
            return false;
        *published = true;
    }
    return drop_old(history, settings->snapshot_keep, err);
}

bool snapshot_make(const struct snapshot_order *order, struct snapshot_outcome *out, struct err *err) {
    const struct settings *settings = order->task->settings;
    SCOPED(candidate_deinit) struct candidate candidate = {.order = order};
    struct history *history = &candidate.history;
    if (!history_read(settings->snapshot_dir, order->service, order->format, history, err) ||
        !history_hook_path(history, out->hook_mark, err) || !export_draft(&candidate, err))
        return false;
    out->lacks_symbols = lacks_symbols(candidate.report);
    out->flaw = flaw_of(candidate.report);
    memcpy(out->path, history->latest, sizeof out->path);
    if (!out->flaw && !publish(&candidate, out->hook_mark, &out->published, err))
        return false;
    json_auto_t *manifest = newest_manifest(history);
    out->collapsed = json_is_true(json_object_get(manifest, "collapsed"));
    if (!settings->snapshot_hook || access(out->hook_mark, F_OK) != 0 || access(out->path, F_OK) != 0)
        out->hook_mark[0] = '\0';
    return true;
}
