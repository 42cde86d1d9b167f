/* The sets of labels that occur together, with the metrics of each. The service counts as the label service_name. */
#include "lib/commands/common/lists.h"

static const struct param_spec labelsets_params[] = {
    {.name = "key", .value = "KEY", .help = "give only these labels, and each set of them once", .repeats = true},
    {0},
};

struct label_sets {
    const struct list *list;
    struct string_set seen; /* numbered like the rows */
    VEC(field_set) fields;
};

static void label_sets_deinit(struct label_sets *sets) {
    string_set_deinit(&sets->seen);
    vec_deinit(&sets->fields);
}

static bool put_label(const struct series_row *row, const char *key, json_t *labels, struct err *err) {
    const char *value = label_value(row->service, row->labels, row->label_count, key);
    return !value[0] || json_put(labels, key, json_of_text(value), err);
}

static bool put_labels(const struct series_row *row, const struct params *params, json_t *labels, struct err *err) {
    const char *key;
    for (size_t at = 0; (key = params_next(params, "key", &at));)
        if (!put_label(row, key, labels, err))
            return false;
    for (size_t i = 0; !params_get(params, "key") && i <= row->label_count; i++)
        if (!put_label(row, i ? row->labels[i - 1].key : SERVICE_LABEL, labels, err))
            return false;
    return true;
}

static bool note_series(void *context, const struct series_row *row, struct err *err) {
    struct label_sets *sets = context;
    json_auto_t *labels = json_object();
    if (!(labels || err_nomem(err)) || !put_labels(row, sets->list->query->params, labels, err))
        return false;
    SCOPED(buf_deinit) struct buf text = {0};
    uint32_t id;
    if (!json_write(labels, JSON_COMPACT, &text, err) || !string_set_add(&sets->seen, text.data, text.len, &id, err))
        return false;
    if (id == sets->fields.len && !((vec_push(&sets->fields, 0) || err_nomem(err)) &&
                                    json_push(sets->list->rows, json_pack("{sO}", "labels", labels), err)))
        return false;
    sets->fields.at[id] |= row->fields;
    return true;
}

static bool fill(struct list *list, struct err *err) {
    SCOPED(label_sets_deinit) struct label_sets sets = {.list = list};
    if (!store_list_series(list->reader, &list->load.selection, note_series, &sets, err))
        return false;
    for (size_t i = 0; i < sets.fields.len; i++)
        if (!json_put(json_array_get(list->rows, i), "metrics", json_of_metrics(sets.fields.at[i]), err))
            return false;
    return true;
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    return list_run(query, answer, "labelsets", fill, err);
}

const struct query_command query_labelsets = {
    .name = "labelsets",
    .right = RIGHT_READ,
    .params = {selection_params, labelsets_params},
    .run = run,
};
