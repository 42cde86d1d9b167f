/* The series that one walk over the store meets, each read and matched against the selection once. */
#pragma once

#include "lib/store/internal.h"
#include "lib/store/report.h"

struct scanned_series {
    int64_t id;
    uint32_t number; /* dense within one cache */
    bool matches;
    size_t label_count; /* 0 unless it matches */
    struct label labels[];
};

/* The key, a NUL and the value, which lie in that order in a scanned series. */
static inline struct bytes scanned_label_bytes(const struct label *label) {
    return (struct bytes){(const uint8_t *)label->key, (size_t)(label->value - label->key) + strlen(label->value)};
}

/* It borrows the first two, and the rest starts zeroed. */
struct series_cache {
    struct db *db;
    const struct selection *selection;
    struct key_set ids;
    VEC(struct scanned_series *) series;
};

void series_cache_deinit(struct series_cache *cache);
/* *out lasts until the cache ends. */
bool series_cache_find(struct series_cache *cache, int64_t id, const struct scanned_series **out, struct err *err);
