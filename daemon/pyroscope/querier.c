#include "daemon/pyroscope/querier.h"

#include "daemon/pyroscope/protobuf_json.h"
#include "daemon/pyroscope/selector.h"
#include "daemon/pyroscope/tenant.h"
#include "lib/base/file.h"
#include "lib/base/times.h"

#include <inttypes.h>

static const struct querier_method *const methods[] = {
    &querier_profile_types, &querier_label_names,       &querier_label_values,  &querier_series, &querier_profile_stats,
    &querier_select_series, &querier_merge_stacktraces, &querier_merge_profile, &querier_diff,
};

bool querier_method_find(const char *name, const struct querier_method **out, struct err *err) {
    SCOPED(buf_deinit) struct buf known = {0};
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (strcmp(methods[i]->name, name) == 0) {
            *out = methods[i];
            return true;
        }
        buf_printf(&known, "%s%s", i ? ", " : "", methods[i]->name);
    }
    return buf_ok(&known, err) &&
           err_set(err, ERR_NOT_FOUND, "the method \"%.64s\" is none of %s", name, (const char *)known.data);
}

void querier_call_deinit(struct querier_call *call) {
    for (size_t i = 0; i < call->queries.len; i++) {
        params_deinit(&call->queries.at[i].params);
        json_decref(call->queries.at[i].answer);
        fd_scoped(&call->queries.at[i].file);
    }
    vec_deinit(&call->queries);
    free(call->tenant);
}

struct side_flags {
    const char *where, *since, *until;
};

static const struct side_flags own_flags = {"where", "since", "until"};
static const struct side_flags base_flags = {"base-where", "base-since", "base-until"};

/* A range that starts where it ends is a moment. */
static bool add_range(struct params *params, const struct side_flags *flags, int64_t start_ms, int64_t end_ms,
                      struct err *err) {
    if (start_ms < 0 || start_ms > end_ms || end_ms >= TIME_MAX_MS)
        return err_set(err, ERR_USAGE,
                       "start (%" PRId64 ") and end (%" PRId64 ") must be milliseconds since 1970, in that order",
                       start_ms, end_ms);
    return !end_ms || (params_add(params, flags->since, text_of_time(start_ms).s, err) &&
                       params_add(params, flags->until, text_of_time(end_ms + (start_ms == end_ms)).s, err));
}

static bool add_side(const struct querier_call *call, struct querier_query *query, const struct side_flags *flags,
                     const struct querier_selection *selection, struct err *err) {
    struct params *params = &query->params;
    const struct profile_type *type = NULL;
    query->types = PROFILE_TYPES_ALL;
    if (selection->id_count)
        return err_set(err, ERR_UNSUPPORTED, "profiles cannot be selected by the id of a profile, trace or span");
    if ((selection->type_id && !profile_type_find(selection->type_id, &type, err)) ||
        !add_range(params, flags, selection->start_ms, selection->end_ms, err) ||
        !selector_read(selection->selector, flags->where, params, &query->types, err) ||
        !tenant_select(params, flags->where, call->tenant, err))
        return false;
    /* A selector that rules out the type selects nothing, and every series has a service. */
    if (type && !profile_type_is_in(type, query->types) &&
        !selector_add_match(params, flags->where, SERVICE_LABEL, "=", "", err))
        return false;
    return !type || flags != &own_flags || params_add(params, "metric", type->metric, err);
}

static size_t root_depth(const struct querier_selection *selection) {
    return selection->stacks ? selection->stacks->n_call_site : 0;
}

bool querier_add_query(struct querier_call *call, const char *command, const struct querier_selection *selection,
                       struct querier_query **out, struct err *err) {
    if (!vec_push(&call->queries, (struct querier_query){.command = command, .file = -1}))
        return err_nomem(err);
    struct querier_query *query = *out = &call->queries.at[call->queries.len - 1];
    for (size_t i = 0; i < root_depth(selection); i++)
        if (!params_add(&query->params, "root", selection->stacks->call_site[i]->name, err))
            return false;
    return add_side(call, query, &own_flags, selection, err);
}

static bool has_same_stacks(const struct params *params, const struct querier_selection *base) {
    size_t at = 0;
    for (size_t i = 0; i < root_depth(base); i++) {
        const char *name = params_next(params, "root", &at);
        if (!name || strcmp(name, base->stacks->call_site[i]->name) != 0)
            return false;
    }
    return !params_next(params, "root", &at);
}

/* A base inherits the matches on every key that it does not name itself, so it names each with one that always holds.
 */
static bool inherit_no_match(struct params *params, struct err *err) {
    const char *match;
    for (size_t at = 0; (match = params_next(params, own_flags.where, &at));) {
        SCOPED(free_scoped) char *key = strndup(match, strcspn(match, "=!"));
        if (!(key || err_nomem(err)) || !selector_add_match(params, base_flags.where, key, "=~", "(?s).*", err))
            return false;
    }
    return true;
}

bool querier_add_base(const struct querier_call *call, struct querier_query *query,
                      const struct querier_selection *base, struct err *err) {
    const struct profile_type *type;
    if (!profile_type_find(base->type_id, &type, err))
        return false;
    if (strcmp(type->metric, params_get(&query->params, "metric")) != 0 || !has_same_stacks(&query->params, base))
        return err_set(err, ERR_USAGE, "both sides must have the same profile type and stack trace selector");
    return add_side(call, query, &base_flags, base, err) && inherit_no_match(&query->params, err) &&
           params_add(&query->params, "base-own-time", "", err);
}

void querier_append(struct buf *out, const ProtobufCMessage *part) {
    size_t bytes = protobuf_c_message_get_packed_size(part);
    uint8_t *room = buf_room(out, bytes + 1);
    if (room)
        out->len += protobuf_c_message_pack(part, room);
}

void querier_append_member(struct buf *out, const ProtobufCMessageDescriptor *outer, const char *name,
                           const struct buf *message) {
    protobuf_put_bytes(out, protobuf_c_message_descriptor_get_field_by_name(outer, name)->id, buf_bytes(message));
    out->failed |= message->failed;
}
