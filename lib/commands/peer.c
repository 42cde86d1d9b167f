/* What a daemon with `peers` asks the others: one call of lib/fleet/call.h, about this daemon's own store. */
#include "lib/commands/common/fleet_leaks.h"
#include "lib/commands/common/query.h"
#include "lib/fleet/deletion.h"
#include "lib/fleet/reader.h"

static const struct param_spec peer_params[] = {
    {.name = "call", .value = "NAME", .help = "which part of an answer is wanted"},
    {.name = "request", .value = "HEX", .help = "the selection and the call's arguments"},
    {0},
};

static bool run(const struct query *query, json_t *answer, struct err *err) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    SCOPED(buf_deinit) struct buf request = {0}, out = {0};
    const char *name = params_get(query->params, "call"), *text = params_get(query->params, "request");
    if (!name || !text)
        return err_set(err, ERR_USAGE, "--call and --request are required");
    const struct peer_call *call = strcmp(name, call_leaks.name) == 0 ? &call_leaks : fleet_call_named(name);
    const struct peer_host host = query_host(query);
    if (!call)
        return err_set(err, ERR_UNSUPPORTED, "this daemon has no call \"%.64s\"", name);
    if (!call_from_text(text, &request, err) || !store_reader_open(query->store, query->cancelled, &reader, err) ||
        !call_serve(call, &host, reader, buf_bytes(&request), &out, err))
        return false;
    if (out.len)
        fwrite(out.data, 1, out.len, query->body);
    return json_put(answer, "media_type", json_string("application/octet-stream"), err) &&
           json_put(answer, "file_name", json_string(call->name), err) &&
           json_put(answer, "changed", json_boolean(call == &call_delete && host.may_delete), err);
}

const struct query_command query_peer = {
    .name = "peer", .right = RIGHT_READ, .gives_file = true, .params = {peer_params}, .run = run};
