#include "daemon/socket/process_watch.h"

#include "daemon/log.h"
#include "daemon/upload.h"
#include "lib/base/cgroup.h"
#include "lib/base/file.h"

#include <sys/param.h>

struct process_watch {
    struct envelope last;
    struct cgroup cgroup;
    uint64_t kills; /* in the cgroup, at the last report */
};

void process_watch_destroy(struct process_watch *watch) {
    if (watch)
        envelope_deinit(&watch->last);
    free(watch);
}

static struct process_watch *create(int process) {
    struct process_watch *watch = calloc(1, sizeof *watch);
    SCOPED(fd_scoped) int own = procfs_open(0);
    if (watch) {
        watch->last = (struct envelope)ENVELOPE_INIT;
        (void)cgroup_find(&watch->cgroup, process, own);
    }
    return watch;
}

bool process_watch_note(struct process_watch **watch, const struct envelope *report, pid_t pid, struct err *err) {
    /* A client in a pid namespace that we cannot see has the pid 0. */
    SCOPED(fd_scoped) int process = pid ? procfs_open(pid) : -1;
    if (!*watch && !(*watch = create(process)))
        return err_nomem(err);
    struct envelope *last = &(*watch)->last;
    (void)cgroup_read_others_kills(&(*watch)->cgroup, process, &(*watch)->kills);
    /* A backlog comes newest first. */
    if (last->has_sequence && last->sequence > report->sequence && strcmp(last->process, report->process) == 0)
        return true;
    struct envelope kept = *report; /* borrowed, so never ended */
    kept.mapped_files.len = 0;
    envelope_deinit(last);
    return envelope_copy(last, &kept, err);
}

static void mark_end(const struct envelope *last, enum process_end end, struct daemon *daemon) {
    static const struct upload_events no_events;
    struct envelope marker = ENVELOPE_INIT; /* borrowed, so never ended */
    marker.service = last->service;
    marker.labels = last->labels;
    marker.process = last->process;
    marker.facts = last->facts;
    marker.dropped = last->dropped;
    marker.has_sequence = last->has_sequence;
    marker.sequence = last->sequence + 1;
    marker.time_ms = MAX(time_now_ms(), last->time_ms + 1);
    marker.end = end;
    struct upload *upload;
    struct err err;
    log_event(LEVEL_INFO, end == END_VANISHED ? "process vanished" : "process killed for memory", "service",
              last->service, "process", last->process);
    if (!upload_dumps(daemon, &marker, 0, &no_events, NULL, &upload, &err)) {
        log_event(LEVEL_WARNING, "end not stored", "process", last->process, "error", err.msg);
        return;
    }
    upload_end(upload);
    upload_release(upload);
}

void process_watch_hang_up(struct process_watch *watch, struct daemon *daemon, bool between_requests) {
    uint64_t kills;
    if (!watch || watch->last.end != END_NONE || !watch->last.process[0] || daemon->stopping)
        return;
    if (cgroup_read_kills(&watch->cgroup, &kills) && kills > watch->kills)
        mark_end(&watch->last, END_OUT_OF_MEMORY, daemon);
    else if (between_requests)
        mark_end(&watch->last, END_VANISHED, daemon);
}
