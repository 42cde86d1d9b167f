/* /api/v1/upload/dumps and /api/v1/upload/symbols. */
#include "daemon/http/intake.h"
#include "daemon/http/routes.h"
#include "lib/wire/http.h"
#include "lib/wire/wire.h"

#include <sys/param.h>

static const struct param_spec dump_params[] = {
    {.name = "service", .value = "NAME"},   {.name = "label", .value = "K=V", .repeats = true},
    {.name = "process", .value = "ID"},     {.name = "time", .value = "TIME"},
    {.name = "sequence", .value = "COUNT"}, {.name = "interval", .value = "DURATION"},
    {.name = "name", .value = "FILE"},      {0},
};

static const struct param_spec symbol_params[] = {
    {.name = "name", .value = "FILE"},
    {.name = "part-of", .value = "BUILD_ID"},
    {.name = "size", .value = "BYTES"},
    {0},
};

/* The start of a body of HTTP_UPLOAD_TYPE, as far as it has come. */
struct head {
    struct buf bytes;
    uint32_t message_bytes;
    bool whole;
};

/* Moves bytes from the piece until the head has `wanted` of them. */
static bool head_fill(struct head *head, size_t wanted, struct bytes *piece) {
    size_t len = MIN(piece->len, wanted - MIN(wanted, head->bytes.len));
    buf_append(&head->bytes, piece->data, len);
    *piece = (struct bytes){piece->data + len, piece->len - len};
    return head->bytes.len >= wanted;
}

static bool open_from_message(struct intake *intake, struct bytes message, struct err *err) {
    Memprofd__Upload *upload = memprofd__upload__unpack(NULL, message.len, message.data);
    if (!upload)
        return err_set(err, ERR_MALFORMED, "the body does not start with an Upload message");
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    bool ok =
        wire_read_envelope(upload->envelope, &envelope, err) && intake_open_dumps(intake, &envelope, upload->size, err);
    memprofd__upload__free_unpacked(upload, NULL);
    return ok;
}

static bool head_unwrap(struct intake *intake, void *self, struct bytes piece, struct err *err) {
    struct head *head = self;
    if (!head->whole) {
        if (!head_fill(head, WIRE_LENGTH_BYTES, &piece))
            return buf_ok(&head->bytes, err);
        if (!wire_length(head->bytes.data, &head->message_bytes, err))
            return false;
        if (!head_fill(head, WIRE_LENGTH_BYTES + head->message_bytes, &piece))
            return buf_ok(&head->bytes, err);
        head->whole = true;
        if (!open_from_message(intake, (struct bytes){head->bytes.data + WIRE_LENGTH_BYTES, head->message_bytes}, err))
            return false;
    }
    return intake_put(intake, piece, err);
}

static bool head_finish(void *self, struct err *err) {
    return ((struct head *)self)->whole || err_set(err, ERR_TRUNCATED, "the body ends within its Upload message");
}

static void head_destroy(void *self) {
    buf_deinit(&((struct head *)self)->bytes);
    free(self);
}

static bool begin_with_head(const struct request *request, struct intake *intake, struct err *err) {
    static const struct wrapping wrapping = {head_unwrap, head_finish, head_destroy};
    if (request->params.items.len > 0)
        return err_set(err, ERR_USAGE, "a body of the type " HTTP_UPLOAD_TYPE " takes no parameters");
    struct head *head = calloc(1, sizeof *head);
    if (!head)
        return err_nomem(err);
    intake_wrap(intake, &wrapping, head);
    return true;
}

static bool read_envelope(const struct params *params, struct envelope *envelope, struct err *err) {
    const char *service = params_get(params, "service"), *process = params_get(params, "process"),
               *name = params_get(params, "name"), *label;
    if (!params_check(params, (const struct param_spec *[PARAM_LISTS]){dump_params}, err))
        return false;
    if (!service)
        return err_set(err, ERR_USAGE, "name the service: " HTTP_DUMPS_PATH "?service=NAME");
    for (size_t at = 0; (label = params_next(params, "label", &at));)
        if (!envelope_add_label_text(envelope, label, err))
            return false;
    envelope->has_sequence = params_get(params, "sequence") != NULL;
    return envelope_set_service(envelope, service, err) && (!process || envelope_set_process(envelope, process, err)) &&
           (!name || envelope_set_file_name(envelope, name, err)) &&
           params_u64(params, "sequence", 0, UINT64_MAX, &envelope->sequence, err) &&
           params_time(params, "time", time_now_ms(), &envelope->time_ms, err) &&
           params_duration(params, "interval", &envelope->interval_ms, err);
}

static bool begin_upload(struct request *request, struct intake **intake, struct err *err) {
    if (request_header_is(request, MHD_HTTP_HEADER_CONTENT_TYPE, MHD_HTTP_POST_ENCODING_MULTIPART_FORMDATA))
        return err_set(err, ERR_USAGE, "send the file itself as the body, as curl --data-binary @FILE does");
    return intake_create(request, intake, err);
}

static bool begin_dumps(struct request *request, struct err *err) {
    struct intake *intake;
    if (!begin_upload(request, &intake, err))
        return false;
    if (request_header_is(request, MHD_HTTP_HEADER_CONTENT_TYPE, HTTP_UPLOAD_TYPE))
        return begin_with_head(request, intake, err);
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    return read_envelope(&request->params, &envelope, err) &&
           intake_open_dumps(intake, &envelope, intake_size(intake), err);
}

static bool begin_symbols(struct request *request, struct err *err) {
    const struct params *params = &request->params;
    const char *name = params_get(params, "name"), *part_of = params_get(params, "part-of");
    struct intake *intake;
    struct build_id binary;
    if (!params_check(params, (const struct param_spec *[PARAM_LISTS]){symbol_params}, err) ||
        !begin_upload(request, &intake, err))
        return false;
    if (part_of && !build_id_parse(part_of, &binary, err))
        return err_prefix(err, "part-of");
    uint64_t size = intake_size(intake);
    return params_u64(params, "size", 0, INT64_MAX, &size, err) &&
           intake_open_symbols(intake, name ? name : "", part_of ? &binary : NULL, size, err);
}

const struct route route_dumps = {.path = HTTP_DUMPS_PATH, .begin = begin_dumps, INTAKE_ROUTE};
const struct route route_symbols = {.path = HTTP_SYMBOLS_PATH, .begin = begin_symbols, INTAKE_ROUTE};
