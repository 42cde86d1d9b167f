/* What a Pyroscope client says about its profile: in the URL of its POST /ingest, or in the labels of a push. */
#pragma once

#include "lib/base/params.h"
#include "lib/profile/envelope.h"
#include "proto/pyroscope_push.pb-c.h"

struct pyroscope_sender {
    const char *address;
    const char *tenant, *user_agent; /* those headers, or NULL */
};

/* In both, *out starts as ENVELOPE_INIT, and the caller ends it even after a failure. */
bool pyroscope_read_url(const struct params *params, const struct pyroscope_sender *sender, struct envelope *out,
                        struct err *err);
bool pyroscope_read_series(const Push__V1__RawProfileSeries *series, const struct pyroscope_sender *sender,
                           struct envelope *out, struct err *err);
