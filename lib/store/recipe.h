/* A recipe is a plan that has been kept: the blocks to add up for the terms that some series have in one cell of time.
 * The terms of a cell fall into kindreds, which agree in catalog, kind, source and fields. Each series of a kindred has
 * a recipe of its own, so any selection can be put together, and the likely sets of series have shorter ones. */
#pragma once

#include "lib/store/plan.h"
#include "lib/store/series_cache.h"

struct kindred {
    uint32_t number; /* within its cell */
    int64_t catalog;
    enum term_kind kind;
    enum source source;
    field_set fields;
};

struct written_recipe {
    size_t series_count, offset, len;
};

/* A zeroed one is empty. */
struct recipe_writer {
    struct buf bytes;
    VEC(struct written_recipe) recipes;
};

void recipe_writer_deinit(struct recipe_writer *writer);
bool recipe_writer_add(struct recipe_writer *writer, const struct kindred *kindred, const int64_t *series,
                       size_t series_count, const struct plan *plan, struct err *err);
/* Appends the recipes, those of the most series first. */
void recipe_writer_encode(struct recipe_writer *writer, struct buf *out);

/* One as it is stored. The lists are varints: ids of series, and what recipe_next_addend() reads. */
struct recipe {
    struct kindred kindred;
    struct cursor series, addends;
};

bool recipe_decode_next(struct cursor *c, struct recipe *out, struct err *err);
bool recipe_next_addend(struct recipe *recipe, struct addend *out, struct err *err);

typedef bool addend_fn(void *context, int64_t catalog, const struct addend *addend, struct err *err);
/* Visits addends whose sum has those fields of every term that the cache's selection has in the cell. */
bool recipes_choose(struct bytes stored, struct series_cache *cache, field_set fields, addend_fn *visit, void *context,
                    struct err *err);
