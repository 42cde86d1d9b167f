/* A service's row. Writers read it, change it and write it back within one transaction. */
#pragma once

#include "lib/base/names.h"
#include "lib/store/db/state.h"
#include "lib/store/index/selection.h"

struct service {
    int64_t id;                 /* 0: there is no such service */
    int64_t revision;           /* changes with its profiles, none of which has a higher id */
    int64_t lookback_ms;        /* no report stands for longer than this after its time */
    int64_t span_ms;            /* none of its chunks is longer */
    int64_t coarse_until_ms;    /* before this hour, answers cover whole hours */
    int64_t compacted_until_ms; /* no partial of its gauges ends later */
    int64_t delay_ms;           /* for which compaction lets changes gather; it grows with the fleet */
    int64_t profiles;           /* with those that a tombstone hides, and without peaks */
    int64_t vanished;           /* processes that ever did, with those that were killed for memory */
    int64_t out_of_memory;
    char name[SERVICE_MAX_BYTES + 1];
};

typedef VEC(int64_t) service_ids;

/* Of the services that the selection may touch, by name. */
bool services_find(struct db *db, const struct selection *selection, service_ids *out, struct err *err);
bool service_read(struct db *db, int64_t id, struct service *out, struct err *err);
bool service_write(struct db *db, const struct service *service, struct err *err);
/* Removes it unless it has a process, a catalog or a tombstone. */
bool service_remove_unused(struct store *store, int64_t id, struct err *err);

static inline int64_t service_revise(struct store *store, struct service *service) {
    return service->revision = ++store->last_id;
}
