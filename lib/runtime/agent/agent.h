/* libmemprofd-agent: two threads inside the user's program. The dumper takes a dump whenever one is due and puts it in
 * the backlog; the courier sends the backlog to the daemon. The host's threads enter only through host.c and hooks.c,
 * and never wait there without a deadline. */
#pragma once

#include "lib/runtime/agent/allocator.h"
#include "lib/runtime/agent/backlog.h"
#include "lib/runtime/agent/relay.h"
#include "lib/runtime/common/identity.h"
#include "lib/runtime/common/settings.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

enum agent_phase {
    AGENT_INHERITING, /* the dumper is recording what was allocated before this life */
    AGENT_RUNNING,
    AGENT_EXITING, /* the host waits for the last dump */
    AGENT_SENDING, /* the host waits for the courier */
    AGENT_DONE,
};

/* The agent in one life of one process. The next life, as in a forked child, makes a new one in the same place. */
struct agent {
    const struct runtime_settings *settings;
    const struct allocator *allocator;
    pid_t pid;
    struct identity identity;
    int64_t born_ms; /* by the monotonic clock */
    bool is_child, is_root;
    bool inherits;                               /* the allocator has counted what an earlier life reports */
    struct stat standard_error;                  /* as it was at the start */
    struct relay_address relay, ancestors_relay; /* its own if it is root, and the nearest such ancestor's */
    struct region inherited; /* a dump from the start of this life; constant from AGENT_RUNNING on */
    pthread_mutex_t dumping; /* held while the allocator's locks are */
    _Atomic pid_t dumper, courier;
    atomic_bool has_forked;
    atomic_bool has_new_child; /* until the dumper has noticed */

    pthread_mutex_t lock; /* over changes of all that follows */
    pthread_cond_t changed;
    _Atomic enum agent_phase phase;
    struct backlog backlog;
    struct agent_report
        unsent; /* the last report, if the daemon may have had others and has not acknowledged this one */
    _Atomic uint64_t sequence; /* of the latest dump that was begun */
    bool is_connecting;        /* the courier has yet to use root's right to connect */
    atomic_bool is_complete;   /* the daemon has acknowledged the last dump */
};

#define AGENT_FOREVER INT64_MAX

/* With agent->lock held: waits for a change, and is false once the monotonic clock has passed the deadline. */
bool agent_wait(struct agent *agent, int64_t deadline_ms);
/* With agent->lock held. A phase that is over does not come back. */
void agent_advance(struct agent *agent, enum agent_phase phase);
/* Gives the calling thread a table of descriptors of its own, in which none of the host's is open. The host can then
 * close or reuse any number, sees none of ours, and its children inherit none. False before Linux 5.9. */
bool agent_isolate_descriptors(const struct agent *agent);
/* Writes a line to the host's standard error, from a thread that has its own descriptors. */
void agent_complain(const struct agent *agent, const char *text);

/* The two threads. Each takes the agent. */
void *dumper_run(void *argument);
void *courier_run(void *argument);
