/* Passes the reports that `run` has read on to a daemon, if there is one, with the binaries that it lacks. */
#pragma once

#include "client/connection.h"
#include "client/run/binaries.h"

/* It borrows the options and both paths. A zeroed one can be ended. */
struct relay {
    const char *socket; /* NULL for a daemon that is reached over HTTP */
    const char *scratch;

    struct connection *connection;
    struct scraped_list backlog;
    size_t backlog_bytes, lost;
    struct err trouble;
    int64_t rest_until_ms; /* a daemon in trouble is left alone for a while */
    bool was_reached;
};

/* Chooses the daemon, so it must come before the variables are set for the command. */
bool relay_init(struct relay *relay, const struct params *options, const char *socket, const char *scratch,
                struct err *err);
void relay_deinit(struct relay *relay);
/* Keeps a copy. The oldest reports give way when too many wait. */
void relay_add(struct relay *relay, const struct scraped *report);
/* Sends one report at most. Returns the time until it has more to do, or TIME_NONE. */
int64_t relay_step(struct relay *relay, struct binaries *binaries);
/* Sends the rest while the daemon answers in that time, and says what it did not get. */
void relay_finish(struct relay *relay, struct binaries *binaries, int patience_ms);

static inline bool relay_has_delivered_all(const struct relay *relay) {
    return relay->was_reached && !relay->lost;
}
