/* Passes the reports that `run` has read on to a daemon, if there is one, with the binaries that it lacks. */
#pragma once

#include "client/connection.h"
#include "client/run/binaries.h"

/* The owner zeroes it and sets the first three members, which it borrows. */
struct relay {
    const struct params *options;
    const char *socket; /* NULL for a daemon that is reached over HTTP */
    const char *scratch;

    struct connection *connection;
    int64_t rest_until_ms; /* a daemon in trouble is left alone for a while */
    bool has_delivered, has_failed;
};

void relay_deinit(struct relay *relay);
/* A failure is said once. Later reports hold all that a lost one had allocated. */
void relay_send(struct relay *relay, const struct scraped *report, struct binaries *binaries);
