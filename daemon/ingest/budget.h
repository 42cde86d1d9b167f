/* The memory that dumps occupy between their first byte and their commit. Senders wait when it is used up.
 *
 * A dump claims its whole size at once where that is known, so that those admitted can finish. When the shared
 * amount is full, one dump of any size may overflow it, and that is the one which has waited longest. So nobody
 * starves, half-received dumps cannot deadlock, and a huge dump does not keep small ones out. While anybody waits, slow
 * senders lose the part of their claim that they have not filled. Thread: the loop's. */
#pragma once

#include "lib/base/buf.h"

#include <sys/queue.h>
#include <uv.h>

/* The owner zeroes it and sets the first three members. The callbacks must not call into the budget. */
struct claim {
    void (*granted)(void *context); /* it has stopped waiting */
    void (*evicted)(void *context); /* it has overflowed for too long: give it back soon */
    void *context;
    struct buf memory; /* the owner fills it, up to `bytes` */
    size_t bytes;      /* granted */

    enum { CLAIM_UNLISTED, CLAIM_WAITING, CLAIM_FILLING } state;
    size_t wanted, len_at_check;
    bool checked;
    unsigned slow_checks;
    TAILQ_ENTRY(claim) link;
};

struct budget;

bool budget_create(uv_loop_t *loop, size_t limit_bytes, struct budget **out, struct err *err);
/* After the loop has ended and its handles are closed. Accepts NULL. */
void budget_destroy(struct budget *budget);
void budget_set_limit(struct budget *budget, size_t limit_bytes);

/* Raises the claim towards `bytes`, which is more than it holds, and makes room in its memory. Afterwards it has room
 * for at least one more byte, or else it waits. Fails only when memory is short. */
bool budget_claim(struct budget *budget, struct claim *claim, size_t bytes, struct err *err);
/* The dump is complete, and keeps what it has filled. */
void budget_seal(struct budget *budget, struct claim *claim);
/* Ends the claim, in any state, and takes its memory for another. */
void budget_return(struct budget *budget, struct claim *claim);
/* Frees the memory that is kept for reuse. */
void budget_release_memory(struct budget *budget);

size_t budget_used_bytes(const struct budget *budget);
size_t budget_waiting(const struct budget *budget);
