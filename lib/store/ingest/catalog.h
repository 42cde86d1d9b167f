/* The in-memory indexes that give a dump's stacks their numbers in a catalog. Thread: any.
 *
 * A new entry gets its number at once, and waits here until the next commit of that catalog writes it. Whenever memory
 * may differ from the database in any other way, after a failed commit or a sweep, the index is retired: the next
 * user reads a fresh one, and a dump that was numbered by the old one is numbered again. */
#pragma once

#include "lib/profile/stack_table.h"
#include "lib/store/db/state.h"

struct catalog;

/* Drops indexes that are not in use, the oldest first, until at most `bytes` are held. */
void catalog_cache_trim(struct catalog_cache *cache, uint64_t bytes);
/* Retires the index, if there is one. The caller holds the store's write lock. */
void catalog_cache_retire(struct catalog_cache *cache, const char *service, const struct build_id *build);

/* Finds or reads the index, which stays until catalog_release(). That accepts NULL. */
bool catalog_acquire(struct store *store, const char *service, const struct build_id *build, struct catalog **out,
                     struct err *err);
void catalog_release(struct store *store, struct catalog *catalog);
bool catalog_is_retired(const struct catalog *catalog);

/* numbers[i] becomes the number of the stack with hashes[i], or ID_NONE. Returns how many have none. */
size_t catalog_find(struct catalog *catalog, const struct hash128 *hashes, size_t count, uint32_t *numbers);
/* numbers[i] becomes the number of the table's stack i. */
bool catalog_number(struct catalog *catalog, const struct stack_table *table, uint32_t *numbers, struct err *err);
/* Writes the waiting entries to the catalog with that row id. Unless the transaction is then committed, the index
 * must be retired. */
bool catalog_write(struct catalog *catalog, struct db *db, int64_t id, struct err *err);
/* Of the paths under which a written module has been seen, keeps the least, and likewise of the times. */
bool catalog_write_module(struct catalog *catalog, struct db *db, int64_t id, const struct module *module,
                          int64_t time_ms, struct err *err);
