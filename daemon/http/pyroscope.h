/* What a Pyroscope client says about its profile, in the URL of its POST /ingest. */
#pragma once

#include "lib/base/params.h"
#include "lib/profile/envelope.h"

/* `client` is its IP address. *out starts as ENVELOPE_INIT, and the caller ends it even after a failure. */
bool pyroscope_read_envelope(const struct params *params, const char *client, struct envelope *out, struct err *err);
