#include "lib/base/vec.h"
#include "lib/runtime/agent/agent.h"
#include "lib/runtime/agent/symbol_sender.h"
#include "lib/runtime/common/modules.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/prctl.h>

enum { UPLOAD_ENVELOPE = 1, UPLOAD_SIZE };
enum { ENVELOPE_SERVICE = 1, ENVELOPE_LABEL, ENVELOPE_PROCESS, ENVELOPE_FILE_NAME, ENVELOPE_SEQUENCE, ENVELOPE_TIME };
enum { ENVELOPE_INTERVAL = 8, ENVELOPE_EXITING = 10, ENVELOPE_PAIRED };
enum { ENVELOPE_DROPPED = 13, ENVELOPE_MAPPED_FILE, ENVELOPE_INHERITED };
enum { LABEL_KEY = 1, LABEL_VALUE };
enum { MAPPED_PATH = 1, MAPPED_BUILD_ID };
enum { FIRST_RETRY_MS = 100, LAST_RETRY_MS = 10000 };

enum outcome { DELIVERED, REFUSED, POSTPONED };

static void write_mapped_files(struct message *message, const struct report *report, struct bytes current_map) {
    struct bytes records, map;
    if (!memory_map_split(region_bytes(&report->dump), &records, &map))
        return;
    struct lines lines = lines_over(map);
    for (struct map_line line; memory_map_next_code(&lines, &line);) {
        struct build_id id = modules_identify(&line, report->time_ms, current_map);
        if (!id.len)
            continue;
        size_t opened = message_open(message, ENVELOPE_MAPPED_FILE);
        message_bytes(message, MAPPED_PATH, line.written.data, line.written.len);
        message_bytes(message, MAPPED_BUILD_ID, id.bytes, id.len);
        message_close(message, opened);
    }
}

static void write_upload(struct message *message, const struct agent *agent, const struct report *report,
                         uint64_t dropped, struct bytes map) {
    const struct runtime_settings *settings = agent->settings;
    message_begin(message, CLIENT_UPLOAD);
    message_number(message, UPLOAD_SIZE, report->dump.len + agent->inherited.len);
    size_t envelope = message_open(message, UPLOAD_ENVELOPE);
    message_text(message, ENVELOPE_SERVICE, settings->service);
    for (size_t i = 0; i < settings->label_count; i++) {
        size_t label = message_open(message, ENVELOPE_LABEL);
        message_text(message, LABEL_KEY, settings->labels[i].key);
        message_text(message, LABEL_VALUE, settings->labels[i].value);
        message_close(message, label);
    }
    message_text(message, ENVELOPE_PROCESS, agent->identity.process);
    message_text(message, ENVELOPE_FILE_NAME, "the agent's dump");
    message_number(message, ENVELOPE_SEQUENCE, report->sequence);
    message_number(message, ENVELOPE_TIME, (uint64_t)report->time_ms);
    message_number(message, ENVELOPE_INTERVAL, (uint64_t)settings->interval_ms);
    message_number(message, ENVELOPE_EXITING, report->exiting);
    message_number(message, ENVELOPE_PAIRED, agent->allocator->paired);
    message_number(message, ENVELOPE_DROPPED, dropped);
    message_number(message, ENVELOPE_INHERITED, agent->inherited.len);
    if (!agent->allocator->paired)
        write_mapped_files(message, report, map);
    message_close(message, envelope);
}

/* Runs without agent->lock. */
static enum outcome deliver(struct agent *agent, struct symbol_sender *sender, const struct report *report,
                            uint64_t dropped) {
    SCOPED(link_deinit) struct link link = LINK_INIT(agent->settings);
    SCOPED(region_deinit) struct region map = {0};
    const struct bytes payload[] = {region_bytes(&report->dump), region_bytes(&agent->inherited)};
    bool verbose = agent->settings->verbose;
    struct err err;
    if (!modules_read_map(&map, &err) && verbose)
        runtime_say("%s", err.msg);
    write_upload(&link.request, agent, report, dropped, region_bytes(&map));
    if (!link_send_bytes(&link, payload, COUNT_OF(payload), &err)) {
        if (verbose)
            runtime_say("dump %" PRIu64 " is %s: %s", report->sequence, link.refused ? "dropped" : "kept", err.msg);
        return link.refused ? REFUSED : POSTPONED;
    }
    pthread_mutex_lock(&agent->lock);
    agent->delivered = true;
    pthread_mutex_unlock(&agent->lock);
    if (!symbol_sender_run(sender, &link, region_bytes(&map), &err) && verbose)
        runtime_say("symbols are not sent: %s", err.msg);
    if (verbose)
        runtime_say("dump %" PRIu64 " is stored", report->sequence);
    return DELIVERED;
}

/* Called and returns with agent->lock held. False if the daemon is away. */
static bool send_newest(struct agent *agent, struct symbol_sender *sender) {
    struct report report = backlog_take(&agent->backlog);
    uint64_t dropped = agent->backlog.dropped;
    pthread_mutex_unlock(&agent->lock);
    enum outcome outcome = deliver(agent, sender, &report, dropped);
    if (outcome != POSTPONED)
        region_deinit(&report.dump);
    pthread_mutex_lock(&agent->lock);
    if (outcome == POSTPONED)
        backlog_put(&agent->backlog, &report);
    agent->backlog.dropped += outcome == REFUSED;
    return outcome != POSTPONED;
}

void *courier_run(void *argument) {
    struct agent *agent = argument;
    struct symbol_sender sender = {0};
    int64_t retry_ms = FIRST_RETRY_MS;
    prctl(PR_SET_NAME, "memprofd-send");
    agent_isolate_descriptors(agent);

    pthread_mutex_lock(&agent->lock);
    while (agent->phase != AGENT_DONE) {
        bool last_chance = agent->phase == AGENT_SENDING;
        if (agent->backlog.count && send_newest(agent, &sender)) {
            retry_ms = FIRST_RETRY_MS;
        } else if (last_chance) {
            agent_set_phase(agent, AGENT_DONE);
        } else if (agent->phase < AGENT_SENDING) {
            /* A new dump ends either wait. */
            agent_wait(agent, agent->backlog.count ? time_monotonic_ms() + retry_ms : AGENT_FOREVER);
            retry_ms = MIN(2 * retry_ms, LAST_RETRY_MS);
        }
    }
    pthread_mutex_unlock(&agent->lock);
    return NULL;
}
