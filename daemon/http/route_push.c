/* Pyroscope's push service. Each profile of a request is an upload of its own, and all share the writer's syncs. */
#include "daemon/http/connect.h"
#include "daemon/http/respond.h"
#include "daemon/http/routes.h"
#include "daemon/pyroscope/sender.h"
#include "daemon/pyroscope/tenant.h"
#include "daemon/upload.h"
#include "lib/commands/common/query.h"

enum { REQUEST_MAX_BYTES = 64 << 20, PROFILES_MAX = 1000 };

struct pushed_profile {
    struct push_call *push;
    struct upload *upload;
    struct bytes unsent;
};

struct push_call {
    struct connect_call call;
    struct pushed_profile *profiles;
    size_t count, pending;
    struct err failure; /* cause 0 while there is none */
    size_t failed_index;
};

static void send_more(void *context) {
    struct pushed_profile *profile = context;
    size_t taken = upload_write(profile->upload, profile->unsent);
    profile->unsent.len -= taken;
    if (profile->unsent.len)
        profile->unsent.data += taken;
    else
        upload_end(profile->upload);
}

/* A bad profile keeps none of the others out. If any may be stored later, the sender is told to send all again.
 * Otherwise it hears of the first bad one, in whatever order they are read. */
static void note_failure(struct push_call *push, size_t index, const struct err *err) {
    bool is_retryable = err_is_retryable(err->cause);
    if (push->failure.cause &&
        (is_retryable == err_is_retryable(push->failure.cause) ? index > push->failed_index : !is_retryable))
        return;
    push->failure = *err;
    push->failed_index = index;
    err_spell_offset(&push->failure);
    if (push->count > 1)
        err_fill_prefix(&push->failure, "profile %zu of %zu", index + 1, push->count);
}

static void finish_one(struct push_call *push) {
    if (--push->pending > 0)
        return;
    if (push->failure.cause)
        respond_error(push->call.request, &push->failure);
    else
        connect_respond(&push->call);
}

static void on_done(void *context, const struct err *err, const json_t *answer) {
    (void)answer;
    struct pushed_profile *profile = context;
    if (err)
        note_failure(profile->push, (size_t)(profile - profile->push->profiles), err);
    finish_one(profile->push);
}

static void push_series(struct push_call *push, const Push__V1__RawProfileSeries *series,
                        const struct pyroscope_sender *sender, struct pushed_profile *profiles) {
    static const struct upload_events events = {.resume = send_more, .done = on_done};
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    struct err err;
    bool ok = pyroscope_read_series(series, sender, &envelope, &err);
    for (size_t i = 0; i < series->n_samples; i++) {
        struct pushed_profile *profile = &profiles[i];
        ProtobufCBinaryData raw = series->samples[i]->raw_profile;
        *profile = (struct pushed_profile){.push = push, .unsent = {raw.data, raw.len}};
        if (ok && upload_dumps(push->call.daemon, &envelope, raw.len, &events, profile, &profile->upload, &err)) {
            push->pending++;
            upload_pass_over_others(profile->upload);
            send_more(profile);
        } else {
            note_failure(push, (size_t)(profile - push->profiles), &err);
        }
    }
}

static bool start(struct connect_call *call, struct err *err) {
    struct push_call *push = (struct push_call *)call;
    const Push__V1__PushRequest *message = (const Push__V1__PushRequest *)call->message;
    size_t count = 0;
    for (size_t i = 0; i < message->n_series; i++)
        count += message->series[i]->n_samples;
    if (count > PROFILES_MAX)
        return err_set(err, ERR_LIMIT, "one request may hold at most %d profiles", PROFILES_MAX);
    if (!(push->profiles = calloc(count + 1, sizeof *push->profiles)))
        return err_nomem(err);
    char address[NI_MAXHOST];
    request_client(call->request, address);
    const struct pyroscope_sender sender = {address, request_header(call->request, TENANT_HEADER),
                                            request_header(call->request, MHD_HTTP_HEADER_USER_AGENT)};
    push->count = count;
    push->pending = 1;
    for (size_t i = 0, first = 0; i < message->n_series; first += message->series[i++]->n_samples)
        if (message->series[i]->n_samples)
            push_series(push, message->series[i], &sender, &push->profiles[first]);
    finish_one(push);
    return true;
}

static void cancel(struct connect_call *call) {
    struct push_call *push = (struct push_call *)call;
    while (push->count)
        upload_release(push->profiles[--push->count].upload);
}

static void deinit(struct connect_call *call) {
    free(((struct push_call *)call)->profiles);
}

static bool begin(struct request *request, struct err *err) {
    static const struct connect_method method = {
        .request = &push__v1__push_request__descriptor,
        .response = &push__v1__push_response__descriptor,
        .max_bytes = REQUEST_MAX_BYTES,
        .pool = POOL_DECODE,
        .start = start,
        .cancel = cancel,
        .deinit = deinit,
    };
    return connect_begin(request, sizeof(struct push_call), &method, err);
}

const struct route route_push = {
    .path = "/push.v1.PusherService/Push", .right = RIGHT_SEND, .begin = begin, CONNECT_ROUTE};
