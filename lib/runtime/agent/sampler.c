#include "lib/runtime/agent/agent.h"

#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

static bool take_dump(struct agent *agent, struct region *out) {
    const struct allocator *allocator = agent->allocator;
    struct err err;
    if (allocator->holds_locks)
        pthread_mutex_lock(&agent->dumping);
    bool ok = allocator->dump(out, &err);
    if (allocator->holds_locks)
        pthread_mutex_unlock(&agent->dumping);
    if (!ok)
        region_deinit(out);
    if (!ok && agent->settings->verbose)
        runtime_say("no dump: %s", err.msg);
    return ok;
}

/* Called and returns with agent->lock held, which it gives up meanwhile. */
static void report(struct agent *agent, struct report *last) {
    struct report next = {.sequence = last->sequence + 1,
                          .time_ms = MAX(time_now_ms(), last->time_ms + 1),
                          .exiting = agent->phase == AGENT_EXITING};
    /* A parent that left at once, as in daemon(), reported nothing: its allocations are this process's to report. */
    if (!last->sequence && getppid() != agent->parent)
        region_deinit(&agent->inherited);
    *last = next;
    pthread_mutex_unlock(&agent->lock);
    bool taken = take_dump(agent, &next.dump);
    pthread_mutex_lock(&agent->lock);
    if (taken)
        backlog_put(&agent->backlog, &next);
    else
        agent->backlog.dropped++;
    agent_set_phase(agent, next.exiting ? AGENT_SENDING : agent->phase);
}

void *sampler_run(void *argument) {
    struct agent *agent = argument;
    struct report last = {0};
    prctl(PR_SET_NAME, "memprofd-dump");
    if (!agent->allocator->uses_descriptors)
        agent_isolate_descriptors(agent);

    /* In a forked child this runs first, while the host holds still. */
    if (agent->parent)
        take_dump(agent, &agent->inherited);
    if (agent->settings->verbose)
        runtime_say("reporting %s profiles as %s", agent->allocator->name, agent->identity.process);

    pthread_mutex_lock(&agent->lock);
    agent_set_phase(agent, MAX(agent->phase, AGENT_RUNNING));
    int64_t due_ms = time_monotonic_ms() + agent->settings->interval_ms;
    while (agent->phase <= AGENT_EXITING) {
        if (agent->phase == AGENT_RUNNING && agent_wait(agent, due_ms))
            continue;
        int64_t start_ms = time_monotonic_ms();
        report(agent, &last);
        /* However short the interval, at most half of the time goes into dumps. */
        int64_t end_ms = time_monotonic_ms();
        due_ms = MAX(start_ms + agent->settings->interval_ms, end_ms + (end_ms - start_ms));
    }
    pthread_mutex_unlock(&agent->lock);
    return NULL;
}
