/* The first step of every answer: what a selection covers, and the time over which its gauges are taken. */
#pragma once

#include "lib/store/index/scan.h"

/* A chunk's newest report, which may stand at the moment. */
struct newest {
    int64_t id, catalog;
    struct period stands;
    enum source source;
    field_set fields;
    uint64_t inuse_bytes;
};

/* What stands in some period. */
struct stood {
    period_list periods;
    double stood_ms;
    field_set fields;
    source_set sources;
    bool downsampled;
};

/* What one walk over a service has found. It lasts as long as the reader's view. */
struct resolved {
    struct service service;
    struct coverage coverage; /* of the selected reports alone */
    struct stood standing;    /* in the range, if the selection has one */
    VEC(struct newest) newest;
    int64_t earlier_until_ms; /* no other report stands after this */
};

struct resolution {
    VEC(const struct resolved *) services; /* by name */
    struct coverage coverage;
    struct stood standing;
    struct period moment; /* empty if the selection has a range. A whole hour where the detail is gone */
    bool newest_suffice;  /* only those in `newest` stand at the moment */
};

void resolution_deinit(struct resolution *resolution);
/* *out starts zeroed, and the caller ends it even after a failure. */
bool resolve(struct store_reader *reader, const struct selection *selection, struct resolution *out, struct err *err);
/* Starts a scan of the reports of a resolved service that stand at the moment. */
bool scan_init_moment(struct scan *scan, struct db *db, const struct resolved *resolved,
                      const struct selection *selection, struct period moment, struct err *err);
