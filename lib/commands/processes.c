/* The processes, newest first, each with what its last profile says. */
#include "lib/query/lists.h"

static bool note_process(void *context, const struct process_row *row, struct err *err) {
    return json_push(context,
                     json_pack("{so so so so so sI so sb so}", "service", json_of_text(row->service), "process",
                               json_of_text(row->process), "profiles", json_of_u64(row->profiles), "first_time",
                               json_of_time(row->first_ms), "last_time", json_of_time(row->last_ms), "last_profile",
                               (json_int_t)row->last_profile_id, "sources", json_of_sources(row->sources), "exited",
                               row->exited, "dropped", json_of_u64(row->dropped)),
                     err);
}

static bool note_last_profile(void *context, const struct profile_row *row, struct err *err) {
    return list_put_labels_and_totals(row, context, err);
}

static bool fill(struct list *list, struct err *err) {
    if (!store_list_processes(list->reader, &list->load.selection, list->limit, note_process, list->rows, err))
        return false;
    for (size_t i = 0; i < json_array_size(list->rows); i++) {
        json_t *row = json_array_get(list->rows, i);
        struct selection last = SELECTION_INIT;
        last.profile_id = (int64_t)json_u64_at(row, "last_profile");
        if (!store_list_profiles(list->reader, &last, 1, note_last_profile, row, err))
            return false;
    }
    return true;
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
