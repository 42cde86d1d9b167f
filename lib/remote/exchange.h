/* The connection to a daemon, and one POST and its response on it, through libcurl. */
#pragma once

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
/* For the calls from now on: replaces options.cancelled, and lets each fail that takes longer than that in all. */
bool remote_limit(struct remote *remote, const atomic_bool *cancelled, int64_t timeout_ms, struct err *err);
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

struct exchange {
    const char *path;
    const struct params *params;    /* go in the URL if there is a `body`, and otherwise are the body; may be NULL */
    const struct remote_file *body; /* gives zstd; its size may be that before compression; or NULL */
    const char *body_type;
    FILE *file; /* takes the file of a query; or NULL */
};

/* *answer starts as NULL, and the caller ends it even after a failure: a refusal can come with receipts. */
bool exchange_run(struct remote *remote, const struct exchange *exchange, json_t **answer, struct err *err);
