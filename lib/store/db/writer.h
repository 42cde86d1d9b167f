/* Transactions on the one connection that writes, and the room on the disk that is held back for removing data. */
#pragma once

#include "lib/store/db/reader.h"
#include "lib/store/db/state.h"

enum write_flag {
    WRITE_DURABLE = 1, /* without it, the transaction may be lost, whole, in a power cut */
    WRITE_REMOVES = 2, /* it may use the reserve on a full disk, and is then run a second time */
};

typedef bool write_fn(struct db *db, void *context, struct err *err);

void store_lock_writer(struct store *store);
void store_unlock_writer(struct store *store);
/* Runs `write` in a transaction, and commits it unless that fails. */
bool store_write(struct store *store, unsigned flags, write_fn *write, void *context, struct err *err);
/* The same for a caller that has locked the writer. */
bool store_write_locked(struct store *store, unsigned flags, write_fn *write, void *context, struct err *err);
/* Moves the write-ahead log into the database and empties it, unless a reader still needs it. Says if it did. */
bool store_empty_log(struct store *store);
/* Holds back up to that many bytes, as far as the disk has them to spare. */
void store_make_reserve(struct store *store, uint64_t most_bytes);
/* Keeps the trusted time for the next start. */
bool store_note_time(struct store *store, int64_t trusted_ms, struct err *err);

/* One step of upkeep. Each task runs under the upkeep lock, and either does a bounded amount and sets `worked`, or
 * lowers `next_ms` to when it will have some. */
struct upkeep {
    struct store *store;
    struct store_reader *reader;
    struct store_limits limits;
    int64_t now_ms, trusted_ms;
    bool purging;  /* a tombstone has yet to be purged */
    bool troubled; /* an earlier task of this round has failed */
    bool worked;
    int64_t next_ms;
};

typedef bool upkeep_fn(struct upkeep *upkeep, struct err *err);

/* Runs a transaction, and moves the reader on past it. None of the reader's rows may be open. */
bool upkeep_write(struct upkeep *upkeep, unsigned flags, write_fn *write, void *context, struct err *err);
/* Asks to be called again once the trusted clock shows that time. */
void upkeep_wake_at(struct upkeep *upkeep, int64_t trusted_ms);

/* How many things a step may remove that each put so many bytes into the log. On a full disk that must fit into the
 * reserve. */
static inline size_t store_step_size(const struct store *store, size_t bytes_each) {
    enum { LOG_BYTES = 16 << 20 };
    return 1 + ((store->reserve_spent ? store->reserve_bytes / 4 : LOG_BYTES) / bytes_each);
}
