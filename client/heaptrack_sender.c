#include "client/heaptrack_sender.h"

#include "lib/decode/decode.h"
#include "lib/decode/heaptrack_report.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/param.h>

/* heaptrack reads its clock every 10 ms. */
enum { MOST_STEPS = 50, TICK_MS = 10, IDENTITY_SHIFT = 16 };

struct heaptrack_sending {
    struct connection *connection;
    struct envelope *envelope;
    int64_t *time_ms; /* the envelope's stated time, or else its file's */
    receipt_fn *on_receipt;
    void *context;

    /* A thread sends each report and waits for its receipt, while the next is being made. */
    pthread_t thread;
    bool is_running, failed;
    struct payload payload;
    struct err err;
};

static void *send_payload(void *context) {
    struct heaptrack_sending *sending = context;
    SCOPED(fd_scoped) int fd = sending->payload.fd;
    sending->failed = !sending->connection->send_dumps(sending->connection, sending->envelope, &sending->payload,
                                                       sending->on_receipt, sending->context, &sending->err);
    return NULL;
}

static bool await_receipt(struct heaptrack_sending *sending, struct err *err) {
    if (sending->is_running)
        pthread_join(sending->thread, NULL);
    sending->is_running = false;
    if (sending->failed)
        *err = sending->err;
    return !sending->failed;
}

static bool send_report(void *context, const struct heaptrack_report *report, struct err *err) {
    struct heaptrack_sending *sending = context;
    SCOPED(fd_scoped) int fd = -1;
    if (!file_in_memory(report->dump, &fd, err) || !await_receipt(sending, err))
        return false;
    struct envelope *envelope = sending->envelope;
    *sending->time_ms = MIN(envelope->facts.started_ms + report->elapsed_ms, TIME_MAX_MS);
    envelope->has_sequence = true;
    envelope->sequence = (uint64_t)report->elapsed_ms;
    envelope->peak = report->is_peak;
    envelope->end = report->is_last ? END_EXITED : END_NONE;
    envelope->memory = (struct memory_figures){0};
    if (report->resident_bytes)
        memory_set(&envelope->memory, MEMORY_RESIDENT, report->resident_bytes);
    if (!envelope_set_command(envelope, report->command, err))
        return false;
    sending->payload = (struct payload){.fd = fd, .len = report->dump.len};
    sending->is_running = pthread_create(&sending->thread, NULL, send_payload, sending) == 0;
    if (!sending->is_running)
        send_payload(sending);
    fd = -1;
    return true;
}

/* heaptrack names its file heaptrack.PROGRAM.PID.zst, unless it is told otherwise. */
static uint32_t pid_in_name(const char *path) {
    static const char prefix[] = "heaptrack.";
    const char *name = path_base(path);
    uint32_t pid = 0;
    for (const char *dot = name; strncmp(name, prefix, strlen(prefix)) == 0 && (dot = strchr(dot + 1, '.'));) {
        size_t digits = strspn(dot + 1, "0123456789");
        if (digits && (dot[1 + digits] == '.' || !dot[1 + digits]))
            pid = (uint32_t)strtoul(dot + 1, NULL, 10);
    }
    return pid;
}

/* The name depends on the content alone, so that a copy of the file is a repeat wherever it is pushed from. */
static bool name_process(struct envelope *envelope, uint64_t identity, struct err *err) {
    SCOPED(buf_deinit) struct buf name = {0};
    buf_printf(&name, "%s/%012" PRIx64, envelope->process[0] ? envelope->process : "heaptrack",
               identity >> IDENTITY_SHIFT);
    envelope->facts.pid = pid_in_name(envelope->file_name);
    return buf_ok(&name, err) && envelope_set_process(envelope, (const char *)name.data, err);
}

bool heaptrack_send(struct connection *connection, const struct file_content *file, struct envelope *envelope,
                    receipt_fn *on_receipt, void *context, struct err *err) {
    struct heaptrack_extent extent;
    if (!heaptrack_measure(file, DECODE_DEFAULT_MAX_BYTES, &extent, err) ||
        !name_process(envelope, extent.identity, err))
        return false;
    /* What is pushed of it now would count again with the whole file. */
    if (extent.is_cut)
        return err_set(
            err, ERR_TRUNCATED,
            "heaptrack's file is cut off or still being written; `memprofctl merge` reads as much as there is");
    struct heaptrack_sending sending = {.connection = connection,
                                        .envelope = envelope,
                                        .time_ms = envelope->time_ms == TIME_NONE ? &envelope->file_time_ms
                                                                                  : &envelope->time_ms,
                                        .on_receipt = on_receipt,
                                        .context = context};
    int64_t end_ms = *sending.time_ms == TIME_NONE ? time_now_ms() : *sending.time_ms;
    envelope->facts.started_ms = MAX(end_ms - extent.duration_ms, 0);
    envelope->interval_ms = ((extent.duration_ms / MOST_STEPS / TICK_MS) + 1) * TICK_MS;
    const struct heaptrack_options options = {.max_bytes = DECODE_DEFAULT_MAX_BYTES,
                                              .duration_ms = extent.duration_ms,
                                              .step_ms = envelope->interval_ms,
                                              .visit = send_report,
                                              .context = &sending};
    bool ok = heaptrack_read(file, &options, err);
    return await_receipt(&sending, err) && ok;
}
