/* The sampler's one lock. Whoever holds it runs on a stack of ours, with signals blocked and cancellation off, so a
 * small stack, a handler that allocates and a collector that suspends threads all do no harm.
 *
 * It is not held across fork(), where it could deadlock with the program's own locks. What it guards is instead
 * written in an order that leaves a child, copied at any moment, able to repair it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Set while the thread is inside the sampler. What it allocates then is not the program's. */
extern __thread bool thread_is_inside __attribute__((visibility("hidden")));

/* Once, before all else. */
bool lock_init(void);
/* It leaves errno and the floating-point flags as they were. */
void lock_run(void (*work)(void *context), void *context);
/* From now on lock_run() does nothing. Returns when no thread has a system call of it still to make. */
void lock_close(void);

enum lock_history { LOCK_SAME_PROCESS, LOCK_FORKED, LOCK_FORKED_WHILE_HELD };
/* With the lock held: whether this is the first time since a fork, by whatever call that was made. */
enum lock_history lock_take_history(void);

/* For reading without the lock: what was read holds if this is even, and the same before and after. */
uint64_t lock_version(void);
