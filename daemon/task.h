/* Background work that runs when it is due, one run at a time, and sleeps while nothing is. Thread: the loop's. */
#pragma once

#include "daemon/daemon.h"

#include <stdatomic.h>

/* The owner zeroes it and sets the first four members. */
struct task {
    void (*run)(void *context);  /* on a worker */
    void (*done)(void *context); /* afterwards on the loop */
    void *context;
    enum pool_kind pool;

    struct daemon *daemon;
    struct settings *settings; /* those of the latest run */
    atomic_bool stopping;      /* a run should begin nothing new */
    atomic_bool cancelled;     /* a run should end now */
    bool running, overdue;
    uv_timer_t timer;
    struct work_item job;
};

void task_init(struct task *task, struct daemon *daemon);
void task_deinit(struct task *task);
/* Makes a run start after `delay_ms`, unless one is planned to start sooner. */
void task_schedule(struct task *task, int64_t delay_ms);
/* As in struct daemon_part. */
void task_stop(struct task *task, bool now);
