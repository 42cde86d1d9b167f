/* libmemprofd-agent: two threads inside the user's program. The sampler takes a dump at each interval and puts it in
 * the backlog; the courier sends the backlog to the daemon. The host's threads enter only through host.c, at its
 * start, at a fork and at its exit, and never wait there without a deadline. */
#pragma once

#include "lib/runtime/agent/allocator.h"
#include "lib/runtime/agent/backlog.h"
#include "lib/runtime/common/identity.h"
#include "lib/runtime/common/settings.h"

#include <pthread.h>
#include <sys/types.h>

enum agent_phase {
    AGENT_FORKED, /* the sampler is recording what the process has inherited */
    AGENT_RUNNING,
    AGENT_EXITING, /* the host waits for the last dump */
    AGENT_SENDING, /* the host waits for the courier */
    AGENT_DONE,
};

/* The agent in one life of one process. A forked child makes a new one in the same place. */
struct agent {
    const struct runtime_settings *settings;
    const struct allocator *allocator;
    pid_t pid, parent; /* parent is 0 unless this one was forked */
    struct identity identity;
    struct region inherited; /* a dump from the moment of the fork; constant from the first report on */
    pthread_mutex_t dumping; /* held while the allocator's locks are */

    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t changed;
    enum agent_phase phase;
    struct backlog backlog;
    bool delivered; /* the daemon has acknowledged a dump */
};

#define AGENT_FOREVER INT64_MAX

/* With agent->lock held: waits for a change, and is false once the monotonic clock has passed the deadline. */
bool agent_wait(struct agent *agent, int64_t deadline_ms);
void agent_set_phase(struct agent *agent, enum agent_phase phase);
/* Gives the calling thread a table of descriptors of its own, in which none of the host's is open. The host can then
 * close or reuse any number, sees none of ours, and its children inherit none. */
void agent_isolate_descriptors(const struct agent *agent);

/* The two threads. Each takes the agent. */
void *sampler_run(void *argument);
void *courier_run(void *argument);
