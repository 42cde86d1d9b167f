#include "lib/commands/common/running.h"

#include <sys/param.h>

enum { MAX_GENERATIONS = 64 }; /* pids are used again, so parents can form a circle */

const char *const process_state_names[] = {
    [STATE_RUNNING] = "running", [STATE_EXITED] = "exited", [STATE_VANISHED] = "vanished", [STATE_UNKNOWN] = NULL};

int64_t running_moment_of(const struct selection *selection) {
    return selection->until_ms == TIME_NONE ? selection->now_ms : MIN(selection->now_ms, selection->until_ms - 1);
}

enum life_state process_state_of(const struct process_row *row, const struct selection *selection) {
    int64_t moment_ms = selection->profile_id ? row->last.time_ms : running_moment_of(selection);
    if (row->stands_until_ms > moment_ms && (row->last.end == END_NONE || moment_ms < selection->now_ms))
        return STATE_RUNNING;
    if (row->last.end != END_NONE)
        return row->last.end == END_EXITED ? STATE_EXITED : STATE_VANISHED;
    if (selection->profile_id)
        return STATE_RUNNING;
    return row->declares_interval ? STATE_VANISHED : STATE_UNKNOWN;
}

void running_deinit(struct running *running) {
    vec_deinit(&running->processes);
    vec_deinit(&running->by_name);
    string_set_deinit(&running->strings);
}

static bool note_process(void *context, const struct process_row *row, struct err *err) {
    struct running *running = context;
    const struct profile_row *last = &row->last;
    if (!(last->fields & TOTALS_GAUGE))
        return true;
    struct running_process process = {
        .service = last->service,
        .name = last->process,
        .host = row->facts.host,
        .pid = row->facts.pid,
        .parent_pid = row->facts.parent_pid,
        .inuse_bytes = last->fields & FIELD_BIT(FIELD_INUSE_BYTES) ? last->totals[FIELD_INUSE_BYTES] : 0,
        .resident_bytes = profile_figure(last, MEMORY_RESIDENT),
        .limit_bytes = profile_figure(last, MEMORY_LIMIT),
    };
    struct string_set *strings = &running->strings;
    return string_set_keep(strings, &process.service, err) && string_set_keep(strings, &process.name, err) &&
           string_set_keep(strings, &process.host, err) && (vec_push(&running->processes, process) || err_nomem(err));
}

/* Equal strings of one set have one address, so that can stand for them. */
static int compare_pids(const void *left, const void *right) {
    const struct running_process *a = left, *b = right;
    if (a->service != b->service)
        return strcmp(a->service, b->service);
    return a->host != b->host ? strcmp(a->host, b->host) : (a->pid > b->pid) - (a->pid < b->pid);
}

static int compare_names(const void *left, const void *right) {
    const struct running_process *a = *(const struct running_process *const *)left;
    const struct running_process *b = *(const struct running_process *const *)right;
    int order = strcmp(a->service, b->service);
    return order ? order : strcmp(a->name, b->name);
}

static struct running_process *head_of(const struct running *running, struct running_process *process) {
    for (int generation = 0; generation < MAX_GENERATIONS && process->parent_pid; generation++) {
        struct running_process key = {.service = process->service, .host = process->host, .pid = process->parent_pid};
        struct running_process *parent =
            bsearch(&key, running->processes.at, running->processes.len, sizeof key, compare_pids);
        if (!parent || parent->limit_bytes != process->limit_bytes)
            break;
        process = parent;
    }
    return process;
}

bool running_find(struct store_reader *reader, const struct selection *selection, int64_t moment_ms,
                  struct running *out, struct err *err) {
    struct selection then = *selection; /* borrowed, so never ended */
    then.since_ms = then.until_ms = TIME_NONE;
    then.moment_ms = moment_ms;
    if (!store_list_processes(reader, &then, (struct process_order){.standing = !selection->profile_id}, note_process,
                              out, err))
        return false;
    if (!out->processes.len)
        return true;
    qsort(out->processes.at, out->processes.len, sizeof *out->processes.at, compare_pids);
    for (size_t i = 0; i < out->processes.len; i++) {
        struct running_process *process = &out->processes.at[i], *head = head_of(out, process);
        process->head = (size_t)(head - out->processes.at);
        head->family_bytes = add_saturating(head->family_bytes, process->resident_bytes);
        if (!vec_push(&out->by_name, process))
            return err_nomem(err);
    }
    qsort((void *)out->by_name.at, out->by_name.len, sizeof *out->by_name.at, compare_names);
    return true;
}

bool running_find_around(struct store_reader *reader, const struct selection *selection, struct running *out,
                         struct err *err) {
    struct selection service = SELECTION_INIT;
    service.service = selection->service;
    return running_find(reader, &service, running_moment_of(selection), out, err);
}

const struct running_process *running_named(const struct running *running, const char *service, const char *name) {
    const struct running_process *key = &(struct running_process){.service = service, .name = name};
    const struct running_process *const *found =
        running->by_name.len
            ? (const struct running_process *const *)bsearch((const void *)&key, (const void *)running->by_name.at,
                                                             running->by_name.len, sizeof *running->by_name.at,
                                                             compare_names)
            : NULL;
    return found ? *found : NULL;
}
