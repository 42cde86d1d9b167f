/* The agent's connection to the daemon. Calls block, but give up on a daemon that is silent for long. Thread: one. */
#pragma once

#include "lib/runtime/agent/message.h"
#include "lib/runtime/common/settings.h"

/* Start from LINK_INIT. It connects when it is used, also again after a failure. */
struct link {
    const struct runtime_settings *settings;
    int fd;
    struct message request; /* the Upload or SymbolFile, which the caller writes */
    struct message framing;
    struct region input;
    /* Of the last request: */
    struct region receipt; /* its Receipt message, if it had one */
    struct region answer;  /* its JSON */
    bool refused;          /* the daemon will never take it */
};

#define LINK_INIT(runtime_settings) {.settings = (runtime_settings), .fd = -1}

void link_deinit(struct link *link);
/* Each sends link->request and its payload, and waits for the answer. */
bool link_send_bytes(struct link *link, const struct bytes *parts, size_t count, struct err *err);
bool link_send_file(struct link *link, int fd, uint64_t size, struct err *err);
