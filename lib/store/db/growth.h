/* A report's numbers by stack, and the growth of its counters over those of its base. */
#pragma once

#include "lib/profile/arithmetic.h"
#include "lib/store/db/block.h"
#include "lib/store/db/chunk.h"

/* block_open() for the report with that id. */
bool block_open_report(struct db *db, int64_t id, field_set fields, struct block *block, struct err *err);

/* Reads the counters among `fields` of the report's base, with its stacks numbered like those of the report's block. */
bool block_read_base(struct db *db, const struct report *report, const struct block *block, field_set fields,
                     struct block *base, struct err *err);
struct counter_change block_compare(const struct block *block, const struct block *base, enum field field);
/* Takes the base's counters from the block's, both of which have been read whole. A stack that has fallen gets 0.
 * `flags` and `remainder` are the report's. If either block is cut, the remainder gets the growth that the other stacks
 * do not account for, perhaps in a further row at the end. */
bool block_subtract(struct block *block, const struct block *base, unsigned flags, uint32_t remainder, struct err *err);

/* Reads the report's block whole, less its base if it has one. *scratch is for the latter. */
bool block_read_growth(struct db *db, const struct report *report, field_set fields, struct block *block,
                       struct block *scratch, struct err *err);
uint64_t block_total(const struct block *block, enum field field);
