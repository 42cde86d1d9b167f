/* A daemon's HTTP API from the client's side. Calls block, and keep the connection for the next one. A daemon that is
 * away gives ERR_UNAVAILABLE; its own refusals keep their cause, message and offset. Thread: one at a time. */
#pragma once

#include "lib/profile/envelope.h"
#include "lib/wire/http.h"

#include <stdatomic.h>

struct remote;

struct remote_options {
    const char *url;              /* http:// or https://, perhaps with the path under which a proxy serves it */
    const char *token_file;       /* holds a bearer token; or NULL */
    const char *token;            /* used if there is no such file; or NULL */
    const char *ca_file;          /* certificates to trust instead of the system's; or NULL */
    const char *ca_setting;       /* how the user gives that, for messages; it outlasts the remote */
    const atomic_bool *cancelled; /* once set, calls fail with ERR_CANCELLED within a second; may be NULL */
    int64_t silence_ms;           /* a call fails once nothing has moved for this long; 0 is no limit */
};

/* Copies what it needs of the options, and connects on first use. */
bool remote_open(const struct remote_options *options, struct remote **out, struct err *err);
/* Accepts NULL. */
void remote_close(struct remote *remote);
/* Whether the last call's error is a memprofd's own verdict on what it was sent, and not one about the address or the
 * token, nor a proxy's or the network's. */
bool remote_has_refused(const struct remote *remote);
/* Whether the last call failed as the daemon got no token that it knows. */
bool remote_lacks_token(const struct remote *remote);

#define REMOTE_SIZE_UNKNOWN UINT64_MAX

/* A file to send. It is read once, and compressed as it goes. */
struct remote_file {
    uint64_t size;
    /* Gives up to `room` further bytes; *got is 0 at the end. */
    bool (*read)(void *context, uint8_t *into, size_t room, size_t *got, struct err *err);
    void *context;
};

/* A file that reads *rest, which shrinks as it does. */
struct remote_file remote_file_over(struct bytes *rest);

/* `body` takes the file of a command that gives one, and is NULL for the others. The caller owns *answer. */
bool remote_query(struct remote *remote, const char *command, const struct params *params, FILE *body, json_t **answer,
                  struct err *err);
/* The envelope arrives unchanged. `on_receipt` is called for each stored dump, also when a later one is refused. */
bool remote_send_dumps(struct remote *remote, const struct envelope *envelope, const struct remote_file *file,
                       http_receipt_fn *on_receipt, void *context, struct err *err);
/* The same for a dump that is packed already; see lib/cluster/packed_dump.h. */
bool remote_send_packed(struct remote *remote, struct bytes packed, http_receipt_fn *on_receipt, void *context,
                        struct err *err);
/* `part_of` is NULL, or the binary that this .dwo file belongs to. The caller owns *answer. */
bool remote_send_symbols(struct remote *remote, const char *name, const struct build_id *part_of,
                         const struct remote_file *file, json_t **answer, struct err *err);
