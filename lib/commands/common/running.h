/* The state of a process, the processes that run at one moment, and how near each is to its limit. */
#pragma once

#include "lib/select/processes.h"

/* A sender that declares no interval may fall silent for any reason, so its process's state is then unknown. */
enum life_state { STATE_RUNNING, STATE_EXITED, STATE_VANISHED, STATE_UNKNOWN };

/* By state. The name of the last is NULL. */
extern const char *const process_state_names[];

/* Now, or the end of the selection if that is earlier. */
int64_t running_moment_of(const struct selection *selection);
/* As of that moment. */
enum life_state process_state_of(const struct process_row *row, const struct selection *selection);

/* A memory figure of a report; 0 if it lacks it. */
static inline uint64_t profile_figure(const struct profile_row *row, enum memory_figure figure) {
    return row->fields & FIELD_BIT(TOTAL_OF_MEMORY(figure)) ? row->totals[TOTAL_OF_MEMORY(figure)] : 0;
}

/* A limit is that of a cgroup, which reports do not name. So a process and those of its descendants that have the same
 * limit are taken to share it. They are a family, and the first is its head. */
struct running_process {
    const char *service, *name, *host;
    uint32_t pid, parent_pid;
    uint64_t inuse_bytes, resident_bytes, limit_bytes; /* 0: unknown */
    size_t head;                                       /* an index */
    uint64_t family_bytes;                             /* of a head: what its family has resident */
};

/* A zeroed one is empty. */
struct running {
    VEC(struct running_process) processes; /* by service */
    VEC(const struct running_process *) by_name;
    struct string_set strings;
};

void running_deinit(struct running *running);
/* Finds the selected processes that have a report standing at the moment, with the figures of that report. The caller
 * ends *out even after a failure. */
bool running_find(struct store_reader *reader, const struct selection *selection, int64_t moment_ms,
                  struct running *out, struct err *err);
/* The same for all processes of the selection's service, as any of them may share a limit with a selected one. The
 * moment is running_moment_of() it. */
bool running_find_around(struct store_reader *reader, const struct selection *selection, struct running *out,
                         struct err *err);
/* NULL if there is none. */
const struct running_process *running_named(const struct running *running, const char *service, const char *name);

/* The share of its limit that a head's family has resident; 0 for other processes, and without a limit. */
static inline double running_share_of_limit(const struct running_process *process) {
    return process->limit_bytes ? (double)process->family_bytes / (double)process->limit_bytes : 0;
}
