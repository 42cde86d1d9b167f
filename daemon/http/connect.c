#include "daemon/http/connect.h"

#include "daemon/http/respond.h"
#include "daemon/pyroscope/protobuf_json.h"
#include "lib/decode/decompress.h"

#define PROTO_TYPE "application/proto"

/* A value or a message costs far more memory than the few bytes that can stand for it, so their number is bounded. */
enum { JSON_MAX_VALUES = 500000, UNPACKED_EXTRA_BYTES = 32 << 20, ALLOCATION_OVERHEAD_BYTES = 16 };

/* Whole requests wait in memory, beside the dumps that are taken from them. One alone is never turned away. */
static bool charge(struct connect_call *call, uint64_t bytes, struct err *err) {
    uint64_t *all = &call->daemon->connect_bytes, others = *all - call->charged_bytes;
    *all = others + bytes;
    call->charged_bytes = bytes;
    return !others || *all <= settings_in_flight_bytes(call->daemon->settings) ||
           err_set(err, ERR_UNAVAILABLE, "other requests take up the memory for this one (memory-budget)");
}

static bool too_large(const struct connect_method *method, struct err *err) {
    return err_set(err, ERR_LIMIT, "the request is larger than %s", text_of_bytes((double)method->max_bytes).s);
}

bool connect_begin(struct request *request, size_t struct_bytes, const struct connect_method *method, struct err *err) {
    bool is_json = request_header_is(request, MHD_HTTP_HEADER_CONTENT_TYPE, JSON_TYPE);
    const char *coding = request_header(request, MHD_HTTP_HEADER_CONTENT_ENCODING);
    bool is_packed = coding && strcasecmp(coding, "identity") != 0;
    if (!is_json && !request_header_is(request, MHD_HTTP_HEADER_CONTENT_TYPE, PROTO_TYPE)) {
        err_fill(err, ERR_USAGE, ERR_NO_OFFSET, "Content-Type must be " PROTO_TYPE " or " JSON_TYPE ", as in Connect");
        respond_error_as(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, err, NULL);
        return true;
    }
    if (is_packed && strcasecmp(coding, "gzip") != 0 && strcasecmp(coding, "zstd") != 0)
        return err_set(err, ERR_NOT_FOUND, "Content-Encoding may be gzip or zstd, but not \"%s\"", coding);
    if (request_size(request) > method->max_bytes)
        return too_large(method, err);
    struct connect_call *call = calloc(1, struct_bytes);
    if (!call)
        return err_nomem(err);
    *call = (struct connect_call){
        .request = request, .daemon = request->daemon, .method = *method, .is_json = is_json, .is_packed = is_packed};
    request->state = call;
    return true;
}

size_t connect_body(struct request *request, struct bytes piece) {
    struct connect_call *call = request->state;
    struct err err;
    buf_append(&call->body, piece.data, piece.len);
    if (!buf_ok(&call->body, &err) || (call->body.len > call->method.max_bytes && !too_large(&call->method, &err)) ||
        !charge(call, call->body.len, &err))
        respond_error(request, &err);
    return piece.len;
}

static void replace_body(struct connect_call *call, struct buf *body) {
    buf_deinit(&call->body);
    call->body = *body;
    *body = (struct buf){0};
}

static bool inflate_body(struct connect_call *call, struct err *err) {
    SCOPED(buf_deinit) struct buf plain = {0};
    if (!decompress_recognizes(buf_bytes(&call->body)))
        return err_set(err, ERR_MALFORMED, "the body is not compressed as Content-Encoding says");
    if (!decompress(buf_bytes(&call->body), call->method.max_bytes, &plain, err))
        return err->cause == ERR_LIMIT && too_large(&call->method, err);
    replace_body(call, &plain);
    return true;
}

static bool read_json(struct connect_call *call, struct err *err) {
    size_t values = 0;
    for (size_t i = 0; i < call->body.len; i++)
        values += call->body.data[i] == ',' || call->body.data[i] == '[' || call->body.data[i] == '{';
    if (values > JSON_MAX_VALUES)
        return err_set(err, ERR_LIMIT, "the request has more than %d values", JSON_MAX_VALUES);
    json_auto_t *object = NULL;
    if (!json_parse(buf_bytes(&call->body), &object, err))
        return err->cause == ERR_MALFORMED && err_prefix(err, "the body is not JSON");
    SCOPED(buf_deinit) struct buf binary = {0};
    if (!protobuf_from_json(call->method.request, object, &binary, err))
        return false;
    replace_body(call, &binary);
    return true;
}

