#include "daemon/config/table.h"

#include "daemon/cluster/upstream_url.h"
#include "daemon/log.h"
#include "daemon/snapshots/hook.h"
#include "lib/cluster/shard.h"
#include "lib/memprof/hint.h"
#include "lib/memprof/indexed_version.h"
#include "lib/store/index/selection.h"

#include <assert.h>
#include <inttypes.h>

static bool check_where(const char *text, struct err *err) {
    SCOPED(selection_deinit) struct selection selection = SELECTION_INIT;
    return selection_add_where(&selection, text, err);
}

static bool check_threshold(const char *name, const char *text, struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    return params_add(&params, name, text, err) &&
           hint_thresholds_read(&(struct hint_thresholds)HINT_THRESHOLDS_INIT, &params, err);
}

static bool check_cold_lifetime(const char *text, struct err *err) {
    return check_threshold("cold-lifetime", text, err);
}

static bool check_cold_density(const char *text, struct err *err) {
    return check_threshold("cold-density", text, err);
}

static bool check_shard(const char *text, struct err *err) {
    return shard_parse(text, &(struct shard){0}, err);
}

static bool check_stream_name(const char *text, struct err *err) {
    size_t len = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    return (len > 0 && len <= STREAM_NAME_MAX_BYTES && !text[len]) ||
           err_set(err, ERR_USAGE, "\"%s\" is not 1 to %d letters, digits, - and _", text, STREAM_NAME_MAX_BYTES);
}

#define TEXT(member) .kind = SETTING_TEXT, .offset = offsetof(struct settings, member)
#define VALUE(type, member, default_text)                                                                              \
    .kind = SETTING_##type, .offset = offsetof(struct settings, member), .fallback = (default_text)
#define FLAG(flag_name, value_name, sentence)                                                                          \
    .flag.name = (flag_name), .flag.value = (value_name), .flag.help = (sentence)

