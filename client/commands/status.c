#include "client/command.h"
#include "client/table.h"
#include "lib/base/times.h"

static struct short_text many(const json_t *object, const char *key, const char *noun) {
    return text_of_many(json_u64_at(object, key), noun);
}

static struct short_text count(const json_t *object, const char *key) {
    return text_of_count(json_u64_at(object, key));
}

static struct short_text bytes(const json_t *object, const char *key) {
    return text_of_bytes(json_number_at(object, key));
}

static void add_contents(struct table *table, const json_t *answer) {
    const json_t *store = json_object_get(answer, "store"), *symbols = json_object_get(answer, "symbols");
    table_text(table, "Store");
    table_printf(table, "%s of %s, %s, %s in %s", many(store, "profiles", "profile").s,
                 many(store, "services", "service").s, many(store, "stacks", "stack").s, bytes(store, "disk_bytes").s,
                 json_text_at(answer, "state_dir"));
    uint64_t most = json_u64_at(answer, "max_series");
    if (most) {
        bool is_full = json_u64_at(store, "active_series") >= most;
        table_text(table, "Series");
        table_printf(table, "%s active, of at most %s%s", count(store, "active_series").s, text_of_count(most).s,
                     is_full ? "; new ones are refused (max-series)" : "");
        if (is_full)
            table_style(table, STYLE_WARN);
    }
    table_text(table, "Symbols");
    table_printf(table, "%s, %s", many(symbols, "build_ids", "build id").s, bytes(symbols, "disk_bytes").s);
}

static void add_activity(struct table *table, const json_t *answer) {
    const json_t *counters = json_object_get(answer, "counters"), *snapshots = json_object_get(answer, "snapshots");
    const char *next = json_text_at(snapshots, "next");
    table_text(table, "Snapshots");
    table_printf(table, "%s written to %s, %s failed%s%s", count(snapshots, "written").s,
                 json_text_at(answer, "snapshot_dir"), count(snapshots, "failures").s, *next ? ", next at " : "", next);
    size_t i;
    const json_t *held;
    json_array_foreach (json_object_get(snapshots, "held_back"), i, held) {
        table_text(table, "");
        table_printf(table, "%s's %s snapshot is held back: %s", json_text_at(held, "service"),
                     json_text_at(held, "format"), json_text_at(held, "message"));
        table_style(table, STYLE_WARN);
    }
    table_text(table, "Received");
    table_printf(table, "%s stored (%s), %s repeated, %s refused", many(counters, "dumps_stored", "dump").s,
                 bytes(counters, "dump_bytes").s, count(counters, "dumps_repeated").s,
                 count(counters, "dumps_refused").s);
    table_text(table, "Now");
    table_printf(table, "%s, %s in flight, %s resident", many(counters, "connections", "connection").s,
                 bytes(counters, "in_flight_bytes").s, bytes(counters, "resident_bytes").s);
}

static void add_problem(struct table *table, const json_t *part) {
    if (!*json_text_at(part, "problem"))
        return;
    table_text(table, "");
    table_text(table, json_text_at(part, "problem"));
    table_style(table, STYLE_BAD);
}

static void add_forwarding(struct table *table, const json_t *forward) {
    const char *since = json_text_at(forward, "backlog_since");
    table_text(table, "Forwarded");
    table_printf(table, "%s (%s) and %s to %s, %s refused", many(forward, "sent", "profile").s,
                 bytes(forward, "sent_bytes").s, many(forward, "symbol_files_sent", "symbol file").s,
                 json_text_at(forward, "url"),
                 text_of_count(json_u64_at(forward, "refused") + json_u64_at(forward, "symbol_files_refused")).s);
    if (*json_text_at(forward, "last_refusal")) {
        table_text(table, "");
        table_printf(table, "the last refusal: %s", json_text_at(forward, "last_refusal"));
        table_style(table, STYLE_WARN);
    }
    if (json_u64_at(forward, "refused_kept")) {
        table_text(table, "");
        table_printf(table, "%s (%s) kept after a refusal, until `memprofctl resend`",
                     many(forward, "refused_kept", "profile").s, bytes(forward, "refused_kept_bytes").s);
        table_style(table, STYLE_WARN);
    }
    table_text(table, "Backlog");
    table_printf(table, "%s (%s)%s%s%s; %s kept for resending (%s)", many(forward, "backlog", "profile").s,
                 bytes(forward, "backlog_bytes").s, *since ? " since " : "", *since ? text_of_answer_time(since).s : "",
                 json_is_true(json_object_get(forward, "symbols_wait")) ? ", and symbols" : "",
                 count(forward, "kept").s, bytes(forward, "kept_bytes").s);
    add_problem(table, forward);
}

