/* Pyroscope's query service, which Grafana calls. Its queries are asked one after the other, like any others. */
#include "daemon/ask.h"
#include "daemon/http/connect.h"
#include "daemon/http/respond.h"
#include "daemon/http/routes.h"
#include "daemon/pyroscope/querier.h"
#include "daemon/pyroscope/tenant.h"
#include "lib/commands/common/query.h"
#include "lib/wire/wire.h"

#define QUERIER_PREFIX "/querier.v1.QuerierService/"

struct querier_request {
    struct connect_call call;
    const struct querier_method *method;
    struct querier_call querier;
    size_t answered;
    struct ask *ask;
};

static bool read_message(struct connect_call *call, struct err *err) {
    struct querier_request *self = (struct querier_request *)call;
    self->querier.request = call->message;
    return self->method->read(&self->querier, err);
}

static bool ask_next(struct connect_call *call, struct err *err);

/* Grafana shows "No data" for an empty answer, which suits a dashboard that has a panel for every metric. */
static bool means_no_data(const struct querier_request *self, const struct err *err) {
    return !self->method->needs_metric && (err->cause == ERR_UNSUPPORTED || err->cause == ERR_NOT_FOUND);
}

static void on_reply(void *context, struct reply *reply) {
    struct querier_request *self = context;
    struct querier_query *query = &self->querier.queries.at[self->answered++];
    struct err err;
    self->ask = NULL;
    query->answer = json_incref((json_t *)reply->answer);
    query->file = reply->file;
    query->file_bytes = reply->file_bytes;
    reply->file = -1;
    if (reply->err ? !means_no_data(self, reply->err) : !answer_require_whole(reply->answer, &err))
        respond_error(self->call.request, reply->err ? reply->err : &err);
    else if (self->answered == self->querier.queries.len)
        connect_respond(&self->call);
    else if (!ask_next(&self->call, &err))
        respond_error(self->call.request, &err);
}

static bool ask_next(struct connect_call *call, struct err *err) {
    struct querier_request *self = (struct querier_request *)call;
    const struct querier_query *query = &self->querier.queries.at[self->answered];
    SCOPED(params_deinit) struct params params = {0};
    for (size_t i = 0; i < query->params.items.len; i++)
        if (!params_add(&params, query->params.items.at[i].name, query->params.items.at[i].value, err))
            return false;
    return ask_start(call->daemon, query->command, &params, call->request->rights, on_reply, self, &self->ask, err);
}

static bool write_message(struct connect_call *call, struct buf *out, struct err *err) {
    const struct querier_request *self = (struct querier_request *)call;
    return self->method->write(&self->querier, out, err);
}

static void cancel(struct connect_call *call) {
    struct querier_request *self = (struct querier_request *)call;
    ask_cancel(self->ask);
    self->ask = NULL;
}

static void deinit(struct connect_call *call) {
    querier_call_deinit(&((struct querier_request *)call)->querier);
}

static bool begin(struct request *request, struct err *err) {
    const struct querier_method *method;
    if (!querier_method_find(request->path + strlen(QUERIER_PREFIX), &method, err))
        return false;
    const struct connect_method connect = {
        .request = method->request,
        .response = method->response,
        .max_bytes = WIRE_MAX_MESSAGE_BYTES,
        .pool = POOL_QUERY,
        .read = read_message,
        .start = ask_next,
        .write = write_message,
        .cancel = cancel,
        .deinit = deinit,
    };
    if (!connect_begin(request, sizeof(struct querier_request), &connect, err))
        return false;
    struct querier_request *self = request->state;
    const char *tenant = request_header(request, TENANT_HEADER);
    if (!self)
        return true;
    self->method = method;
    return !tenant || (self->querier.tenant = strdup(tenant)) || err_nomem(err);
}

const struct route route_querier = {
    .path = QUERIER_PREFIX, .right = RIGHT_READ, .ends_with_client = true, .begin = begin, CONNECT_ROUTE};
