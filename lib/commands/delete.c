/* Removes the selected profiles. */
#include "lib/commands/common/load.h"

static const struct param_spec delete_params[] = {
    {.name = "dry-run", .help = "say what would be deleted, and delete nothing"},
    {0},
};

/* An empty value is refused too, as that is what a script's unset variable gives. */
static bool check_narrowed(const struct params *params, struct err *err) {
    bool narrowed = false;
    for (const struct param_spec *spec = selection_params; spec->name; spec++) {
        const char *value = params_get(params, spec->name);
        if (value && !*value)
            return err_set(err, ERR_USAGE, "--%s is empty", spec->name);
        narrowed |= value != NULL;
    }
    return narrowed ||
           err_set(err, ERR_USAGE,
                   "say what to delete: --service, --where, --process, --host, --since, --until or --profile");
}

static bool describe(struct load *load, const struct query *query, json_t *answer, struct err *err) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    return store_reader_open(query->store, query->cancelled, &reader, err) && load_select(load, query, reader, err) &&
           load_describe(load, reader, answer, "selection", err);
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    SCOPED(load_deinit) struct load load = LOAD_INIT;
    uint64_t deleted = 0;
    bool dry_run = params_switch(query->params, "dry-run");
    if (!check_narrowed(query->params, err) || !describe(&load, query, answer, err) ||
        !not_cancelled(query->cancelled, err))
        return false;
    if (!dry_run && !load_is_empty(&load) && !store_delete(query->store, &load.selection, &deleted, err))
        return false;
    return json_put(answer, "dry_run", json_boolean(dry_run), err) &&
           json_put(answer, "deleted", json_of_u64(deleted), err);
}

const struct query_command query_delete = {
    .name = "delete",
    .right = RIGHT_ADMIN,
    .params = {selection_params, delete_params},
    .run = run,
};
