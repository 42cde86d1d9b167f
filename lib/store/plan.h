/* How an answer uses roll-ups. An answer is a sum of terms, each of which names a profile, and a roll-up lists the
 * terms that it has summed. It is used only if all of those are among the answer's. So a roll-up that a late, deleted
 * or relinked profile has made stale stops matching by itself, and none can change an answer. */
#pragma once

#include "lib/store/sum.h"

/* The numbers are stored. */
enum term_kind {
    TERM_COUNTED,  /* the fields other than in-use; the argument is the profile to subtract, or 0 */
    TERM_WEIGHTED, /* the in-use fields; the argument is what to multiply them by, and is positive */
    TERM_KINDS
};

static inline field_set term_fields(enum term_kind kind) {
    return kind == TERM_COUNTED ? FIELDS_STORED & ~FIELDS_INUSE : FIELDS_INUSE;
}

struct term {
    int64_t catalog, profile, argument;
};

typedef VEC(struct term) term_list;

/* By catalog and profile, which is the order that plans need. */
void terms_sort(struct term *terms, size_t count);

struct rollup {
    int64_t id, first;
    size_t count;
};

/* The largest first. */
typedef VEC(struct rollup) rollup_list;

struct period {
    int64_t from_ms, until_ms;
};

/* Lists a catalog's roll-ups of one kind whose cells meet one of the periods, up to that level. */
bool rollups_find(struct db *db, int64_t catalog, enum term_kind kind, const struct period *periods, size_t count,
                  unsigned top_level, rollup_list *out, struct err *err);

/* A block to read: a roll-up times the argument, or else a profile, whose argument is a term's but may be negative. */
struct addend {
    enum term_kind kind;
    int64_t rollup, profile, argument;
};

typedef VEC(struct addend) addend_list;

bool addends_sum(const addend_list *addends, struct db *db, field_set fields, struct sum *sum, struct err *err);

struct plan_part {
    int64_t id, scale;
    size_t count;
};

/* A zeroed one can be ended. */
struct plan {
    enum term_kind kind;
    const struct term *terms;
    size_t count;
    VEC(struct plan_part) parts;
    uint32_t *part_of; /* for each term, or ID_NONE */
    int64_t *rest;     /* for each weighted term, the weight that its part leaves to be added */
    size_t blocks;     /* how many are to be read */
};

/* Borrows the terms, which are sorted, of one catalog, and name no profile twice. */
bool plan_init(struct plan *plan, struct db *db, enum term_kind kind, const struct term *terms, size_t count,
               const rollup_list *rollups, struct err *err);
void plan_deinit(struct plan *plan);
/* Appends what is to be read. */
bool plan_list_addends(const struct plan *plan, addend_list *out, struct err *err);
/* Appends the block that is the sum of all fields of these terms, and adds the rows that it read to *rows_read. */
bool plan_merge(struct db *db, enum term_kind kind, const struct term *terms, size_t count, const rollup_list *rollups,
                struct buf *out, uint64_t *rows_read, struct err *err);

/* The stored list of a roll-up: for each term, varints for the step to its profile and for its argument. */
void terms_encode(const struct term *terms, size_t count, struct buf *out);
/* *term is the one before, or zeroed. */
bool terms_decode_next(struct cursor *c, struct term *term, struct err *err);
