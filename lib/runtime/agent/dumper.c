/* Decides when a dump is due, and takes it with the process's memory figures. */
#include "lib/base/cgroup.h"
#include "lib/base/file.h"
#include "lib/runtime/agent/agent.h"

#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

/* The first report comes early, so that a process that is soon killed leaves a trace. */
enum { FIRST_REPORT_MS = 1000 };
/* The resident size is looked at often while it moves, and seldom while it stands still. */
enum { FAST_LOOK_MS = 20, SLOW_LOOK_MS = 250 };
/* To learn how much is shared, the kernel walks the page tables, which may take one part in so many of the time. The
 * first look after a fork comes before the child's first report. */
enum { SHARING_LOOK_MS = 500, SHARING_LOOK_PARTS = 200 };
enum { NOTABLE_GROWTH_BYTES = 8 << 20, NEAR_LIMIT_PARTS = 5, LEAST_STEP_PARTS = 100 };

struct dumper {
    struct agent *agent;
    struct agent_report last;
    int64_t due_ms, rested_ms; /* when the next dump is due, and the earliest that it may begin */
    int64_t look_ms;
    uint64_t seen_rss, dumped_rss;
    int64_t sharing_look_ms; /* when to look next at what is shared, or 0 */
};

static bool take_dump(struct agent *agent, struct region *out) {
    const struct allocator *allocator = agent->allocator;
    struct err err;
    if (!allocator->dumps_in_copy)
        pthread_mutex_lock(&agent->dumping);
    bool ok = allocator->dump(out, &err);
    if (!allocator->dumps_in_copy)
        pthread_mutex_unlock(&agent->dumping);
    if (!ok)
        region_deinit(out);
    if (!ok && agent->settings->verbose)
        runtime_say("no dump: %s", err.msg);
    return ok;
}

/* An allocator also counts pages that were never touched, are swapped out, or are shared with a child. So what it
 * claims is scaled down to the anonymous memory that is resident. */
static void add_allocators_parts(struct memory_figures *memory, struct allocator_usage usage) {
    uint64_t anonymous =
        memory->bytes[MEMORY_RESIDENT] - MIN(memory->bytes[MEMORY_FILES], memory->bytes[MEMORY_RESIDENT]);
    uint64_t claimed = MAX(usage.held_bytes, usage.allocated_bytes), resident = MIN(claimed, anonymous);
    if (!claimed || !memory_knows(memory, MEMORY_RESIDENT))
        return;
    uint64_t heap = MIN(resident, (uint64_t)((double)usage.allocated_bytes * ((double)resident / (double)claimed)));
    memory_set(memory, MEMORY_HEAP, heap);
    if (usage.held_bytes)
        memory_set(memory, MEMORY_ALLOCATOR, resident - heap);
}

static uint64_t notable_change(uint64_t bytes) {
    return MAX(bytes / 4, NOTABLE_GROWTH_BYTES);
}

/* The part of the process's pages that counts in other processes. */
static uint64_t others_share(uint64_t rss, const struct memory_figures *memory) {
    return rss - MIN(rss, memory->bytes[MEMORY_RESIDENT]);
}

/* The looks at what is shared go on for as long as that is much. */
static void read_memory(struct dumper *dumper, int self, uint64_t *rss, struct memory_figures *memory) {
    int64_t start_ms = time_monotonic_ms();
    (void)procfs_read_rss(self, rss);
    (void)procfs_read_memory(self, memory);
    int64_t pause_ms = MAX(SHARING_LOOK_MS, SHARING_LOOK_PARTS * (time_monotonic_ms() - start_ms));
    bool is_shared = others_share(*rss, memory) >= NOTABLE_GROWTH_BYTES;
    dumper->sharing_look_ms = is_shared ? start_ms + pause_ms : 0;
}

static void measure(struct dumper *dumper, struct memory_figures *memory) {
    struct agent *agent = dumper->agent;
    SCOPED(fd_scoped) int self = procfs_open(0);
    struct cgroup cgroup;
    read_memory(dumper, self, &dumper->dumped_rss, memory);
    if (cgroup_find(&cgroup, self, self))
        (void)cgroup_read_limit(&cgroup, memory);
    /* Last, since what a growing heap gains meanwhile is scaled away, whereas what it lacked would count as other. */
    pthread_mutex_lock(&agent->dumping);
    struct allocator_usage usage = agent->allocator->usage();
    pthread_mutex_unlock(&agent->dumping);
    add_allocators_parts(memory, usage);
}

