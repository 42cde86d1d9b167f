#include "lib/runtime/agent/upload.h"

#include "lib/base/file.h"
#include "lib/base/procfs.h"
#include "lib/runtime/common/modules.h"

enum { UPLOAD_ENVELOPE = 1, UPLOAD_SIZE };
enum { ENVELOPE_SERVICE = 1, ENVELOPE_LABEL, ENVELOPE_PROCESS, ENVELOPE_FILE_NAME, ENVELOPE_SEQUENCE, ENVELOPE_TIME };
enum { ENVELOPE_INTERVAL = 8, ENVELOPE_EXITING = 10, ENVELOPE_PAIRED };
enum { ENVELOPE_DROPPED = 13, ENVELOPE_MAPPED_FILE, ENVELOPE_INHERITED };
enum { LABEL_KEY = 1, LABEL_VALUE };
enum { MAPPED_PATH = 1, MAPPED_BUILD_ID };
enum { ENVELOPE_HOST = 20, ENVELOPE_PID, ENVELOPE_PARENT, ENVELOPE_COMMAND, ENVELOPE_STARTED, ENVELOPE_MEMORY };
enum { FIGURE_KIND = 1, FIGURE_BYTES };

static void write_mapped_files(struct message *message, const struct agent_report *report, struct bytes current_map) {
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

static void write_facts(struct message *message, const struct identity *identity) {
    SCOPED(fd_scoped) int self = procfs_open(0);
    char command[COMMAND_MAX_BYTES + 1];
    message_text(message, ENVELOPE_HOST, identity->host);
    message_number(message, ENVELOPE_PID, identity->pid);
    message_number(message, ENVELOPE_PARENT, identity->parent_pid);
    message_number(message, ENVELOPE_STARTED, (uint64_t)identity->started_ms);
    /* It is read each time, since a server's processes set their titles as they go. */
    if (procfs_read_command(self, command))
        message_text(message, ENVELOPE_COMMAND, command);
}

static void write_memory(struct message *message, const struct memory_figures *memory) {
    for (enum memory_figure figure = 0; figure < MEMORY_FIGURE_COUNT; figure++) {
        if (!memory_knows(memory, figure))
            continue;
        size_t opened = message_open(message, ENVELOPE_MEMORY);
        message_number(message, FIGURE_KIND, figure);
        message_number(message, FIGURE_BYTES, memory->bytes[figure]);
        message_close(message, opened);
    }
}

void upload_write(struct message *message, const struct agent *agent, const struct agent_report *report,
                  uint64_t dropped, struct bytes map) {
    const struct runtime_settings *settings = agent->settings;
    size_t inherited_bytes = report->dump.len ? agent->inherited.len : 0;
    message_begin(message, CLIENT_UPLOAD);
    message_number(message, UPLOAD_SIZE, report->dump.len + inherited_bytes);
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
    message_number(message, ENVELOPE_INTERVAL, (uint64_t)report->interval_ms);
    message_number(message, ENVELOPE_EXITING, report->exiting);
    message_number(message, ENVELOPE_PAIRED, agent->allocator->paired && report->dump.len);
    message_number(message, ENVELOPE_DROPPED, dropped);
    message_number(message, ENVELOPE_INHERITED, inherited_bytes);
    write_facts(message, &agent->identity);
    write_memory(message, &report->memory);
    if (!agent->allocator->paired)
        write_mapped_files(message, report, map);
    message_close(message, envelope);
}
