/* One POST and its response, through libcurl. */
#pragma once

#include "lib/remote/remote.h"

struct exchange {
    const char *path;
    const struct params *params;    /* go in the URL if there is a `body`, and otherwise are the body; may be NULL */
    const struct remote_file *body; /* gives zstd; its size may be that before compression; or NULL */
    const char *body_type;
    FILE *file; /* takes the file of a query; or NULL */
};

/* *answer starts as NULL, and the caller ends it even after a failure: a refusal can come with receipts. */
bool exchange_run(struct remote *remote, const struct exchange *exchange, json_t **answer, struct err *err);
