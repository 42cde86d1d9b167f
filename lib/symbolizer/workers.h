/* Tasks on every core. */
#pragma once

#include "lib/base/err.h"

#include <stddef.h>

enum { WORKERS_MAX = 8 };

/* `worker` is below WORKERS_MAX, and no two tasks run with the same one at a time. */
typedef bool task_fn(void *context, size_t worker, size_t task, struct err *err);

/* Runs the tasks 0 to count - 1. After a failure no further ones begin. */
bool workers_run(size_t count, task_fn *run, void *context, struct err *err);