struct unpacking {
    size_t bytes_left;
    enum err_cause trouble;
};

static void *allocate(void *context, size_t bytes) {
    struct unpacking *unpacking = context;
    bool fits =
        !__builtin_sub_overflow(unpacking->bytes_left, bytes + ALLOCATION_OVERHEAD_BYTES, &unpacking->bytes_left);
    void *memory = fits ? malloc(bytes) : NULL;
    if (!memory)
        unpacking->trouble = fits ? ERR_NOMEM : ERR_LIMIT;
    return memory;
}

static void release(void *context, void *memory) {
    (void)context;
    free(memory);
}

static bool read_request(struct connect_call *call, struct err *err) {
    if ((call->is_packed && call->body.len && !inflate_body(call, err)) || (call->is_json && !read_json(call, err)))
        return false;
    struct unpacking unpacking = {.bytes_left = call->body.len + UNPACKED_EXTRA_BYTES};
    call->message = protobuf_c_message_unpack(
        call->method.request, &(ProtobufCAllocator){allocate, release, &unpacking}, call->body.len, call->body.data);
    if (call->message)
        return !call->method.read || call->method.read(call, err);
    if (unpacking.trouble == ERR_NOMEM)
        return err_nomem(err);
    return unpacking.trouble ? err_set(err, ERR_LIMIT, "the request has too many fields")
                             : err_set(err, ERR_MALFORMED, "the body is not a %s", call->method.request->name);
}

static bool write_response(struct connect_call *call, struct err *err) {
    if (!call->method.write(call, &call->body, err) || !buf_ok(&call->body, err))
        return false;
    if (!call->is_json)
        return true;
    ProtobufCMessage *message = protobuf_c_message_unpack(call->method.response, NULL, call->body.len, call->body.data);
    if (!message)
        return err_nomem(err);
    call->body.len = 0;
    bool ok = protobuf_to_json(message, &call->body, err);
    protobuf_c_message_free_unpacked(message, NULL);
    return ok;
}

static void work(void *context) {
    struct connect_call *call = context;
    call->failed = !(call->message ? write_response : read_request)(call, &call->err);
}

/* Whether the request is still there to go on with. */
static bool return_from_worker(struct connect_call *call) {
    struct request *request = call->request;
    call->is_on_worker = false;
    if (request && !call->failed)
        return true;
    if (request)
        respond_error(request, &call->err);
    else
        connect_destroy(call);
    return false;
}

static void submit(struct connect_call *call, void (*done)(void *context)) {
    call->is_on_worker = true;
    call->work = (struct work_item){.run = work, .done = done, .context = call};
    workers_submit(call->daemon->workers, call->method.pool, &call->work);
}

static void on_read(void *context) {
    struct connect_call *call = context;
    if (!return_from_worker(call))
        return;
    size_t message_bytes = call->body.len;
    replace_body(call, &(struct buf){0});
    if (!charge(call, message_bytes, &call->err) || !call->method.start(call, &call->err))
        respond_error(call->request, &call->err);
}

void connect_end(struct request *request) {
    struct connect_call *call = request->state;
    if (!call->has_ended)
        submit(call, on_read);
    call->has_ended = true;
}

static void on_written(void *context) {
    struct connect_call *call = context;
    if (return_from_worker(call))
        respond_bytes(call->request, call->is_json ? JSON_TYPE : PROTO_TYPE, buf_bytes(&call->body));
}

void connect_respond(struct connect_call *call) {
    if (call->method.write) {
        submit(call, on_written);
        return;
    }
    buf_printf(&call->body, "%s", call->is_json ? "{}" : "");
    call->failed = !buf_ok(&call->body, &call->err);
    on_written(call);
}

void connect_destroy(void *state) {
    struct connect_call *call = state;
    call->request = NULL;
    call->method.cancel(call);
    if (call->is_on_worker)
        return;
    call->method.deinit(call);
    call->daemon->connect_bytes -= call->charged_bytes;
    protobuf_c_message_free_unpacked(call->message, NULL);
    buf_deinit(&call->body);
    free(call);
}
