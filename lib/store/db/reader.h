/* One consistent view of the store on a connection of its own. Thread: one at a time. Keep it briefly, as the
 * write-ahead log cannot shrink under it. */
#pragma once

#include "lib/base/err.h"

#include <stdatomic.h>

struct store;
struct store_reader;

/* Once *cancelled, which may be NULL, is set, calls on the reader fail with ERR_CANCELLED. */
bool store_reader_open(struct store *store, const atomic_bool *cancelled, struct store_reader **out, struct err *err);
/* Takes the address of the pointer, which may be NULL, so that it serves SCOPED. */
void store_reader_close(struct store_reader **reader);

/* Ends a reader's view of the store. It must be refreshed before it reads again. False if it cannot be. */
bool store_reader_pause(struct store_reader *reader);
/* Moves a reader on to the newest state of the store. */
bool store_reader_refresh(struct store_reader *reader, struct err *err);
void store_close_idle_readers(struct store *store);