const struct setting setting_table[] = {
    {.heading = "Places",
     FLAG("socket", "PATH", "the Unix socket (default: memprofd/memprofd.sock under XDG_RUNTIME_DIR)"),
     TEXT(socket),
     .needs_restart = true},
    {FLAG("state-dir", "DIR", "the store and the symbols (default: memprofd under XDG_STATE_HOME)"), TEXT(state_dir),
     .needs_restart = true},
    {FLAG("snapshot-dir", "DIR", "where snapshots go (default: snapshots in the state folder)"), TEXT(snapshot_dir),
     .needs_restart = true},

    {.heading = "The socket",
     FLAG("socket-mode", "OCTAL", "who may connect"),
     VALUE(MODE, socket_mode, "0660"),
     .needs_restart = true},
    {FLAG("allow-send", "WHO", "who may send profiles and symbols: users, @groups, or * for all who can connect"),
     VALUE(TEXT, allow_send, "*")},
    {FLAG("allow-read", "WHO", "who may query and export"), VALUE(TEXT, allow_read, "*")},
    {FLAG("allow-admin", "WHO", "who may delete, back up and verify, beside root and the daemon's own user"),
     TEXT(allow_admin)},
    {FLAG("bare-service", "NAME", "the service of dumps that come without an envelope (default: the sender's name)"),
     TEXT(bare_service), .check = service_check},

    {.heading = "HTTP",
     FLAG("listen", "HOST:PORT", "serve the API, the web page and metrics here"),
     TEXT(listen),
     .needs_restart = true},
    {FLAG("tls-cert", "FILE", "the certificate chain, in PEM, which turns TLS on"), TEXT(tls_cert),
     .needs_restart = true},
    {FLAG("tls-key", "FILE", "its private key, in PEM"), TEXT(tls_key), .needs_restart = true},
    {FLAG("token-file", "FILE", "bearer tokens and their rights; required beyond loopback"), TEXT(token_file)},
    {FLAG("request-timeout", "DURATION",
          "the longest that a request's headers, or each 64 KiB of its body, may take; 0 is no limit"),
     VALUE(DURATION, request_timeout_ms, "30s")},

    {.heading = "Snapshots",
     FLAG("snapshot-interval", "DURATION", "how soon after a change snapshots are made; 0 makes none"),
     VALUE(DURATION, snapshot_interval_ms, "10m")},
    {FLAG("snapshot-window", "DURATION", "use only profiles that are at most this old"),
     VALUE(AGE, snapshot_window_ms, NULL)},
    {FLAG("snapshot-where", "MATCH", "use only profiles whose labels match: K=V, K!=V, K=~RE or K!~RE; repeats"),
     .flag.repeats = true, .check = check_where},
    {FLAG("snapshot-keep", "N", "how many snapshots of each service and format stay"), VALUE(COUNT, snapshot_keep, "5"),
     .min = 1, .max = 10000},
    {FLAG("snapshot-memprof-version", "N", "3, or 4 for a clang that reads it"),
     VALUE(TEXT, snapshot_memprof_version, "3"), .flag.choices = indexed_version_names},
    {FLAG("snapshot-cold-lifetime", "DURATION",
          "the cold lifetime that clang is given; a shorter run takes no hint away"),
     VALUE(TEXT, snapshot_cold_lifetime, "200s"), .check = check_cold_lifetime},
    {FLAG("snapshot-cold-density", "N", "the cold access density that clang is given"),
     VALUE(TEXT, snapshot_cold_density, "0.05"), .check = check_cold_density},
    {FLAG("snapshot-hook", "COMMAND", "run this, without a shell, with each new snapshot's path as the last argument"),
     TEXT(snapshot_hook), .check = hook_check},
    {FLAG("snapshot-hook-timeout", "DURATION", "kill the hook after this long"),
     VALUE(DURATION, snapshot_hook_timeout_ms, "5m"), .min = 1, .max = DAY_MS},

    {.heading = "Retention",
     FLAG("retention", "DURATION", "drop profiles that are older (default: keep them all)"),
     VALUE(AGE, retention_ms, NULL)},
    {FLAG("keep-detail", "DURATION", "keep only hourly sums of profiles that are older"),
     VALUE(AGE, keep_detail_ms, NULL)},
    {FLAG("max-store-size", "SIZE", "drop the oldest profiles to keep the database this small"),
     VALUE(SIZE, max_store_bytes, NULL)},
    {FLAG("symbol-grace", "DURATION", "with retention or max-store-size, how long unused symbols stay after arriving"),
     VALUE(AGE, symbol_grace_ms, "7d")},

    {.heading = "Symbols",
     FLAG("symbol-path", "DIR", "look here for the build ids that nobody has sent; repeats"),
     .flag.repeats = true},
    {FLAG("debuginfod", "URLS", "ask these servers, separated by spaces, for them"), TEXT(debuginfod)},
    {FLAG("symbolizer-timeout", "DURATION", "the time that reading one binary may take"),
     VALUE(DURATION, symbolizer_timeout_ms, "2m"), .min = 1},
    {FLAG("symbolizer-memory", "SIZE", "the memory that reading one binary may take"),
     VALUE(SIZE, symbolizer_memory_bytes, "4G"), .min = 1},

    {.heading = "Beyond one machine",
     FLAG("forward-to", "URL",
          "send profiles and symbols on: to a memprofd (http://, https://), or to NATS JetStream (nats://, tls://; "
          "commas separate its servers)"),
     TEXT(forward_to),
     .check = upstream_url_check,
     .needs_restart = true},
    {FLAG("spool-size", "SIZE", "the disk for profiles on their way upstream; senders are refused when it is full"),
     VALUE(SIZE, spool_bytes, "1G"), .min = 4 << 10, .needs_restart = true},
    {FLAG("spool-keep", "DURATION", "how long a profile that was sent can be sent again, as far as there is room"),
     VALUE(AGE, spool_keep_ms, "1d"), .needs_restart = true},
    {FLAG("consume-from", "URL", "store what collectors have sent to these NATS servers"), TEXT(consume_from),
     .check = upstream_url_check_broker, .needs_restart = true},
    {FLAG("shard", "K/N", "with consume-from, hold only the Kth of N shares of the services"),
     VALUE(TEXT, shard, "1/1"), .check = check_shard, .needs_restart = true},
    {FLAG("stream-name", "NAME", "what the names of the streams and their subjects start with"),
     VALUE(TEXT, stream_name, "memprofd"), .check = check_stream_name, .needs_restart = true},
    {FLAG("stream-age", "DURATION", "how long a stream that this daemon creates keeps profiles; 0 is for ever"),
     VALUE(AGE, stream_age_ms, "7d"), .max = 36500 * DAY_MS, .needs_restart = true},
    {FLAG("stream-replicas", "N", "how many NATS servers hold a stream that this daemon creates; three in a cluster"),
     VALUE(COUNT, stream_replicas, NULL), .min = 1, .max = 5, .needs_restart = true},
    {FLAG("upstream-credentials", "FILE", "holds a token; for NATS also USER:PASSWORD, or it is a .creds file"),
     TEXT(upstream_credentials), .needs_restart = true},
    {FLAG("upstream-ca", "FILE", "certificates to trust for https:// and tls://, instead of the system's"),
     TEXT(upstream_ca), .needs_restart = true},
    {FLAG("upstream-cert", "FILE", "a client certificate for tls://, in PEM"), TEXT(upstream_cert),
     .needs_restart = true},
    {FLAG("upstream-key", "FILE", "its private key, in PEM"), TEXT(upstream_key), .needs_restart = true},
    {FLAG("peers", "URL,...", "answer queries for the services of these daemons too"), TEXT(peers),
     .check = peer_urls_check, .needs_restart = true},
    {FLAG("peer-token-file", "FILE", "holds the token with which the peers are asked"), TEXT(peer_token_file),
     .needs_restart = true},
    {FLAG("peer-ca", "FILE", "certificates to trust for the peers, instead of the system's"), TEXT(peer_ca),
     .needs_restart = true},
    {FLAG("peer-timeout", "DURATION", "how long a peer may take over its part of an answer"),
     VALUE(DURATION, peer_timeout_ms, "1m"), .min = 1, .max = DAY_MS, .needs_restart = true},

    {.heading = "Limits",
     FLAG("memory-budget", "SIZE", "a quarter for dumps on their way in, a quarter for queries, and half for caches"),
     VALUE(SIZE, memory_budget_bytes, "1G"),
     .min = 1 << 20},
    {FLAG("max-dump-size", "SIZE", "the largest dump, also after decompression"), VALUE(SIZE, max_dump_bytes, "1G"),
     .min = 1 << 10, .max = UINT64_C(1) << 40},
    {FLAG("max-symbol-size", "SIZE", "the largest binary or debug file"), VALUE(SIZE, max_symbol_bytes, "16G"),
     .min = 1},
    {FLAG("max-series", "N", "the most active pairs of service and labels; 0 is no limit"),
     VALUE(COUNT, max_series, "1000000")},
    {FLAG("max-connections", "N", "the most clients at once"), VALUE(COUNT, max_connections, "4096"), .min = 1,
     .max = 1000000},
    {FLAG("idle-timeout", "DURATION", "drop a client that neither sends nor reads for this long; 0 never does"),
     VALUE(DURATION, idle_timeout_ms, "5m")},
    {FLAG("stop-timeout", "DURATION", "how long SIGTERM waits for what is in flight"),
     VALUE(DURATION, stop_timeout_ms, "30s"), .min = 1},
    {FLAG("workers", "N", "threads that decode dumps (default: one for each core)"), VALUE(COUNT, workers, NULL),
     .max = 1024, .needs_restart = true},

    {.heading = "Logging",
     FLAG("log-level", "LEVEL", "error, warning, info or debug"),
     VALUE(TEXT, log_level, "info"),
     .flag.choices = log_level_names},
    {FLAG("log-format", "FORMAT", "text, which is logfmt, or json"), VALUE(TEXT, log_format, "text"),
     .flag.choices = CHOICES("text", "json")},
    {0},
};