/* Called and returns with agent->lock held, which it gives up meanwhile. */
static void report(struct dumper *dumper) {
    struct agent *agent = dumper->agent;
    int64_t start_ms = time_monotonic_ms();
    struct agent_report next = {.sequence = ++agent->sequence,
                                .time_ms = MAX(time_now_ms(), dumper->last.time_ms + 1),
                                .exiting = agent->phase == AGENT_EXITING};
    pthread_mutex_unlock(&agent->lock);
    measure(dumper, &next.memory);
    bool taken = take_dump(agent, &next.dump);
    /* However short the interval, at most half of the time goes into dumps. */
    int64_t busy_ms = 2 * (time_monotonic_ms() - start_ms);
    next.interval_ms = MAX(agent->settings->interval_ms, busy_ms);
    dumper->rested_ms = start_ms + busy_ms;
    dumper->due_ms = start_ms + next.interval_ms;
    dumper->last = next;
    pthread_mutex_lock(&agent->lock);
    if (taken)
        backlog_put(&agent->backlog, &next);
    else
        agent->backlog.dropped++;
    agent_advance(agent, next.exiting ? AGENT_SENDING : AGENT_RUNNING);
}

static uint64_t read_rss(void) {
    SCOPED(fd_scoped) int self = procfs_open(0);
    uint64_t rss = 0;
    (void)procfs_read_rss(self, &rss);
    return rss;
}

/* In the last fifth below the limit, each halving of the room that is left is worth a dump. A dump in a copy of the
 * process is not, since the copy could use up that room. */
static bool nears_limit(const struct dumper *dumper, uint64_t rss) {
    uint64_t limit = dumper->last.memory.bytes[MEMORY_LIMIT], before = dumper->dumped_rss;
    return !dumper->agent->allocator->dumps_in_copy && before < limit && rss >= limit - (limit / NEAR_LIMIT_PARTS) &&
           rss >= before + MAX((limit - before) / 2, limit / LEAST_STEP_PARTS);
}

static bool has_grown(struct dumper *dumper) {
    uint64_t rss = read_rss(), before = dumper->dumped_rss;
    dumper->look_ms =
        rss > dumper->seen_rss + (rss / LEAST_STEP_PARTS) ? FAST_LOOK_MS : MIN(2 * dumper->look_ms, SLOW_LOOK_MS);
    dumper->seen_rss = rss;
    return rss >= before + notable_change(before) || nears_limit(dumper, rss);
}

/* A fork halves the process's share of its pages, and the child's end restores it. Until the process has reported that,
 * the service's total is wrong. */
static bool shares_otherwise(struct dumper *dumper, int64_t now_ms) {
    if (!dumper->sharing_look_ms && atomic_exchange(&dumper->agent->has_new_child, false))
        dumper->sharing_look_ms = now_ms + SHARING_LOOK_MS;
    if (!dumper->sharing_look_ms || now_ms < dumper->sharing_look_ms || !dumper->last.sequence)
        return false;
    SCOPED(fd_scoped) int self = procfs_open(0);
    struct memory_figures memory = {0}, *reported = &dumper->last.memory;
    uint64_t rss = 0;
    read_memory(dumper, self, &rss, &memory);
    uint64_t now = others_share(rss, &memory), before = others_share(dumper->dumped_rss, reported);
    return MAX(now, before) - MIN(now, before) >= notable_change(reported->bytes[MEMORY_RESIDENT]);
}

static bool is_due(struct dumper *dumper) {
    struct agent *agent = dumper->agent;
    if (agent->phase == AGENT_RUNNING)
        agent_wait(agent, MIN(dumper->due_ms, time_monotonic_ms() + dumper->look_ms));
    if (agent->phase != AGENT_RUNNING)
        return agent->phase == AGENT_EXITING;
    int64_t now_ms = time_monotonic_ms();
    return now_ms >= dumper->due_ms ||
           (now_ms >= dumper->rested_ms && (has_grown(dumper) || shares_otherwise(dumper, now_ms)));
}

void *dumper_run(void *argument) {
    struct agent *agent = argument;
    agent->dumper = gettid();
    prctl(PR_SET_NAME, "memprofd-dump");
    if (!agent->allocator->uses_descriptors)
        agent_isolate_descriptors(agent);

    /* The host holds still for this. */
    if (agent->inherits)
        take_dump(agent, &agent->inherited);
    if (agent->settings->verbose)
        runtime_say("reporting %s profiles as %s", agent->allocator->name, agent->identity.process);
    struct dumper dumper = {.agent = agent,
                            .due_ms = time_monotonic_ms() + MIN(agent->settings->interval_ms, FIRST_REPORT_MS),
                            .look_ms = FAST_LOOK_MS,
                            .dumped_rss = read_rss()};

    pthread_mutex_lock(&agent->lock);
    agent_advance(agent, AGENT_RUNNING);
    while (agent->phase <= AGENT_EXITING)
        if (is_due(&dumper))
            report(&dumper);
    pthread_mutex_unlock(&agent->lock);
    return NULL;
}
