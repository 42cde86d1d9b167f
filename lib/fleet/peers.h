/* The other daemons that this one answers with, and the way to them, which the daemon provides. Thread: any. */
#pragma once

#include "lib/base/json.h"
#include "lib/base/params.h"
#include "lib/base/text.h"

#include <stdatomic.h>
#include <stdio.h>

enum { PEERS_MAX = 64 };
/* Daemons work together only if this is the same. It rises with any change in what the calls of this folder send. */
enum { PEER_PROTOCOL = 1 };

struct peer_request {
    size_t peer; /* its place in the list */
    const char *command;
    const struct params *params;
    FILE *body; /* takes the file of a command that gives one; else NULL */
    int64_t timeout_ms;
    const atomic_bool *cancelled;
};

struct peers {
    size_t count;
    const char *urls[PEERS_MAX];
    int64_t timeout_ms;
    /* Blocks. The caller owns *answer. */
    bool (*ask)(struct peers *peers, const struct peer_request *request, json_t **answer, struct err *err);
    _Atomic int64_t stalled_ms[PEERS_MAX]; /* when it last let a probe time out, by the steady clock; else 0 */
};
