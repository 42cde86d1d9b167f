/* A series is a service and a set of labels. Postings lead from each label to the series that have it. */
#pragma once

#include "lib/store/db/db.h"
#include "lib/store/index/selection.h"

/* A zeroed one is ready, and can be read into again. */
struct series_labels {
    struct label at[LABELS_MAX];
    size_t len;
    struct buf stored;
};

static inline void series_labels_deinit(struct series_labels *labels) {
    buf_deinit(&labels->stored);
}

/* The key, its NUL and the value of one of those labels. */
static inline struct bytes series_label_bytes(const struct label *label) {
    return (struct bytes){(const uint8_t *)label->key, (size_t)(label->value - label->key) + strlen(label->value)};
}

/* Key, NUL, value, NUL, and so on. */
void labels_encode(const struct label *labels, size_t count, struct buf *out);
bool series_read(struct db *db, int64_t series, struct series_labels *out, struct err *err);
bool series_add_postings(struct db *db, int64_t service, int64_t series, struct err *err);
/* Removes it unless a chunk has it. */
bool series_remove_unused(struct db *db, int64_t service, int64_t series, struct err *err);

/* Some series of one service. A zeroed one has them all. */
struct series_filter {
    bool listed; /* it has only those that are included */
    struct key_set included, excluded;
};

void series_filter_deinit(struct series_filter *filter);
/* Narrows it to those whose labels match the selection. */
bool series_filter_match(struct series_filter *filter, struct db *db, int64_t service, const char *service_name,
                         const struct selection *selection, struct err *err);
/* Lists that one series if its labels match, without reading postings. */
bool series_filter_test(struct series_filter *filter, struct db *db, int64_t series, const char *service_name,
                        const struct selection *selection, struct err *err);

static inline bool series_filter_has(const struct series_filter *filter, int64_t series) {
    return series && (!filter->listed || key_set_find(&filter->included, (uint64_t)series) != ID_NONE) &&
           (!filter->excluded.keys.len || key_set_find(&filter->excluded, (uint64_t)series) == ID_NONE);
}
