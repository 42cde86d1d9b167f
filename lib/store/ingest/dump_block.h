/* Numbers a dump's stacks in a catalog, and encodes its values in that order. */
#pragma once

#include "lib/decode/decode.h"
#include "lib/decode/raw_dump.h"
#include "lib/store/db/chunk.h"
#include "lib/store/ingest/catalog.h"

struct dump_block {
    struct buf data;
    size_t rows;
    uint64_t totals[FIELD_COUNT];
    uint64_t life_ms;   /* of a raw dump's longest-lived object */
    uint32_t remainder; /* the number of that stack of a cut dump */
};

/* Both replace *out, which starts zeroed. */
bool dump_block_of_profile(const struct decoded *decoded, struct catalog *catalog, struct dump_block *out,
                           struct err *err);
/* Gives the same block as decoding the dump first would. Values go straight from the dump's bytes into the block, and
 * only stacks that the catalog lacks are added to the dump's table. */
bool dump_block_of_raw(struct raw_dump *raw, struct catalog *catalog, struct dump_block *out, struct err *err);
