/* A chunk holds reports of one process by time: everything about each but its numbers by stack, which are in its block.
 * Its summary answers for all of them and has the newest, so most questions leave the rest unread.
 *
 * A report is varints for its links, and then a length and varints for its details. The summary is varints, the newest
 * report, and 32 bits of XXH3-64 of all that. The data is the other reports, from the newest to the oldest. */
#pragma once

#include "lib/profile/coverage.h"
#include "lib/store/db/db.h"
#include "lib/store/db/period.h"

/* A process's newest reports go into a small chunk, which is cheap to write again, and move on from there. */
enum { CHUNK_HEAD_REPORTS = 32, CHUNK_REPORTS = 1024 };
enum { TIE_SHIFT = 36 }; /* a report keeps the upper bits of the low half of its identity */

/* clang's default for the cold lifetime. Partials keep the runs that lived less long apart from the others. */
#define LONG_LIFE_MS (200 * SECOND_MS)
#define LIFE_UNKNOWN UINT64_MAX

/* The numbers of both sets of flags are stored. */
enum chunk_flag {
    CHUNK_CUMULATIVE = 1 << 0,  /* the counters run from the start of the process */
    CHUNK_CHAINED = 1 << 1,     /* its reports depend on, or end, others of their process */
    CHUNK_PEAK = 1 << 2,        /* they count towards maximums only */
    CHUNK_COARSE = 1 << 3,      /* they are past keep-detail */
    CHUNK_DOWNSAMPLED = 1 << 4, /* and partials have their values */
};

enum report_flag {
    REPORT_MONOTONE = 1 << 0, /* no counter of any stack is below its base's */
    REPORT_HAS_SEQUENCE = 1 << 1,
    REPORT_SHORT_LIVED = 1 << 2, /* its life_ms is below LONG_LIFE_MS */
    REPORT_FINAL = 1 << 3,       /* it has the last totals, for the compiler, of a process that has ended */
    REPORT_BY_SEQUENCE = 1 << 4, /* its process is in the order of these numbers, which is not that of its times */
    REPORT_ENDED_LATER = 1 << 5, /* its `end` came in a marker after it */
    REPORT_CUT = 1 << 6,         /* its profiler left stacks out */
    REPORT_BASE_CUT = 1 << 7,
    REPORT_BLOCKLESS = 1 << 8,
    REPORT_BASE_ELSEWHERE = 1 << 9, /* in another catalog */
};

/* What all reports of a chunk have in common. */
struct chunk_kind {
    int64_t series; /* 0: they are expired or deleted, and stay only as the baselines of later ones */
    int64_t catalog;
    enum source source;
    field_set fields; /* with the memory figures */
    unsigned flags;
};

struct report {
    int64_t id, time_ms;
    struct period stands;
    int64_t base; /* the report whose counters are subtracted from its own. 0: none. Its own id: it counts nothing */
    unsigned flags;
    enum process_end end;
    uint32_t remainder; /* if it or its base is cut, the stack that stands for those that were left out */
    struct bytes encoded, encoded_details;

    /* The details. */
    int64_t gap_ms;  /* since the report before it, or TIME_NONE */
    int64_t next_ms; /* the earliest time among the later reports, or TIME_NONE */
    uint64_t sequence, position, interval_ms, stacks, dump_bytes;
    uint64_t life_ms;              /* see run_length_ms() */
    uint64_t tie;                  /* part of its identity, to order reports that are otherwise alike */
    uint64_t totals[TOTAL_COUNT];  /* as reported */
    uint64_t counted[TOTAL_COUNT]; /* a counter's growth over its base; a peak's excess over the report that stood */
};

struct chunk_summary {
    uint64_t reports;
    int64_t first_ms, last_ms, last_id;
    unsigned flags; /* that any report has */
    uint64_t shortest_life_ms, highest_inuse_bytes, highest_resident_bytes;
    struct period stands; /* from the first to the last, perhaps with gaps */
    int64_t stood_ms;
    struct bytes newest; /* encoded */
};

/* It borrows its bytes. */
struct chunk {
    int64_t id, process;
    struct chunk_kind kind;
    struct chunk_summary summary;
    struct period extent;     /* in which its reports lie or stand */
    int64_t earlier_until_ms; /* the end of that for all but the newest, or 0 */
    uint32_t checksum;        /* of the data */
    struct bytes data;        /* empty until it is attached */
};

static inline bool chunk_kind_equal(const struct chunk_kind *a, const struct chunk_kind *b) {
    return a->series == b->series && a->catalog == b->catalog && a->source == b->source && a->fields == b->fields &&
           a->flags == b->flags;
}

/* The time in which it has any effect on an answer. */
static inline struct period report_extent(const struct report *report) {
    return period_hull(period_at(report->time_ms), report->stands);
}

/* The report with which a process ends stands for no time, yet its height was reached. That holds only while no other
 * report of the process can stand then. */
static inline bool report_is_closing_peak(const struct report *report) {
    return report->end && !period_ms(report->stands) &&
           (report->next_ms == TIME_NONE || report->next_ms > report->time_ms);
}

/* When its process was last heard of through it. */
static inline int64_t report_moment_ms(const struct report *report) {
    return report->flags & REPORT_ENDED_LATER ? report->stands.until_ms : report->time_ms;
}

/* Reports that are alike in time go by these, which do not depend on their arrival. */
struct report_key {
    uint64_t parts[5];
};

/* All three need the details. The last gives the process's own order. */
struct report_key report_key(const struct report *report);
int report_compare_times(const struct report *a, const struct report *b);
int report_compare(const struct report *a, const struct report *b);
int report_key_compare(const struct report_key *a, const struct report_key *b);

/* A chunk and the bytes that it borrows. A zeroed one is ready, and can be encoded into again. */
struct encoded_chunk {
    struct chunk chunk;
    struct buf summary, data;
};

void encoded_chunk_deinit(struct encoded_chunk *encoded);
/* The reports are in the order of their times, and have their details. */
bool chunk_encode(const struct chunk_kind *kind, const struct report *const *reports, size_t count,
                  struct encoded_chunk *out, struct err *err);
/* Fills all but the id, the process, the series and the data. */
bool chunk_decode(struct bytes summary, struct chunk *out, struct err *err);
bool chunk_attach(struct chunk *chunk, struct bytes data, struct err *err);

#define CHUNK_COLUMNS "SELECT id, process, series, summary"
/* From a row that starts with those columns. */
bool chunk_read(const struct rows *rows, struct chunk *out, struct err *err);
/* Attaches the data, by way of *room, unless only the newest report can meet the range. */
bool chunk_open(struct db *db, struct chunk *chunk, struct period range, struct buf *room, struct err *err);

/* These give a report without its details. *offset starts at 0, and the chunk must be open for the range. */
bool chunk_next(const struct chunk *chunk, struct period range, size_t *offset, struct report *out);
void chunk_read_report(const struct chunk *chunk, struct bytes encoded, struct report *out);
void chunk_read_details(const struct chunk *chunk, struct report *report);
/* Of the reports whose time is in the range. */
struct chunk_summary chunk_summarize(const struct chunk *chunk, struct period range);

/* Goes through the reports that lie or stand in the range, the newest first. */
#define FOR_EACH_REPORT(report, chunk, range)                                                                          \
    for (size_t report##_offset = 0; chunk_next(chunk, range, &report##_offset, &(report));)
