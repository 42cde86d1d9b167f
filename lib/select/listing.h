/* What the store holds. Each function calls `visit` for every row, in the stated order; a row and its strings last
 * for that call only. A visitor that fails ends the listing with its error. */
#pragma once

#include "lib/select/rows.h"
#include "lib/select/select.h"

struct service_row {
    const char *service;
    struct coverage coverage;
    uint64_t revision;      /* changes whenever a profile of the service comes or goes */
    uint64_t vanished;      /* processes that were ever reported as vanished or out of memory; it never falls */
    uint64_t out_of_memory; /* the latter of them */
};

struct series_row {
    const char *service;
    const struct label *labels;
    size_t label_count;
    uint64_t profiles;
    field_set fields;
    source_set sources;
};

struct label_row {
    const char *key, *value;
    uint64_t profiles;
};

struct module_row {
    const char *service;
    struct build_id build_id;
    const char *path;
};

struct store_totals {
    uint64_t services, series, active_series, processes, profiles, stacks, partials, disk_bytes;
};

typedef bool service_row_fn(void *context, const struct service_row *row, struct err *err);
typedef bool series_row_fn(void *context, const struct series_row *row, struct err *err);
typedef bool label_row_fn(void *context, const struct label_row *row, struct err *err);
typedef bool profile_row_fn(void *context, const struct profile_row *row, struct err *err);
typedef bool module_row_fn(void *context, const struct module_row *row, struct err *err);
typedef bool build_fn(void *context, const struct build_id *id, int64_t first_ms, bool is_program, struct err *err);

/* These two by the service's name. */
bool store_list_services(struct store_reader *reader, const struct selection *selection, service_row_fn *visit,
                         void *context, struct err *err);
bool store_list_series(struct store_reader *reader, const struct selection *selection, series_row_fn *visit,
                       void *context, struct err *err);
/* The bytes in use at the selection's moment, if that takes no further walk. Else a chart has them. */
bool store_in_use(struct store_reader *reader, const struct selection *selection, uint64_t *out, bool *known,
                  struct err *err);
/* By key and value. */
bool store_list_labels(struct store_reader *reader, const struct selection *selection, label_row_fn *visit,
                       void *context, struct err *err);
/* The newest first, and at most `limit` rows; 0 is no limit. A peak is listed only if it is selected by its id. */
bool store_list_profiles(struct store_reader *reader, const struct selection *selection, uint64_t limit,
                         profile_row_fn *visit, void *context, struct err *err);
/* Visits the selected profile with the most bytes in use, peaks included, if any has in-use values. */
bool store_find_peak(struct store_reader *reader, const struct selection *selection, profile_row_fn *visit,
                     void *context, struct err *err);
/* Every module that a stored stack uses, once for each service. */
bool store_list_modules(struct store_reader *reader, module_row_fn *visit, void *context, struct err *err);
/* Every binary of the selection's service, perhaps several times, with the time of the first report that used it. */
bool store_list_builds(struct store_reader *reader, const struct selection *selection, build_fn *visit, void *context,
                       struct err *err);
bool store_count(struct store_reader *reader, int64_t now_ms, struct store_totals *out, struct err *err);
