/* What the rows of the profile table mean. All numbers here are stored. */
#pragma once

#include "lib/profile/envelope.h"
#include "lib/store/block.h"
#include "lib/store/db.h"

enum trait {
    TRAIT_CUMULATIVE = 1, /* its counters run from the start of the process */
    TRAIT_EXITING = 2,
    TRAIT_CHAINED = 4,    /* it depends on, or ends, the other reports of its process */
    TRAIT_ANONYMOUS = 8,  /* its process is named after its content, so nothing new can follow it */
    TRAIT_FOLLOWS = 16,   /* there is a report before it in the chain */
    TRAIT_FOLLOWED = 32,  /* and one after it */
    TRAIT_BLOCKLESS = 64, /* its block has been deleted */
};

enum detail {
    DETAIL_FULL,
    DETAIL_COARSE,  /* past keep-detail, but a digest would be no smaller than its own block */
    DETAIL_FOLDED,  /* past keep-detail; digests have its values */
    DETAIL_DIGEST,  /* no dump: the counted values of an hour's folded ones, or their in-use byte-ms for each hour */
    DETAIL_EXPIRED, /* past the retention, and there only as the baseline of the next report */
};

/* Whether answers read the dump's own block. */
static inline bool detail_is_live(enum detail detail) {
    return detail <= DETAIL_COARSE;
}

struct totals {
    uint64_t of[SUMMED_FIELD_COUNT];
};

struct totals_room {
    uint8_t bytes[SUMMED_FIELD_COUNT * VARINT_MAX_BYTES];
};

struct bytes totals_encode(const struct totals *totals, struct totals_room *room);
bool totals_decode(struct bytes stored, struct totals *out, struct err *err);
/* The total whose fall shows a restart. */
uint64_t totals_progress(const struct totals *totals, field_set fields);

/* Bytes that sort as a dump's time, sequence, position, progress and identity do. The process's own order is by rank
 * and then by place. */
struct place {
    int64_t rank; /* the sequence, or 0 where that orders nothing */
    uint8_t len, bytes[5 * (1 + sizeof(uint64_t))];
};

void place_append(struct place *place, uint64_t number);
/* From the columns rank and place, the first of which is given. */
struct place place_read(const struct rows *rows, int column);
/* Leaves the ranks aside. */
int place_compare(const struct place *a, const struct place *b);

void labels_encode(const struct label *labels, size_t count, struct buf *out);
/* The labels borrow from `stored`. */
bool labels_decode(struct bytes stored, struct label labels[static LABELS_MAX], size_t *count, struct err *err);

/* Opens the profile's block, and reads all of that of `base` unless that is 0. */
bool report_open_counted(struct db *db, int64_t profile, int64_t base, field_set fields, struct block *block,
                         struct block *of_base, struct err *err);
/* Reads the profile's block less that of `base`, which may be 0 for none. *scratch is for the latter. */
bool report_read_counted(struct db *db, int64_t profile, int64_t base, field_set fields, struct block *block,
                         struct block *scratch, struct err *err);
