#include "client/command.h"
#include "client/download.h"
#include "client/table.h"
#include "lib/base/text.h"

static bool show_list(const struct invocation *invocation, const json_t *answer, struct err *err) {
    (void)invocation;
    static const struct column columns[] = {
        {"SERVICE", COLUMN_TEXT},    {"NAME", COLUMN_TEXT},     {"CREATED", COLUMN_TEXT},
        {"PROFILES", COLUMN_NUMBER}, {"STACKS", COLUMN_NUMBER}, {"SIZE", COLUMN_NUMBER},
        {"LEFT OUT", COLUMN_NUMBER}, {"", COLUMN_NOTE},         {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    const json_t *snapshots = json_object_get(answer, "snapshots"), *snapshot;
    const json_t *held_back = json_object_get(answer, "held_back");
    if (json_array_size(snapshots) + json_array_size(held_back) == 0)
        return table_line(STYLE_PLAIN, err, "No snapshots yet; `memprofctl status` says when the next are made.");
    size_t i;
    json_array_foreach (snapshots, i, snapshot) {
        table_text(&table, json_text_at(snapshot, "service"));
        table_text(&table, json_text_at(snapshot, "name"));
        table_time(&table, json_text_at(snapshot, "created"));
        table_count(&table, json_u64_at(snapshot, "profiles"));
        table_count(&table, json_u64_at(snapshot, "stacks"));
        table_bytes(&table, json_number_at(snapshot, "size"));
        table_percent(&table, json_number_at(snapshot, "share_left_out"), 1);
        if (json_is_true(json_object_get(snapshot, "unpublished")))
            table_text(&table, "not published");
        else if (json_is_true(json_object_get(snapshot, "collapsed")))
            table_printf(&table, "%scold bytes collapsed",
                         json_is_true(json_object_get(snapshot, "latest")) ? "latest; " : "");
        else
            table_text(&table, json_is_true(json_object_get(snapshot, "latest")) ? "latest" : "");
    }
    if (json_array_size(snapshots) && !table_print(&table, err))
        return false;
    json_array_foreach (held_back, i, snapshot) {
        if (!table_line(STYLE_WARN, err, "The next %s snapshot of %s is held back: %s.",
                        json_text_at(snapshot, "format"), json_text_at(snapshot, "service"),
                        json_text_at(snapshot, "message")))
            return false;
    }
    return true;
}

static bool show_download(const struct invocation *invocation, const json_t *answer, struct err *err) {
    return table_line(STYLE_PLAIN, err, "Wrote %s: snapshot %s of %s.", params_get(&invocation->options, "output"),
                      json_text_at(answer, "name"), json_text_at(answer, "created"));
}

static bool run_snapshots(const struct command *command, const struct invocation *invocation, struct err *err) {
    const struct params *options = &invocation->options;
    if (params_get(options, "output") || params_get(options, "name") || params_get(options, "format"))
        return download_run(command, invocation, err);
    const struct command list = {.query = "snapshots", .show = show_list};
    json_auto_t *answer = NULL;
    return command_ask(&list, invocation, NULL, NULL, &answer, err) && command_print(&list, invocation, answer, err);
}

const struct command command_snapshots = {
    .name = "snapshots",
    .group = GROUP_OPERATE,
    .summary = "list the scheduled snapshots, or download one",
    .details = "With --json the list has each snapshot's whole manifest. With -o it downloads one.",
    .example = "memprofctl snapshots --service shop -o shop.memprof",
    .query = "snapshot",
    .options = {output_params},
    .run = run_snapshots,
    .show = show_download,
};
