/* Sums a metric by function, file, line, module or stack. Rows are matched by name, so the two sides of a comparison
 * can come from different builds. It keeps its own copy of every name. */
#pragma once

#include "lib/analysis/metric.h"
#include "lib/analysis/view.h"

/* What stands before a label's key in --by. */
#define LABEL_PREFIX "label:"

enum tally_by {
    BY_FUNCTION,
    BY_FILE,
    BY_LINE,
    BY_MODULE,
    BY_STACK,      /* of functions with their files and lines */
    BY_CALL_CHAIN, /* stacks of function names alone, which last from build to build */
    BY_LABEL,      /* from here on, rows are added with tally_add_named() */
    BY_PROCESS,
    BY_HOST,
    BY_PART, /* of resident memory */
};

enum side { SIDE_MAIN, SIDE_BASE, SIDE_COUNT };

/* A function, file, line or module. What is no part of its identity is that of the call that weighs most in it. */
struct place {
    const char *name, *file, *module;
    uint32_t line;
    bool inlined;
};

struct tally_row {
    struct amount flat[SIDE_COUNT]; /* of the stacks that end here */
    struct amount cum[SIDE_COUNT];  /* of those that pass through, each counted once */
};

/* Start from a zeroed one, and set its first members or read them with tally_read(). */
struct tally {
    enum tally_by by;
    const char *label;          /* the key, for BY_LABEL; else NULL */
    const char *match;          /* only rows with this in a name or file are ranked; may be NULL */
    size_t limit;               /* on the rows that are ranked; 0: none */
    bool by_cum;                /* --sort cum */
    VEC(struct tally_row) rows; /* by place id, or for stacks by path id */
    VEC(struct place) places;
    struct amount total[SIDE_COUNT], matched[SIDE_COUNT]; /* before and after --focus and --ignore */
    struct string_set strings, place_keys, paths;
};

/* --by, --sort, --match and --limit. */
extern const struct param_spec tally_params[];

void tally_deinit(struct tally *tally);
/* Reads tally_params, from which it borrows. */
bool tally_read(struct tally *tally, const struct params *params, struct err *err);
/* A metric without stacks goes by `usual` if there is no --by, and is refused with one that needs stacks. */
bool tally_fit_metric(struct tally *tally, const struct metric *metric, enum tally_by usual,
                      const struct params *params, struct err *err);

/* Adds every stack. When tallying stacks, `row_of` may be an array by stack id: it gets each one's row, or ID_NONE. */
bool tally_add(struct tally *tally, enum side side, struct view *view, const struct measure *measure, uint32_t *row_of,
               const atomic_bool *cancelled, struct err *err);
bool tally_add_named(struct tally *tally, enum side side, const char *name, struct amount amount, struct err *err);

/* Greater scores come first, and equal ones go by name. */
struct score {
    double first, second;
};

struct ranked_row {
    uint32_t row;
    struct score score;
};

struct ranking {
    VEC(struct ranked_row) best; /* in order */
    size_t candidates;           /* how many rows there were to choose from */
};

/* False leaves the row out. */
typedef bool score_fn(const void *context, uint32_t row, struct score *out);
/* Finds the best rows. The caller ends *out, which starts zeroed, even after a failure. */
bool tally_rank(const struct tally *tally, score_fn *score, const void *context, struct ranking *out, struct err *err);

static inline void ranking_deinit(struct ranking *ranking) {
    vec_deinit(&ranking->best);
}

/* Appends to the array `rows` an object with the row's "name", "file", "line", "module" and "inlined"; for a stack,
 * its leaf's, and "frames". *object is borrowed from the array. */
bool tally_describe(const struct tally *tally, uint32_t row, json_t *rows, json_t **object, struct err *err);
/* Puts "by" and, for a label, "label". */
bool tally_describe_by(const struct tally *tally, json_t *answer, struct err *err);
