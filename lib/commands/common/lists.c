#include "lib/commands/common/lists.h"

enum { DEFAULT_ROWS = 50 };

const struct param_spec list_params[] = {
    {.name = "limit", .value = "N", .help = "show only the newest N, 50 by default; 0 shows all", .letter = 'n'},
    {0},
};

static void list_deinit(struct list *list) {
    load_deinit(&list->load);
    store_reader_close(&list->reader);
}

bool list_run(const struct query *query, json_t *answer, const char *key, bool (*fill)(struct list *, struct err *),
              struct err *err) {
    SCOPED(list_deinit) struct list list = {.query = query, .load = LOAD_INIT, .limit = DEFAULT_ROWS, .answer = answer};
    return params_u64(query->params, "limit", 0, UINT32_MAX, &list.limit, err) &&
           query_open_reader(query, &list.reader, err) && load_select(&list.load, query, list.reader, err) &&
           load_describe(&list.load, list.reader, answer, "selection", err) &&
           json_put(answer, key, list.rows = json_array(), err) && fill(&list, err);
}

bool list_put_labels_and_totals(const struct profile_row *row, json_t *object, struct err *err) {
    json_t *labels, *totals;
    if (!json_put(object, "labels", labels = json_object(), err) ||
        !json_put(object, "totals", totals = json_object(), err))
        return false;
    for (size_t i = 0; i < row->label_count; i++)
        if (!json_put(labels, row->labels[i].key, json_of_text(row->labels[i].value), err))
            return false;
    for (const struct metric *metric = metrics; metric->name; metric++)
        if (metric->fields == FIELD_BIT(metric->summed) && row->fields & metric->fields &&
            !json_put(totals, metric->name, json_of_u64(row->totals[metric->summed]), err))
            return false;
    return true;
}
