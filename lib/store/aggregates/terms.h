/* A sum as a list of the blocks to read, each with a weight. Terms of the same block cancel, so the growth of a long
 * run of reports takes just the last one and the base of the first. */
#pragma once

#include "lib/store/aggregates/partials.h"
#include "lib/store/aggregates/sum.h"

struct term {
    uint64_t group; /* see term_group() */
    int64_t id;     /* of a report, or of a partial with TERM_PARTIAL added */
    int64_t weight;
    int64_t base; /* as in struct report, where the difference cannot be had by two terms */
    uint32_t remainder;
    unsigned flags;
};

#define TERM_PARTIAL (INT64_C(1) << 62)

typedef VEC(struct term) term_list;

/* Terms go into one row of a partial if they agree in all of this. */
uint64_t term_group(enum sum_kind sum, const struct chunk_kind *kind, bool short_lived);
/* Sets the row's kind, catalog, source, fields and short_lived. */
void term_group_describe(uint64_t group, struct partial_row *row);

bool terms_add(term_list *terms, struct term term, struct err *err);
/* Adds a report's growth times `weight`. Only `fields` of it will be read. */
bool terms_add_growth(term_list *terms, const struct chunk_kind *kind, const struct report *report, field_set fields,
                      int64_t weight, struct err *err);
/* Puts them in the order of their groups and ids, and joins those of one block. */
bool terms_simplify(term_list *terms, struct err *err);

typedef bool summed_fn(void *context, uint64_t group, const struct sum *sum, struct err *err);
/* Adds up simplified terms in *sum, and visits it for each group, or just for each catalog. */
bool terms_sum(const term_list *terms, struct db *db, field_set fields, bool by_group, struct sum *sum,
               summed_fn *visit, void *context, struct err *err);

/* Rows of partials that are ready to be stored. A zeroed one is empty. */
struct partial_batch {
    VEC(struct partial_row) rows;
    VEC(void *) owned;
};

void partial_batch_deinit(struct partial_batch *batch);
/* Keeps a copy of the row and of what it points to. */
bool partial_batch_add(struct partial_batch *batch, struct partial_row row, struct err *err);
/* Adds a row like `model` for each group of the simplified terms. *saturated says if a counter of any was. */
bool partial_batch_sum(struct partial_batch *batch, const struct partial_row *model, const term_list *terms,
                       struct db *db, struct sum *sum, bool *saturated, struct err *err);
