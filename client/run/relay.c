#include "client/run/relay.h"

#include "client/command.h"
#include "client/run/local_daemon.h"
#include "client/symbol_upload.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum { MAX_BACKLOG_BYTES = 64 << 20, REST_MS = 1000, SIGN_OF_LIFE_MS = 100 };

bool relay_init(struct relay *relay, const struct params *options, const char *socket, const char *scratch,
                struct err *err) {
    *relay = (struct relay){.socket = socket, .scratch = scratch};
    TAILQ_INIT(&relay->backlog);
    return connection_open(options, &relay->connection, err);
}

static void drop_oldest(struct relay *relay) {
    struct scraped *oldest = TAILQ_FIRST(&relay->backlog);
    TAILQ_REMOVE(&relay->backlog, oldest, link);
    relay->backlog_bytes -= sizeof *oldest + oldest->dump.len;
    scraped_destroy(oldest);
}

void relay_deinit(struct relay *relay) {
    while (!TAILQ_EMPTY(&relay->backlog))
        drop_oldest(relay);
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
    if (!relay->connection->send_dumps(relay->connection, &report->envelope,
                                       &(struct payload){.fd = fd, .len = report->dump.len}, note_wanted, binaries,
                                       err))
        return false;
    for (struct kept_binary *binary = binaries->items.at; binary < vec_end(&binaries->items); binary++) {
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

void relay_add(struct relay *relay, const struct scraped *report) {
    for (; relay->backlog_bytes > MAX_BACKLOG_BYTES; relay->lost++)
        drop_oldest(relay);
    struct scraped *copy = scraped_add_report(&relay->backlog);
    if (copy)
        buf_append(&copy->dump, report->dump.data, report->dump.len);
    if (copy && buf_ok(&copy->dump, &relay->trouble) &&
        envelope_copy(&copy->envelope, &report->envelope, &relay->trouble)) {
        relay->backlog_bytes += sizeof *copy + copy->dump.len;
        return;
    }
    relay->lost++;
    if (copy) {
        TAILQ_REMOVE(&relay->backlog, copy, link);
        scraped_destroy(copy);
    }
}

/* False if it is to be tried again. A stalled daemon is not asked, as the call would wait for it. */
static bool send_oldest(struct relay *relay, struct binaries *binaries, int patience_ms) {
    bool is_there = !relay->socket || local_daemon_is_there(relay->socket);
    relay->was_reached |= is_there;
    if (relay->socket && is_there && !local_daemon_answers(relay->socket, patience_ms))
        return err_set(&relay->trouble, ERR_UNAVAILABLE, "it does not answer");
    if (send_report(relay, TAILQ_FIRST(&relay->backlog), binaries, &relay->trouble)) {
        relay->was_reached = true;
    } else if (relay->was_reached || relay->trouble.cause != ERR_UNAVAILABLE) {
        if (err_is_retryable(relay->trouble.cause))
            return false;
        relay->lost++;
    }
    drop_oldest(relay);
    return true;
}

int64_t relay_step(struct relay *relay, struct binaries *binaries) {
    if (!TAILQ_EMPTY(&relay->backlog) && time_monotonic_ms() >= relay->rest_until_ms &&
        !send_oldest(relay, binaries, SIGN_OF_LIFE_MS))
        relay->rest_until_ms = time_monotonic_ms() + REST_MS;
    return TAILQ_EMPTY(&relay->backlog) ? TIME_NONE : MAX(relay->rest_until_ms - time_monotonic_ms(), 0);
}

void relay_finish(struct relay *relay, struct binaries *binaries, int patience_ms) {
    while (!TAILQ_EMPTY(&relay->backlog) && send_oldest(relay, binaries, patience_ms))
        ;
    for (; !TAILQ_EMPTY(&relay->backlog); relay->lost++)
        drop_oldest(relay);
    if (relay->lost)
        command_say("warning: the daemon did not get %s: %s", text_of_many(relay->lost, "report").s,
                    relay->trouble.cause ? relay->trouble.msg : "it is too slow");
}
