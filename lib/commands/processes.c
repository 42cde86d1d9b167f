/* The processes, newest first, each with what its last profile says. */
#include "lib/select/processes.h"
#include "lib/commands/common/lists.h"

static bool note_process(void *context, const struct process_row *row, struct err *err) {
    const struct process_totals *totals = &row->totals;
    json_t *object = json_pack("{so so so so so sI so sb so}", "service", json_of_text(row->last.service), "process",
                               json_of_text(row->last.process), "profiles", json_of_u64(totals->profiles), "first_time",
                               json_of_time(totals->first_ms), "last_time", json_of_time(totals->last_ms),
                               "last_profile", (json_int_t)row->last.id, "sources", json_of_sources(totals->sources),
                               "exited", row->last.end != END_NONE, "dropped", json_of_u64(row->dropped));
    return json_push(context, object, err) && list_put_labels_and_totals(&row->last, object, err);
}

static bool fill(struct list *list, struct err *err) {
    return store_list_processes(list->reader, &list->load.selection, (struct process_order){.limit = list->limit},
                                note_process, list->rows, err);
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    return list_run(query, answer, "processes", fill, err);
}

const struct query_command query_processes = {
    .name = "processes",
    .right = RIGHT_READ,
    .params = {selection_params, list_params},
    .run = run,
};
