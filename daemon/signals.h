/* SIGTERM, SIGINT and SIGHUP as events of the loop. They stay blocked in every thread for the life of the process, so
 * one that comes while the daemon starts waits for the loop, and one that comes after the loop is dropped. */
#pragma once

#include "lib/base/err.h"

#include <uv.h>

struct signals {
    void (*on_signal)(void *context, int number);
    void *context;
    int fd;
    uv_poll_t poll;
};

/* Call it before there is any other thread, a library's included, so that all inherit the mask. */
bool signals_init(struct signals *signals, struct err *err);
/* Does not keep the loop alive. The loop's owner closes the handle before signals_deinit(). */
bool signals_watch(struct signals *signals, uv_loop_t *loop, struct err *err);
void signals_deinit(struct signals *signals);
