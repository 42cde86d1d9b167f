/* The profiles, newest first. */
#include "lib/commands/common/lists.h"

static bool note_profile(void *context, const struct profile_row *row, struct err *err) {
    json_t *object =
        json_pack("{sI so so so so so ss so so so}", "id", (json_int_t)row->id, "service", json_of_text(row->service),
                  "process", json_of_text(row->process), "time", json_of_time(row->time_ms), "sequence",
                  row->has_sequence ? json_of_u64(row->sequence) : json_null(), "position", json_of_u64(row->position),
                  "source", source_name(row->source), "stacks", json_of_u64(row->stacks), "dump_bytes",
                  json_of_u64(row->dump_bytes), "stored_bytes", json_of_u64(row->stored_bytes));
    return json_push(context, object, err) && list_put_labels_and_totals(row, object, err);
}

static bool fill(struct list *list, struct err *err) {
    return store_list_profiles(list->reader, &list->load.selection, list->limit, note_profile, list->rows, err);
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    return list_run(query, answer, "profiles", fill, err);
}

const struct query_command query_profiles = {
    .name = "profiles",
    .right = RIGHT_READ,
    .params = {selection_params, list_params},
    .run = run,
};
