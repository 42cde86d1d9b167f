/* A bundle is what listings, coverage and charts need to know of some reports of one series, source and set of fields.
 * One report makes a bundle, and so do all such reports of a cell of time, so its readers need not tell them apart. */
#pragma once

#include "lib/store/internal.h"
#include "lib/store/report.h"

enum { INUSE_FIELD_COUNT = FIELD_INUSE_BYTES + 1 - FIELD_INUSE_OBJECTS };

/* A time in which some dump stands, and in-use totals that stand throughout it. */
struct stand {
    int64_t from_ms, end_ms;
    uint64_t inuse[INUSE_FIELD_COUNT];
};

struct bundle {
    int64_t series;
    enum source source;
    field_set fields;
    bool coarse;      /* some of it is past keep-detail */
    int64_t reach_ms; /* nothing in it stands after this, not even a digest */

    /* Of the dumps whose time is selected. */
    uint64_t dumps;
    int64_t first_ms, last_ms;
    struct totals counted; /* the in-use ones mean nothing */
    const int64_t *processes;
    size_t process_count;

    /* Of the dumps that stand. What stands inside a cell is in `weighted`, and has stands whose totals are 0. */
    const struct stand *stands;
    size_t stand_count;
    uint64_t stood_ms;                     /* summed over the dumps */
    uint128_t weighted[INUSE_FIELD_COUNT]; /* totals times milliseconds */
};

/* The arrays of a bundle. A zeroed one is ready. */
struct bundle_room {
    VEC(int64_t) processes;
    VEC(struct stand) stands;
};

void bundle_room_deinit(struct bundle_room *room);
/* *out borrows from the room until that is used again. */
bool bundle_decode_next(struct cursor *c, struct bundle_room *room, struct bundle *out, struct err *err);

struct joined_bundle {
    struct bundle bundle;
    struct bundle_room room;
};

/* Joins the bundles of one cell. Start it zeroed, but for end_ms. */
struct bundler {
    int64_t end_ms;   /* of the cell */
    int64_t reach_ms; /* the greatest of the bundles' */
    struct key_set keys;
    VEC(struct joined_bundle) joined;
};

void bundler_deinit(struct bundler *bundler);
bool bundler_add(struct bundler *bundler, const struct bundle *bundle, struct err *err);
/* The bytes depend only on the reports, however they were bundled before. Nothing can be added afterwards. */
void bundler_encode(struct bundler *bundler, struct buf *out);
