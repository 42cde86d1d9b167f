#pragma once

#include <stdint.h>

/* What can change while the store is open. 0 means no limit. */
struct store_limits {
    int64_t retention_ms;
    int64_t keep_detail_ms;
    uint64_t max_bytes;   /* max-store-size */
    uint64_t max_series;  /* max-series: the active ones */
    uint64_t cache_bytes; /* for the in-memory stack indexes */
};
