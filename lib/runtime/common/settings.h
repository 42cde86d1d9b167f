/* What the environment tells the agent and the sampler. docs/agent.md describes each variable. */
#pragma once

#include "lib/base/names.h"
#include "lib/base/times.h"

#include <limits.h>
#include <unistd.h>

struct runtime_settings {
    char socket[PATH_MAX]; /* absolute, or "" if only the system's daemon comes into question */
    bool socket_is_stated; /* otherwise the system's daemon stands in while this socket does not exist */
    char service[SERVICE_MAX_BYTES + 1];
    struct label labels[LABELS_MAX]; /* point into label_text */
    size_t label_count;
    char label_text[LABELS_MAX * (LABEL_KEY_MAX_BYTES + LABEL_VALUE_MAX_BYTES + 2)];
    int64_t interval_ms, exit_timeout_ms;
    bool exit_timeout_is_stated;
    bool follows_forks, verbose;
};

/* Fills the zeroed *out. Errors name the variable, and leave `verbose` valid. */
bool runtime_settings_read(struct runtime_settings *out, struct err *err);
/* Where the daemon listens now. */
const char *runtime_socket(const struct runtime_settings *settings);

/* A variable's value, or NULL. Empty counts as unset, and a privileged program takes none from whoever starts it. */
const char *runtime_variable(const char *name);
/* Reads 0 or 1, and leaves *out alone if the variable is unset. */
bool runtime_switch(const char *name, bool *out, struct err *err);

/* Writes a line to standard error, without stdio's locks and buffers. It starts with runtime_name, which each library
 * defines. */
#define runtime_say(...) runtime_say_to(STDERR_FILENO, __VA_ARGS__)
void runtime_say_to(int fd, const char *fmt, ...) PRINTF_LIKE(2);
extern const char runtime_name[];
