/* Sends the backlog to the daemon, and keeps the connection by which that learns of the process's end. */
#include "lib/base/file.h"
#include "lib/base/vec.h"
#include "lib/runtime/agent/agent.h"
#include "lib/runtime/agent/exit_wait.h"
#include "lib/runtime/agent/symbol_sender.h"
#include "lib/runtime/agent/upload.h"
#include "lib/runtime/common/modules.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/prctl.h>

enum { FIRST_RETRY_MS = 100, LAST_RETRY_MS = 10000 };
/* How often it looks whether the host is exiting while it waits for the daemon, and whether children ask the relay. */
enum { EXIT_LOOK_MS = 50, RELAY_LOOK_MS = 500 };

enum outcome { DELIVERED, REFUSED, POSTPONED };

struct courier {
    struct agent *agent;
    struct link link;
    struct symbol_sender symbols;
    struct exit_wait exit_wait;
    int relay; /* the listener, or -1 */
    int64_t retry_at_ms, retry_ms;
    uint64_t tried; /* the newest sequence that it has tried to send */
    bool has_complained;
};

static int patience(void *context) {
    struct courier *courier = context;
    if (courier->agent->phase < AGENT_SENDING)
        return EXIT_LOOK_MS;
    int64_t left_ms = exit_wait_left_ms(&courier->exit_wait, courier->agent, &courier->link);
    return (int)MIN(left_ms, EXIT_LOOK_MS);
}

/* A daemon that is away is no news, but one that keeps this user out will do so for ever. */
static void explain_failure(struct courier *courier, const struct agent_report *report, const struct err *err) {
    const struct agent *agent = courier->agent;
    bool has_parents_rights = agent->is_child && agent->is_root == (geteuid() == 0);
    if (agent->settings->verbose) {
        runtime_say("dump %" PRIu64 " is %s: %s", report->sequence, courier->link.refused ? "dropped" : "kept",
                    err->msg);
    } else if ((courier->link.is_denied || courier->link.refused) && !courier->has_complained && !has_parents_rights) {
        agent_complain(agent, err->msg);
        courier->has_complained = true;
    }
}

/* Runs without agent->lock. */
static enum outcome deliver(struct courier *courier, const struct agent_report *report, uint64_t dropped) {
    struct agent *agent = courier->agent;
    struct link *link = &courier->link;
    SCOPED(region_deinit) struct region map = {0};
    const struct bytes payload[] = {region_bytes(&report->dump), region_bytes(&agent->inherited)};
    bool verbose = agent->settings->verbose;
    struct err err;
    if (!modules_read_map(&map, &err) && verbose)
        runtime_say("%s", err.msg);
    upload_write(&link->request, agent, report, dropped, region_bytes(&map));
    if (!link_send_bytes(link, payload, report->dump.len ? COUNT_OF(payload) : 0, &err)) {
        explain_failure(courier, report, &err);
        return link->refused ? REFUSED : POSTPONED;
    }
    agent->is_complete |= report->exiting && report->dump.len;
    if (!symbol_sender_run(&courier->symbols, link, region_bytes(&map), &err) && verbose)
        runtime_say("symbols are not sent: %s", err.msg);
    if (verbose)
        runtime_say("dump %" PRIu64 " is stored", report->sequence);
    return DELIVERED;
}

/* The functions below are called and return with agent->lock held, which they give up meanwhile. */

/* False if the daemon is away. */
static bool send_newest(struct courier *courier) {
    struct agent *agent = courier->agent;
    struct agent_report report = backlog_take(&agent->backlog);
    uint64_t dropped = agent->backlog.dropped;
    courier->tried = MAX(courier->tried, report.sequence);
    pthread_mutex_unlock(&agent->lock);
    enum outcome outcome = deliver(courier, &report, dropped);
    bool is_unsent = outcome != DELIVERED && report.exiting && (courier->link.moved_ms || agent->inherits);
    if (outcome != POSTPONED && !is_unsent)
        region_deinit(&report.dump);
    /* A descriptor in the host's table cannot be kept: the host may close it and reuse the number. */
    if (!courier->link.is_lasting)
        link_disconnect(&courier->link);
    pthread_mutex_lock(&agent->lock);
    if (is_unsent)
        agent->unsent = report;
    else if (outcome == POSTPONED)
        backlog_put(&agent->backlog, &report);
    agent->backlog.dropped += outcome == REFUSED;
    return outcome != POSTPONED;
}

