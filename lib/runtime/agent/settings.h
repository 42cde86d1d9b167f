/* What the environment tells the agent. docs/agent.md describes each variable. */
#pragma once

#include "lib/profile/envelope.h"

#include <limits.h>

struct agent_settings {
    char socket[PATH_MAX]; /* absolute, or "" if only the system's daemon comes into question */
    bool socket_is_stated; /* otherwise the system's daemon stands in while this socket does not exist */
    char service[SERVICE_MAX_BYTES + 1];
    struct label labels[LABELS_MAX]; /* point into label_text */
    size_t label_count;
    char label_text[LABELS_MAX * (LABEL_KEY_MAX_BYTES + LABEL_VALUE_MAX_BYTES + 2)];
    int64_t interval_ms, exit_timeout_ms;
    bool follows_forks, verbose;
};

/* Fills the zeroed *out. Errors name the variable, and leave `verbose` valid. */
bool agent_settings_read(struct agent_settings *out, struct err *err);
/* Writes a line to standard error, without stdio's locks and buffers. */
void agent_say(const char *fmt, ...) PRINTF_LIKE(1);
