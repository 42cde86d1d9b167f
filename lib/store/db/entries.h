/* The stored form of a catalog's modules, locations and stacks, and the way back from it into a stack table.
 *
 * A location is varints for its kind times two plus `inlined`, its module's number plus one (0 for none), its
 * address, line and column; then its function and its file, each with a NUL. */
#pragma once

#include "lib/base/buf.h"
#include "lib/profile/stack_table.h"
#include "lib/store/db/db.h"

enum entry_kind { ENTRY_MODULE, ENTRY_LOCATION, ENTRY_STACK, ENTRY_KINDS };
enum { ENTRY_HASH_MAX_BYTES = 16 };

static inline int64_t entry_id(int64_t catalog, uint32_t number) {
    return (int64_t)((uint64_t)catalog << 32 | number);
}

/* A catalog's entries by number. The columns are id, hash, content and, for a module, path. */
struct rows entries_rows(struct db *db, enum entry_kind kind, int64_t catalog, struct err *err);
/* One more than the highest number in use. */
bool entries_limit(struct db *db, enum entry_kind kind, int64_t catalog, size_t *out, struct err *err);

/* Modules and locations have 64-bit hashes, which leave `high` 0. */
struct bytes entry_hash_encode(enum entry_kind kind, struct hash128 hash, uint8_t out[static ENTRY_HASH_MAX_BYTES]);
bool entry_hash_decode(enum entry_kind kind, struct bytes stored, struct hash128 *out, struct err *err);
/* location->module is a number in the catalog. A decoded one borrows from `content`. */
void entry_location_encode(const struct location *location, struct buf *out);
bool entry_location_decode(struct bytes content, struct location *out, struct err *err);
bool entry_stack_decode(struct bytes content, uint32_t locations[static STACK_MAX_DEPTH], size_t *depth,
                        struct err *err);

/* Adds the stacks with these ascending numbers to the table, with only the locations and modules that they use.
 * ids[i] becomes the id of numbers[i]. */
bool entries_load(struct db *db, int64_t catalog, const uint32_t *numbers, size_t count, struct stack_table *table,
                  uint32_t *ids, struct err *err);