static void add_consuming(struct table *table, const json_t *consume) {
    const char *state = json_text_at(consume, "state"), *missing = json_text_at(consume, "missing_before");
    double age_ms = json_number_at(consume, "stream_age_ms");
    table_text(table, "Shard");
    table_printf(table, "%s, %s: %s waiting, %s set aside", json_text_at(consume, "shard"),
                 strcmp(state, "cut_off") == 0 ? "cut off" : state, many(consume, "backlog", "record").s,
                 count(consume, "set_aside").s);
    table_style(table, strcmp(state, "current") == 0 ? STYLE_PLAIN : STYLE_WARN);
    add_problem(table, consume);
    if (json_u64_at(consume, "stream_replicas")) {
        table_text(table, "Stream");
        table_printf(table, "%s, kept for %s, at %s", many(consume, "stream_replicas", "replica").s,
                     age_ms > 0 ? text_of_duration(age_ms).s : "ever", json_text_at(consume, "url"));
    }
    if (*missing) {
        table_text(table, "Missing");
        table_printf(table, "the stream did not reach back far enough: profiles sent before %s may be missing",
                     text_of_answer_time(missing).s);
        table_style(table, STYLE_BAD);
    }
}

static bool show_status(const struct invocation *invocation, const json_t *answer, struct err *err) {
    (void)invocation;
    static const struct column columns[] = {{"", COLUMN_TEXT}, {"", COLUMN_TEXT}, {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    bool healthy = json_is_true(json_object_get(answer, "healthy"));
    table_text(&table, "Daemon");
    table_printf(&table, "memprofd %s, started at %s", json_text_at(answer, "version"),
                 json_text_at(answer, "started"));
    table_text(&table, "Health");
    table_text(&table, healthy ? "good" : json_text_at(answer, "problem"));
    table_style(&table, healthy ? STYLE_GOOD : STYLE_BAD);
    if (*json_text_at(answer, "url")) {
        table_text(&table, "Web page");
        table_text(&table, json_text_at(answer, "url"));
    }
    add_contents(&table, answer);
    add_activity(&table, answer);
    if (json_object_get(answer, "consume"))
        add_consuming(&table, json_object_get(answer, "consume"));
    if (json_object_get(answer, "forward"))
        add_forwarding(&table, json_object_get(answer, "forward"));
    return table_print(&table, err);
}

static bool run_status(const struct command *command, const struct invocation *invocation, struct err *err) {
    json_auto_t *answer = NULL;
    if (!command_ask(command, invocation, NULL, NULL, &answer, err) || !command_print(command, invocation, answer, err))
        return false;
    return !params_switch(&invocation->options, "check") || json_is_true(json_object_get(answer, "healthy")) ||
           err_set(err, ERR_UNAVAILABLE, "the daemon is not healthy: %s", json_text_at(answer, "problem"));
}

static const struct param_spec status_options[] = {
    {.name = "check", .help = "exit with 1 unless the daemon is healthy"},
    {0},
};

const struct command command_status = {
    .name = "status",
    .group = GROUP_OPERATE,
    .summary = "show the daemon's health, what it holds and what it is doing",
    .details = "Snapshots and received dumps are counted since the daemon started.",
    .example = "memprofctl status --check",
    .query = "status",
    .options = {status_options},
    .run = run_status,
    .show = show_status,
};
