/* What the store holds. Each function calls `visit` for every row, in the stated order; a row and its strings last
 * for that call only. A visitor that fails ends the listing with its error. */
#pragma once

#include "lib/store/select.h"

struct service_row {
    const char *service;
    struct coverage coverage;
    uint64_t revision; /* changes whenever a profile of the service comes or goes */
};

struct label_row {
    const char *key, *value;
    uint64_t profiles;
};

struct process_row {
    const char *service, *process;
    uint64_t profiles;
    int64_t first_ms, last_ms;
    int64_t last_profile_id;
    source_set sources;
    bool exited;
    uint64_t dropped;
};

struct profile_row {
    int64_t id;
    const char *service, *process;
    const struct label *labels;
    size_t label_count;
    int64_t time_ms;
    bool has_sequence;
    uint64_t sequence, position;
    enum source source;
    uint64_t stacks, dump_bytes, stored_bytes;
    field_set fields;
    uint64_t totals[FIELD_MIN_ACCESSES]; /* as reported, so counters are not differenced */
};

struct module_row {
    const char *service;
    struct build_id build_id;
    const char *path;
};

struct store_totals {
    uint64_t services, series, processes, profiles, stacks, rollups, disk_bytes;
};

typedef bool service_row_fn(void *context, const struct service_row *row, struct err *err);
typedef bool label_row_fn(void *context, const struct label_row *row, struct err *err);
typedef bool process_row_fn(void *context, const struct process_row *row, struct err *err);
typedef bool profile_row_fn(void *context, const struct profile_row *row, struct err *err);
typedef bool module_row_fn(void *context, const struct module_row *row, struct err *err);

/* By name. */
bool store_list_services(struct store_reader *reader, const struct selection *selection, service_row_fn *visit,
                         void *context, struct err *err);
/* By key and value. */
bool store_list_labels(struct store_reader *reader, const struct selection *selection, label_row_fn *visit,
                       void *context, struct err *err);
/* These two give the newest first, and at most `limit` rows; 0 is no limit. */
bool store_list_processes(struct store_reader *reader, const struct selection *selection, uint64_t limit,
                          process_row_fn *visit, void *context, struct err *err);
bool store_list_profiles(struct store_reader *reader, const struct selection *selection, uint64_t limit,
                         profile_row_fn *visit, void *context, struct err *err);
/* Every module that a stored stack uses, once for each service. */
bool store_list_modules(struct store_reader *reader, module_row_fn *visit, void *context, struct err *err);
bool store_count(struct store_reader *reader, struct store_totals *out, struct err *err);
