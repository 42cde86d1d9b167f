/* The process that reports over a lasting connection, kept in order to mark its end if it vanishes. Thread: the
 * loop's. */
#pragma once

#include "daemon/daemon.h"
#include "lib/profile/envelope.h"

struct process_watch;

/* Takes note of a report, which creates *watch if it is NULL. `pid` finds the process's cgroup. */
bool process_watch_note(struct process_watch **watch, const struct envelope *report, pid_t pid, struct err *err);
/* The client's end has closed. One that did so in the midst of a request may only have tired of waiting, so then only
 * a kill for memory counts. Accepts NULL. */
void process_watch_hang_up(struct process_watch *watch, struct daemon *daemon, bool between_requests);
void process_watch_destroy(struct process_watch *watch);
