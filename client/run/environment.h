/* The variables with which `run` loads and sets up the profiler. They are set in our own environment. */
#pragma once

#include "lib/base/params.h"

/* --service, --label, --interval, --sample-bytes and --touch. */
extern const struct param_spec environment_params[];

/* Checks those options. `library` goes first in LD_PRELOAD. */
bool environment_prepare(const struct params *options, const char *command, const char *socket, const char *library,
                         struct err *err);
/* How long the end of the run waits for a daemon that does not answer. */
bool environment_exit_timeout(int *out_ms, struct err *err);
/* Once the command has started, so that our own helpers are not profiled. */
void environment_drop_preload(void);
