/* The labels' keys, each with its values. */
#include "lib/commands/common/lists.h"

static bool note_label(void *context, const struct label_row *row, struct err *err) {
    json_t *keys = context;
    json_t *last = json_array_get(keys, json_array_size(keys) - 1);
    if (!last || strcmp(json_text_at(last, "key"), row->key) != 0) {
        last = json_pack("{so s[]}", "key", json_of_text(row->key), "values");
        if (!json_push(keys, last, err))
            return false;
    }
    return json_push(json_object_get(last, "values"),
                     json_pack("{so so}", "value", json_of_text(row->value), "profiles", json_of_u64(row->profiles)),
                     err);
}

static bool fill(struct list *list, struct err *err) {
    return store_list_labels(list->reader, &list->load.selection, note_label, list->rows, err);
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    return list_run(query, answer, "labels", fill, err);
}

const struct query_command query_labels = {
    .name = "labels",
    .right = RIGHT_READ,
    .params = {selection_params},
    .run = run,
};
