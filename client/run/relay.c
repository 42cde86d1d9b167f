#include "client/run/relay.h"

#include "client/command.h"
#include "client/run/local_daemon.h"
#include "client/symbol_upload.h"

#include <sys/mman.h>
#include <unistd.h>

void relay_deinit(struct relay *relay) {
    connection_close(&relay->connection);
}

static void note_wanted(void *binaries, const Memprofd__Receipt *receipt) {
    for (size_t i = 0; i < receipt->n_wanted; i++) {
        struct build_id id = build_id_of(receipt->wanted[i]->build_id.data, receipt->wanted[i]->build_id.len);
        struct kept_binary *binary = binaries_find(binaries, &id);
        if (binary && binary->upload == UPLOAD_UNASKED)
            binary->upload = UPLOAD_WANTED;
    }
}

static bool send_report(struct relay *relay, const struct scraped *report, struct binaries *binaries, struct err *err) {
    SCOPED(fd_scoped) int fd = memfd_create("report", MFD_CLOEXEC);
    if (write(fd, report->dump.data, report->dump.len) != (ssize_t)report->dump.len)
        return err_errno(err, "cannot hold a report");
    if ((!relay->connection && !connection_open(relay->options, &relay->connection, err)) ||
        !relay->connection->send_dumps(relay->connection, &report->envelope,
                                       &(struct payload){.fd = fd, .len = report->dump.len}, note_wanted, binaries,
                                       err))
        return false;
    for (struct kept_binary *binary = binaries->items.at; binary < binaries->items.at + binaries->items.len; binary++) {
        struct symbol_upload sent;
        if (binary->upload != UPLOAD_WANTED)
            continue;
        if (!(binary_ensure_path(binary, relay->scratch, err) &&
              symbol_upload(relay->connection, binary->path, &sent, err)) &&
            err_is_retryable(err->cause))
            return false;
        binary->upload = UPLOAD_DONE;
    }
    return true;
}

void relay_send(struct relay *relay, const struct scraped *report, struct binaries *binaries) {
    enum { REST_MS = 5000 };
    struct err err;
    if (time_monotonic_ms() < relay->rest_until_ms)
        return;
    if (relay->socket && local_daemon_is_there(relay->socket) && !local_daemon_flush(relay->socket)) {
        relay->rest_until_ms = time_monotonic_ms() + REST_MS;
    } else if (send_report(relay, report, binaries, &err)) {
        relay->has_delivered = true;
    } else if (!relay->socket || relay->has_delivered || err.cause != ERR_UNAVAILABLE) {
        if (!relay->has_failed)
            command_say("warning: the daemon did not get a report: %s", err.msg);
        relay->has_failed = true;
        relay->rest_until_ms = !relay->socket && err_is_retryable(err.cause) ? time_monotonic_ms() + REST_MS : 0;
    }
}
