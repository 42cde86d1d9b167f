/* The file that upstream-credentials names, for NATS: a .creds file, or one line with USER:PASSWORD or a token. */
#pragma once

#include "lib/base/err.h"

#include <nats/nats.h>

/* A zeroed one is empty. */
struct credentials {
    char *jwt, *seed; /* of a .creds file */
    char *secret;     /* of any other */
};

/* The options borrow *out, which the caller ends even after a failure. */
bool credentials_apply(const char *path, struct credentials *out, natsOptions *options, struct err *err);
void credentials_deinit(struct credentials *credentials);
