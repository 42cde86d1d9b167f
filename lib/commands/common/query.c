#include "lib/commands/common/query.h"

#include "lib/commands/common/shard_note.h"
#include "lib/fleet/names.h"
#include "lib/fleet/notes.h"
#include "lib/fleet/reader.h"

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

const struct param_spec local_params[] = {
    {.name = "local", .help = "only what this daemon holds itself, without its peers and replicas"},
    {0},
};

static bool reads_profiles(const struct query_command *command) {
    return param_spec_find(command->params, "service") != NULL;
}

bool query_takes_peers(const struct query_command *command, const struct params *params) {
    return reads_profiles(command) && !params_switch(params, "local");
}

bool query_open_reader(const struct query *query, struct store_reader **out, struct err *err) {
    if (!store_reader_open(query->store, query->cancelled, out, err))
        return false;
    if (query->fleet)
        fleet_extend_reader(query->fleet, *out);
    return true;
}

struct peer_host query_host(const struct query *query) {
    return (struct peer_host){
        query->store,       query->symbols,  query->aggregator, query->delete_stream, query->rights & RIGHT_ADMIN,
        query->reservation, query->cancelled};
}

static bool run_alone(const struct query_command *command, const struct query *query, json_t *answer, struct err *err) {
    if (!json_put(answer, "warnings", json_array(), err) || !command->run(query, answer, err))
        return reads_profiles(command) && shard_note_failure(query->aggregator, query->params, err);
    return !reads_profiles(command) || shard_note_answer(query->aggregator, query->params, answer, err);
}

/* If a peer fails halfway, the whole answer is made again without it, so that its parts agree with each other. */
static bool run_with_peers(const struct query_command *command, struct query query, json_t *answer, struct err *err) {
    SCOPED(free_scoped) struct fleet *fleet = query.fleet = malloc(sizeof *fleet);
    if (!fleet)
        return err_nomem(err);
    const struct peer_host own = query_host(&query);
    const struct symbol_lender lender = fleet_lender(fleet);
    fleet_init(fleet, query.peers, query.instance, &own);
    symbol_lender = &lender;
    bool ok;
    do {
        json_object_clear(answer);
        if (query.body && ftello(query.body) > 0)
            fseeko(query.body, 0, SEEK_SET);
        ok = json_put(answer, "warnings", json_array(), err) && command->run(&query, answer, err);
    } while (!ok && fleet_start_over(fleet));
    symbol_lender = NULL;
    ok = ok ? fleet_note_answer(fleet, answer, err) : fleet_note_failure(fleet, err);
    fleet_deinit(fleet);
    return ok;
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
    if (!(query->peers && query_takes_peers(command, query->params) ? run_with_peers(command, *query, result, err)
                                                                    : run_alone(command, query, result, err)))
        return false;
    *answer = json_incref(result);
    return true;
}
