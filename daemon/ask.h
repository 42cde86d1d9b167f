/* Runs a query (lib/commands/common/query.h) on a worker, for any transport. A file that it gives is spooled, so a slow
 * reader holds no worker. Thread: the loop's. */
#pragma once

#include "daemon/daemon.h"

/* It lasts for the call that it is given to. */
struct reply {
    const struct err *err; /* NULL on success; otherwise the rest is empty */
    const json_t *answer;
    struct buf json; /* the answer as text; to keep it, copy the struct and zero this one */
    /* The first file_bytes of this descriptor are the file; -1 if the command gives none. Read it with pread() or
     * sendfile() from offset 0. To keep it, set this to -1, and close it later. */
    int file;
    uint64_t file_bytes;
};

/* Called once, from the loop and never from inside ask_start(). The ask is gone when it returns. */
typedef void reply_fn(void *context, struct reply *reply);

/* For a response that has no place for warnings: fails with ERR_UNAVAILABLE if the answer of a daemon that has peers
 * lacks some of them. Accepts NULL. */
bool answer_require_whole(const json_t *answer, struct err *err);

struct ask;

/* `rights` is a sum of enum right. Takes over *params and leaves it empty, even on failure. An unknown command, a
 * missing right and a bad parameter all come as replies. */
bool ask_start(struct daemon *daemon, const char *command, struct params *params, unsigned rights, reply_fn *on_reply,
               void *context, struct ask **out, struct err *err);
/* For an asker that has gone before its reply: the query stops soon, and no reply follows. Accepts NULL. */
void ask_cancel(struct ask *ask);
/* Whether this is an operator's question, which is answered even when max-connections are busy. */
bool ask_may_use_reserve(const char *command, unsigned rights);