static_assert(COUNT_OF(setting_table) <= SETTINGS_MAX, "raise SETTINGS_MAX");

const struct setting *setting_find(const char *name) {
    for (const struct setting *setting = setting_table; setting->flag.name; setting++)
        if (strcmp(setting->flag.name, name) == 0)
            return setting;
    return NULL;
}

static bool parse_mode(const char *text, uint64_t *out, struct err *err) {
    *out = strtoull(text, NULL, 8);
    return (text[strspn(text, "01234567")] == '\0' && *out <= 0777) ||
           err_set(err, ERR_USAGE, "\"%s\" is not a mode such as 0660", text);
}

/* Whoever means 90 days and writes 90 must not lose all but the last 90 seconds. */
static bool parse_age(const char *text, int64_t *out_ms, struct err *err) {
    return duration_parse(text, out_ms, err) && (*out_ms == 0 || text[strspn(text, "0123456789. \t")] ||
                                                 err_set(err, ERR_USAGE, "\"%s\" needs a unit: s, m, h, d or w", text));
}

static bool parse_number(enum setting_kind kind, const char *text, uint64_t *out, struct err *err) {
    switch (kind) {
    case SETTING_SIZE:
        return text_to_size(text, out, err);
    case SETTING_MODE:
        return parse_mode(text, out, err);
    case SETTING_DURATION:
        return duration_parse(text, (int64_t *)out, err);
    case SETTING_AGE:
        return parse_age(text, (int64_t *)out, err);
    default:
        return text_to_u64(text, out, err);
    }
}