static void serve_relay(struct courier *courier) {
    struct agent *agent = courier->agent;
    pthread_mutex_unlock(&agent->lock);
    for (int request; (request = relay_accept(courier->relay, &agent->relay)) >= 0; close(request)) {
        SCOPED(link_deinit) struct link link = {
            .settings = agent->settings, .is_lasting = true, .patience = patience, .context = courier, .fd = -1};
        struct err err;
        if (link_connect(&link, &err))
            relay_pass(request, link.fd);
    }
    pthread_mutex_lock(&agent->lock);
}

static uint64_t newest_sequence(const struct backlog *backlog) {
    return backlog->count ? backlog->reports[backlog->count - 1].sequence : 0;
}

static void take_turn(struct courier *courier) {
    struct agent *agent = courier->agent;
    int64_t now_ms = time_monotonic_ms();
    bool relays = courier->relay >= 0 && agent->has_forked;
    if (relays)
        serve_relay(courier);
    if (agent->phase >= AGENT_SENDING)
        return;
    if (!agent->backlog.count ||
        (now_ms < courier->retry_at_ms && newest_sequence(&agent->backlog) <= courier->tried)) {
        int64_t until_ms = agent->backlog.count ? courier->retry_at_ms : AGENT_FOREVER;
        agent_wait(agent, relays ? MIN(until_ms, now_ms + RELAY_LOOK_MS) : until_ms);
    } else if (send_newest(courier)) {
        courier->retry_at_ms = courier->retry_ms = 0;
    } else {
        courier->retry_ms = MIN(MAX(2 * courier->retry_ms, FIRST_RETRY_MS), LAST_RETRY_MS);
        courier->retry_at_ms = time_monotonic_ms() + courier->retry_ms;
    }
}

/* Without a last dump the daemon must still hear of the exit, or it would take the process to have vanished. */
static void send_rest(struct courier *courier) {
    struct backlog *backlog = &courier->agent->backlog;
    if (courier->tried && !(backlog->count && backlog->reports[backlog->count - 1].exiting))
        backlog_put(backlog, &(struct agent_report){
                                 .sequence = ++courier->agent->sequence, .time_ms = time_now_ms(), .exiting = true});
    while (backlog->count && send_newest(courier))
        ;
}

void *courier_run(void *argument) {
    struct agent *agent = argument;
    struct courier courier = {.agent = agent, .relay = -1};
    struct err away;
    agent->courier = gettid();
    prctl(PR_SET_NAME, "memprofd-send");
    courier.link = (struct link){.settings = agent->settings,
                                 .is_lasting = agent_isolate_descriptors(agent),
                                 .patience = patience,
                                 .context = &courier,
                                 .fd = -1};
    if (agent->is_root && courier.link.is_lasting) {
        (void)link_connect(&courier.link, &away);
        courier.relay = relay_listen(&agent->relay);
    }
    courier.link.relay = &agent->ancestors_relay;

    pthread_mutex_lock(&agent->lock);
    agent->is_connecting = false;
    pthread_cond_broadcast(&agent->changed);
    while (agent->phase < AGENT_SENDING)
        take_turn(&courier);
    send_rest(&courier);
    agent_advance(agent, AGENT_DONE);
    pthread_mutex_unlock(&agent->lock);
    fd_scoped(&courier.relay);
    region_deinit(&courier.symbols.offers);
    link_deinit(&courier.link);
    return NULL;
}
