/* The agent's connection to the daemon. Calls block for as long as `patience` allows. Thread: one. */
#pragma once

#include "lib/base/symbol_quality.h"
#include "lib/runtime/agent/message.h"
#include "lib/runtime/agent/relay.h"
#include "lib/runtime/common/settings.h"

/* The owner zeroes it and sets the first six members, with an fd of -1. It connects when it is used, also again after
 * a failure. */
struct link {
    const struct runtime_settings *settings;
    const struct relay_address *relay; /* or NULL */
    bool is_lasting;                   /* it stays open until the process ends, and so tells the daemon of that */
    int (*patience)(void *context);    /* milliseconds to wait before asking again; 0 gives up */
    void *context;
    int fd;

    struct message request; /* the Upload or SymbolFile, which the caller writes */
    struct message framing;
    struct region input;
    int64_t moved_ms;  /* when bytes last went either way, by the monotonic clock */
    bool has_given_up; /* from then on, a request is only left with the kernel, for the daemon to read later */
    bool is_denied;    /* the socket's mode kept the last attempt out */
    /* Of the last request: */
    struct region receipt;    /* its Receipt message, if it had one */
    enum symbol_quality held; /* after a SymbolFile */
    bool refused;             /* the daemon will never take it */
};

void link_deinit(struct link *link);
bool link_connect(struct link *link, struct err *err);
void link_disconnect(struct link *link);
/* Whether the daemon has yet to read some of what was sent. */
bool link_is_unread(const struct link *link);
/* Each sends link->request and its payload, and waits for the answer. */
bool link_send_bytes(struct link *link, const struct bytes *parts, size_t count, struct err *err);
bool link_send_file(struct link *link, int fd, uint64_t size, struct err *err);