static struct short_text text_of_limit(enum setting_kind kind, uint64_t limit) {
    if (kind == SETTING_SIZE)
        return text_of_bytes((double)limit);
    return kind == SETTING_DURATION || kind == SETTING_AGE ? text_of_duration((double)limit) : text_of_count(limit);
}

/* Otherwise the store would end up in a folder that is named "~". */
static bool check_path(const struct setting *setting, const char *text, struct err *err) {
    const char *kind = setting->flag.value;
    bool is_path = strcmp(kind, "PATH") == 0 || strcmp(kind, "DIR") == 0 || strcmp(kind, "FILE") == 0;
    return !is_path || (*text != '~' && *text != '$') ||
           err_set(err, ERR_USAGE, "no shell expands the %c in \"%s\"; write the whole path", *text, text);
}

bool setting_parse(const struct setting *setting, const char *text, struct settings *settings, struct err *err) {
    void *member = (char *)settings + setting->offset;
    if (!*text && setting->kind != SETTING_TEXT)
        return err_set(err, ERR_USAGE, "it needs a value, %s", setting->flag.value);
    if (!text_is_plain(text))
        return err_set(err, ERR_USAGE, "the value holds a control character, or is not UTF-8");
    if (setting->flag.choices && !choice_parse(text, setting->flag.choices, &(size_t){0}, err))
        return false;
    if (!check_path(setting, text, err))
        return false;
    /* Empty text is no value, which one with a default cannot do without. */
    if (setting->check && (*text || setting->fallback) && !setting->check(text, err))
        return false;
    if (setting->kind == SETTING_TEXT) {
        if (!setting->flag.repeats)
            *(const char **)member = *text ? text : NULL;
        return true;
    }
    uint64_t *number = member;
    if (!parse_number(setting->kind, text, number, err))
        return false;
    if (*number < setting->min)
        return err_set(err, ERR_USAGE, "it must be at least %s", text_of_limit(setting->kind, setting->min).s);
    if (setting->max && *number > setting->max)
        return err_set(err, ERR_USAGE, "it must be at most %s", text_of_limit(setting->kind, setting->max).s);
    return true;
}
