#include "lib/remote/remote.h"

#include "lib/remote/compressor.h"
#include "lib/wire/wire.h"

#include <inttypes.h>
#include <sys/param.h>

static bool ask(struct remote *remote, const struct exchange *exchange, json_t **answer, struct err *err) {
    json_auto_t *got = NULL;
    if (!exchange_run(remote, exchange, &got, err))
        return false;
    *answer = json_incref(got);
    return true;
}

bool remote_query(struct remote *remote, const char *command, const struct params *params, FILE *body, json_t **answer,
                  struct err *err) {
    SCOPED(buf_deinit) struct buf path = {0};
    buf_printf(&path, HTTP_API_PREFIX);
    http_append_escaped(&path, command);
    buf_u8(&path, 0);
    struct exchange exchange = {.path = (const char *)path.data, .params = params, .file = body};
    return buf_ok(&path, err) && ask(remote, &exchange, answer, err);
}

static bool write_head(struct buf *head, const struct envelope *envelope, uint64_t size, struct err *err) {
    SCOPED(wire_envelope_deinit) struct wire_envelope wire = {0};
    if (!wire_envelope_init(&wire, envelope, err))
        return false;
    Memprofd__Upload upload = MEMPROFD__UPLOAD__INIT;
    upload.envelope = &wire.message;
    upload.size = size == REMOTE_SIZE_UNKNOWN ? 0 : size;
    wire_append(head, &upload.base);
    return buf_ok(head, err);
}

static bool send_upload(struct remote *remote, struct remote_file body, http_receipt_fn *on_receipt, void *context,
                        struct err *err) {
    struct exchange exchange = {.path = HTTP_DUMPS_PATH, .body = &body, .body_type = HTTP_UPLOAD_TYPE};
    json_auto_t *answer = NULL;
    bool all_stored = exchange_run(remote, &exchange, &answer, err);
    const json_t *receipts = json_object_get(answer, "receipts");
    if (all_stored && !json_is_array(receipts))
        return err_set(err, ERR_UNSUPPORTED, "the server's answer has no receipts");
    for (size_t i = 0; i < json_array_size(receipts); i++)
        if (!http_read_receipt(json_array_get(receipts, i), on_receipt, context, err))
            return false;
    return all_stored;
}

bool remote_send_dumps(struct remote *remote, const struct envelope *envelope, const struct remote_file *file,
                       http_receipt_fn *on_receipt, void *context, struct err *err) {
    SCOPED(buf_deinit) struct buf head = {0};
    SCOPED(compressor_deinit) struct compressor body = {0};
    return write_head(&head, envelope, file->size, err) && compressor_init(&body, buf_bytes(&head), file, err) &&
           send_upload(remote, compressor_output(&body), on_receipt, context, err);
}

static bool read_bytes(void *context, uint8_t *into, size_t room, size_t *got, struct err *err) {
    (void)err;
    struct bytes *rest = context;
    *got = MIN(room, rest->len);
    if (*got > 0) {
        memcpy(into, rest->data, *got);
        *rest = (struct bytes){rest->data + *got, rest->len - *got};
    }
    return true;
}

struct remote_file remote_file_over(struct bytes *rest) {
    return (struct remote_file){.size = rest->len, .read = read_bytes, .context = rest};
}

bool remote_send_packed(struct remote *remote, struct bytes packed, http_receipt_fn *on_receipt, void *context,
                        struct err *err) {
    return send_upload(remote, remote_file_over(&packed), on_receipt, context, err);
}

bool remote_send_symbols(struct remote *remote, const char *name, const struct build_id *part_of,
                         const struct remote_file *file, json_t **answer, struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    SCOPED(compressor_deinit) struct compressor compressor = {0};
    if (!compressor_init(&compressor, (struct bytes){0}, file, err))
        return false;
    struct remote_file body = compressor_output(&compressor);
    struct short_text size;
    snprintf(size.s, sizeof size.s, "%" PRIu64, file->size);
    struct exchange exchange = {
        .path = HTTP_SYMBOLS_PATH, .params = &params, .body = &body, .body_type = "application/octet-stream"};
    return params_add(&params, "name", name, err) &&
           (!part_of || params_add(&params, "part-of", text_of_build_id(part_of).s, err)) &&
           (file->size == REMOTE_SIZE_UNKNOWN || params_add(&params, "size", size.s, err)) &&
           ask(remote, &exchange, answer, err);
}
