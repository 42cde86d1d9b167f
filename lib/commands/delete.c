/* Removes the selected profiles: here, and by way of the stream and the peers wherever else they are held. */
#include "lib/commands/common/load.h"
#include "lib/fleet/deletion.h"
#include "lib/fleet/notes.h"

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

static bool is_spread(const struct query *query) {
    return query->fleet || (query->delete_stream && !params_switch(query->params, "local"));
}

/* A service that is named counts even if none of its profiles is selected, as the stream may be about to bring some. */
static bool list_deletions(const struct load *load, struct store_reader *reader, deletion_list *out, struct err *err) {
    const struct selection *selection = &load->selection;
    if (selection->service && !selection->profile_id)
        return deletion_list_add(out, reader, selection, selection->service, err);
    for (size_t i = 0; i < load->services.items.len; i++)
        if (!deletion_list_add(out, reader, selection, load->services.items.at[i].text, err))
            return false;
    return true;
}

static bool describe(struct load *load, const struct query *query, json_t *answer, deletion_list *deletions,
                     struct err *err) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    if (!query_open_reader(query, &reader, err) || !load_select(load, query, reader, err) ||
        !load_describe(load, reader, answer, "selection", err))
        return false;
    bool picked_nothing = params_get(query->params, "profile") && !load->selection.profile_id;
    return !is_spread(query) || picked_nothing || list_deletions(load, reader, deletions, err);
}

/* Without peers, what was counted of another shard's service is only this aggregator's stale copy. So only that goes.
 */
static bool publish(const struct query *query, deletion_list *deletions, struct err *err) {
    size_t count = 0;
    for (size_t i = 0; i < deletions->len; i++) {
        struct service_deletion deletion = deletions->at[i];
        if (query->fleet || shard_owns(query->aggregator->shard, deletion.service)) {
            deletions->at[i] = deletions->at[count];
            deletions->at[count++] = deletion;
        }
    }
    return !count || query->delete_stream->publish(query->delete_stream, deletions->at, count, query->cancelled, err) ||
           err_prefix(err, "the delete must go through the stream, or with --local to this aggregator alone");
}

/* With a stream this only makes the delete show at once. Without one, this daemon's turn comes after all peers'. */
static bool tell_peers(const struct query *query, const deletion_list *deletions, json_t *answer, struct err *err) {
    SCOPED(member_answers_deinit) struct member_answers peers = {0};
    struct fleet *fleet = query->fleet;
    if (!members_choose(&fleet->members, err))
        return query->delete_stream != NULL;
    FOR_EACH_MEMBER (member, &fleet->members)
        if (member->url && member_is_live(member))
            peers.at[peers.count++].member = member;
    if (deletions_pass_on(fleet, deletions, &peers, err))
        return true;
    fleet->lost_member = false;
    if (!query->delete_stream)
        return err_prefix(err, "the delete has not reached every peer; run it again");
    return json_warn(answer, err, "a peer deletes them only when it has caught up with the stream (%s)", err->msg);
}

static bool spread(const struct query *query, deletion_list *deletions, json_t *answer, struct err *err) {
    const struct peer_host own = query_host(query);
    struct fleet *fleet = query->fleet;
    if (fleet && !query->delete_stream) {
        if (!fleet_find(fleet, &(struct selection)SELECTION_INIT, &(struct member_answers){0}, err))
            return false;
        if (fleet->members.are_sharded)
            return err_set(err, ERR_USAGE, "this daemon has no stream to send a delete through; ask an aggregator");
    }
    if (fleet && !fleet_require_all(fleet, err))
        return err_prefix(err, "nothing was deleted");
    return !deletions->len ||
           ((!query->delete_stream || publish(query, deletions, err)) &&
            (!fleet || tell_peers(query, deletions, answer, err)) && deletions_apply_ahead(&own, deletions, err));
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    SCOPED(load_deinit) struct load load = LOAD_INIT;
    SCOPED(deletion_list_deinit) deletion_list deletions = {0};
    uint64_t deleted = 0;
    bool dry_run = params_switch(query->params, "dry-run");
    if (!check_narrowed(query->params, err) || !describe(&load, query, answer, &deletions, err) ||
        !not_cancelled(query->cancelled, err))
        return false;
    if (!dry_run && is_spread(query)) {
        deleted = load.coverage.profiles;
        if (!spread(query, &deletions, answer, err))
            return false;
    } else if (!dry_run && !load_is_empty(&load) && !store_delete(query->store, &load.selection, &deleted, err)) {
        return false;
    }
    return json_put(answer, "dry_run", json_boolean(dry_run), err) &&
           json_put(answer, "deleted", json_of_u64(deleted), err);
}

const struct query_command query_delete = {
    .name = "delete",
    .right = RIGHT_ADMIN,
    .params = {selection_params, delete_params, local_params},
    .run = run,
};
