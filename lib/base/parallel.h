/* Splits one piece of work over several threads, which end with it. A thread works alone until it is given more, so a
 * daemon's workers and a library's callers start no threads by surprise. Tasks work alone, unless there is only one. */
#pragma once

#include "lib/base/err.h"

#include <stddef.h>

enum { PARALLEL_MAX = 32 };

/* The cores that this process may use, up to 8: each thread costs memory, and more soon gain nothing. */
size_t parallel_cores(void);
/* How many threads, itself included, the calling thread may use from now on. More than PARALLEL_MAX count as that. */
void parallel_allow(size_t threads);
/* Has its threads start on other cores than its own. The kernel often queues a new thread behind its creator for some
 * milliseconds, which is as long as many a run takes. The daemon's sandbox forbids this, also for the symbolizer. */
void parallel_start_apart(void);

/* `worker` is below PARALLEL_MAX, and no two tasks run with the same one at a time. */
typedef bool parallel_task_fn(void *context, size_t worker, size_t task, struct err *err);

/* Begins the tasks 0 to count - 1 in order. After a failure no further ones begin, and the error is that of the first
 * task that failed. Threads that cannot be started are done without. */
bool parallel_run(size_t count, parallel_task_fn *run, void *context, struct err *err);
/* From a task: waits until all earlier tasks have ended, so that what it does next happens in their order. */
void parallel_await_turn(void);

/* One of at most PARALLEL_MAX consecutive parts of some items. */
struct range {
    size_t part, first, end;
};

typedef bool parallel_range_fn(void *context, struct range range, struct err *err);

/* A part for each thread, unless the items are too few to be worth it. There is always a part 0. */
size_t parallel_parts(size_t items);
bool parallel_ranges(size_t items, parallel_range_fn *run, void *context, struct err *err);
