#include "lib/commands/common/query.h"

#include "lib/commands/common/shard_note.h"

#define ROW(name) extern const struct query_command query_##name;
#include "queries.inc"
#undef ROW

static const struct query_command *const commands[] = {
#define ROW(name) &query_##name,
#include "queries.inc"
#undef ROW
    NULL,
};

const struct query_command *query_find(const char *name) {
    for (const struct query_command *const *command = commands; *command; command++)
        if (strcmp((*command)->name, name) == 0)
            return *command;
    return NULL;
}

static const char *right_name(enum right right) {
    return right == RIGHT_SEND ? "send" : right == RIGHT_READ ? "read" : "administer";
}

bool query_run(const char *name, const struct query *query, json_t **answer, struct err *err) {
    const struct query_command *command = query_find(name);
    if (!command)
        return err_set(err, ERR_NOT_FOUND, "this daemon has no query \"%.64s\"", name);
    if (!(query->rights & command->right))
        return err_set(err, ERR_DENIED, "%s needs the right to %s", name, right_name(command->right));
    if (command->gives_file && !query->body)
        return err_set(err, ERR_USAGE, "%s gives a file, and there is nowhere to write it", name);
    if (!params_check(query->params, command->params, err))
        return false;
    json_auto_t *result = json_object();
    if (!result)
        return err_nomem(err);
    bool reads_profiles = param_spec_find(command->params, "service") != NULL;
    if (!json_put(result, "warnings", json_array(), err) || !command->run(query, result, err))
        return reads_profiles && shard_note_failure(query->aggregator, query->params, err);
    if (reads_profiles && !shard_note_answer(query->aggregator, query->params, result, err))
        return false;
    *answer = json_incref(result);
    return true;
}
