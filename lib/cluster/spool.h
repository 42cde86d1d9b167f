/* A collector's queue of packed dumps on disk. They leave in the order in which they came. One that waits is never
 * dropped; one that was sent stays for a while, so that it can be sent again. Each is a file:
 *
 *     NUMBER           waits; its time is that of its arrival
 *     NUMBER.sent      its time is that of its sending
 *     NUMBER.resend    was sent, and waits to be sent again
 *     NUMBER.refused   the upstream would not take it; it stays, and takes room, until it is sent again
 *     NUMBER.damaged   failed its checksum, and is the operator's to remove
 *
 * It holds the XXH3 of the rest, the service's name with a NUL, and the packed dump. Thread: any; calls block, except
 * for spool_figures(). */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/file.h"
#include "lib/profile/envelope.h"

struct spool;

struct spool_limits {
    uint64_t max_bytes; /* spool-size */
    int64_t keep_ms;    /* spool-keep */
};

/* Bytes are those on disk. */
struct spool_figures {
    uint64_t waiting, waiting_bytes, kept, kept_bytes, refused, refused_bytes;
    int64_t oldest_ms; /* since when the first one waits, or TIME_NONE */
    uint64_t resends;  /* calls of spool_resend() */
};

/* Creates the folder if need be. */
bool spool_open(const char *dir, struct spool_limits limits, struct spool **out, struct err *err);
/* Accepts NULL. */
void spool_close(struct spool *spool);
struct spool_figures spool_figures(struct spool *spool);

/* A synced file that is not yet in the queue. */
struct spool_draft;

/* The costly part of adding a dump, which many threads can do at once. One that has been through this spool before
 * gives ERR_UNAVAILABLE. */
bool spool_draft_create(struct spool *spool, const struct envelope *envelope, struct bytes dump,
                        struct spool_draft **out, struct err *err);
/* Removes its file, unless that was added. Accepts NULL. */
void spool_draft_destroy(struct spool_draft *draft);
/* How many of the drafts, from the first, may be added. If not all, *err says why. A draft is taken while there is any
 * room, so the limit is passed by one packed dump at most, and none is too large. */
size_t spool_admit(struct spool *spool, struct spool_draft *const *drafts, size_t count, struct err *err);
/* Queues them durably. After a failure some may be queued. */
bool spool_add(struct spool *spool, struct spool_draft *const *drafts, size_t count, int64_t now_ms, struct err *err);

/* A zeroed one is empty, and has the number 0. */
struct spool_item {
    uint64_t number;
    const char *service;
    struct bytes packed; /* within one of the next two */
    struct file_content content;
    struct buf repacked;
};

/* The first that waits, if there is one. Its envelope says whether it is resent. A damaged or vanished file gives
 * ERR_DAMAGED, and leaves the queue. The caller ends *out even after a failure. */
bool spool_peek(struct spool *spool, struct spool_item *out, struct err *err);
void spool_item_deinit(struct spool_item *item);
/* A crash can undo this, and the packed dump is then sent twice. */
bool spool_mark_sent(struct spool *spool, const struct spool_item *item, int64_t now_ms, struct err *err);
bool spool_mark_refused(struct spool *spool, const struct spool_item *item, struct err *err);
/* Durably queues again what was sent at or after `since_ms`, and all that was refused. */
bool spool_resend(struct spool *spool, int64_t since_ms, uint64_t *count, struct err *err);
/* Makes `dir` a spool with all that the upstream has not taken yet. */
bool spool_backup(struct spool *spool, const char *dir, struct err *err);
/* Removes sent packed dumps that are past a limit. Returns when the next one will be, or TIME_NONE. */
int64_t spool_trim(struct spool *spool, int64_t now_ms);
