/* The daemon's settings. Each is both a flag and a key of the configuration file, and the flag wins. A set of settings
 * never changes, so any thread may read one that is retained; retain and release it on the loop's thread. */
#pragma once

#include "lib/base/params.h"

enum { STREAM_NAME_MAX_BYTES = 32 };

/* Text that is not set is NULL, and a limit of 0 is no limit. docs/configuration.md explains each. */
struct settings {
    const char *socket, *state_dir, *bare_service;
    uint64_t socket_mode;
    const char *allow_send, *allow_read, *allow_admin;

    const char *listen, *tls_cert, *tls_key, *token_file;
    int64_t request_timeout_ms;

    const char *snapshot_dir, *snapshot_hook, *snapshot_memprof_version;
    const char *snapshot_cold_lifetime, *snapshot_cold_density;
    int64_t snapshot_interval_ms, snapshot_window_ms, snapshot_hook_timeout_ms;
    uint64_t snapshot_keep;

    int64_t retention_ms, keep_detail_ms, symbol_grace_ms;
    uint64_t max_store_bytes;

    const char *forward_to, *consume_from, *shard, *stream_name;
    const char *upstream_credentials, *upstream_ca, *upstream_cert, *upstream_key;
    uint64_t spool_bytes, stream_replicas;
    int64_t spool_keep_ms, stream_age_ms;

    const char *peers, *peer_token_file, *peer_ca;
    int64_t peer_timeout_ms;

    const char *debuginfod;
    int64_t symbolizer_timeout_ms;
    uint64_t symbolizer_memory_bytes;

    uint64_t memory_budget_bytes, max_dump_bytes, max_symbol_bytes, max_series, max_connections, workers;
    int64_t idle_timeout_ms, stop_timeout_ms;

    const char *log_level, *log_format;

    /* Every setting as text, for params_next() on those that repeat: symbol-path and snapshot-where. */
    struct params values;
    uint64_t reloads; /* how many sets came before this one */
    unsigned references;
};

struct settings *settings_retain(struct settings *settings);
/* Accepts NULL. */
void settings_release(struct settings *settings);

/* Where the daemon forwards to, or NULL. An aggregator forwards to its own broker. */
static inline const char *settings_upstream(const struct settings *settings) {
    return settings->forward_to ? settings->forward_to : settings->consume_from;
}

/* How memory-budget is shared out. */
static inline uint64_t settings_in_flight_bytes(const struct settings *settings) {
    return settings->memory_budget_bytes / 4;
}

/* With peers there are two such pools. */
static inline uint64_t settings_query_bytes(const struct settings *settings) {
    return settings->memory_budget_bytes / 4 / (settings->peers ? 2 : 1);
}

static inline uint64_t settings_cache_bytes(const struct settings *settings) {
    return settings->memory_budget_bytes / 2;
}
