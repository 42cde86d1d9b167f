#include "daemon/http/respond.h"

#include "daemon/log.h"
#include "lib/wire/http.h"

#include <sys/param.h>
#include <unistd.h>

enum { FILE_BLOCK_BYTES = 256 << 10 };

struct header {
    const char *name, *value;
};

static const struct header common_headers[] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
     "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

/* The header that HTTP asks for with this status, or a zeroed one. */
static struct header header_for(const struct request *request, unsigned status) {
    if (status == MHD_HTTP_UNAUTHORIZED)
        return (struct header){MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer realm=\"memprofd\""};
    if (status != MHD_HTTP_METHOD_NOT_ALLOWED)
        return (struct header){0};
    return (struct header){MHD_HTTP_HEADER_ALLOW, request->route->takes_post ? "POST" : "GET, HEAD"};
}

static bool add_header(struct MHD_Response *response, struct header header) {
    return !header.name || MHD_add_response_header(response, header.name, header.value) == MHD_YES;
}

static void respond(struct request *request, unsigned status, struct MHD_Response *response, uint64_t size,
                    const char *type, struct header extra) {
    bool ok = response && add_header(response, (struct header){MHD_HTTP_HEADER_CONTENT_TYPE, type}) &&
              add_header(response, extra);
    for (size_t i = 0; ok && i < COUNT_OF(common_headers); i++)
        ok = add_header(response, common_headers[i]);
    if (!ok && response)
        MHD_destroy_response(response);
    peer_respond(request->peer, status, ok ? response : NULL, size);
}

static void interrupt(struct request *request, unsigned status, const char *type, struct bytes body) {
    SCOPED(buf_deinit) struct buf text = {0};
    buf_printf(&text, "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: %s\r\nContent-Length: %zu\r\n", status,
               MHD_get_reason_phrase_for(status), type, body.len);
    for (size_t i = 0; i <= COUNT_OF(common_headers); i++) {
        struct header header = i < COUNT_OF(common_headers) ? common_headers[i] : header_for(request, status);
        if (header.name)
            buf_printf(&text, "%s: %s\r\n", header.name, header.value);
    }
    buf_printf(&text, "\r\n");
    buf_append(&text, body.data, body.len);
    if (text.failed)
        peer_cut(request->peer);
    else
        peer_interrupt(request->peer, buf_bytes(&text));
}

static bool is_body_on_its_way(const struct request *request) {
    if (request->peer->phase != PEER_HEADERS)
        return request->peer->phase == PEER_BODY;
    return request_has_body(request) && !request_header(request, MHD_HTTP_HEADER_EXPECT);
}

static void respond_as(struct request *request, unsigned status, const char *type, struct bytes body) {
    if (request->peer->phase == PEER_LEAVING || request->peer->response)
        return;
    if (is_body_on_its_way(request))
        interrupt(request, status, type, body);
    else
        respond(request, status, MHD_create_response_from_buffer(body.len, (void *)body.data, MHD_RESPMEM_MUST_COPY),
                body.len, type, header_for(request, status));
}

void respond_bytes(struct request *request, const char *type, struct bytes body) {
    respond_as(request, MHD_HTTP_OK, type, body);
}

static void respond_json_as(struct request *request, unsigned status, const json_t *answer) {
    SCOPED(buf_deinit) struct buf text = {0};
    struct err no_memory;
    bool written = json_write(answer, JSON_COMPACT, &text, &no_memory);
    buf_u8(&text, '\n');
    if (written && !text.failed)
        respond_as(request, status, JSON_TYPE, buf_bytes(&text));
    else
        peer_cut(request->peer);
}

void respond_json(struct request *request, const json_t *answer) {
    respond_json_as(request, MHD_HTTP_OK, answer);
}

struct file_reader {
    int fd;
    uint64_t file_bytes, total_bytes;
    uint8_t tail[];
};

static ssize_t read_file(void *context, uint64_t at, char *into, size_t room) {
    const struct file_reader *reader = context;
    if (at >= reader->file_bytes) {
        room = MIN(room, reader->total_bytes - at);
        memcpy(into, reader->tail + (at - reader->file_bytes), room);
        return (ssize_t)room;
    }
    ssize_t got = pread(reader->fd, into, MIN(room, reader->file_bytes - at), (off_t)at);
    return got > 0 ? got : MHD_CONTENT_READER_END_WITH_ERROR;
}

static void close_file(void *context) {
    struct file_reader *reader = context;
    close(reader->fd);
    free(reader);
}

void respond_file(struct request *request, const struct file_response *file) {
    uint64_t size = file->file_bytes + file->tail.len;
    struct file_reader *reader = malloc(sizeof *reader + file->tail.len);
    struct MHD_Response *response = NULL;
    if (reader) {
        *reader = (struct file_reader){file->fd, file->file_bytes, size};
        if (file->tail.len > 0)
            memcpy(reader->tail, file->tail.data, file->tail.len);
        response = MHD_create_response_from_callback(size, FILE_BLOCK_BYTES, read_file, reader, close_file);
    }
    if (!response) {
        close(file->fd);
        free(reader);
    }
    respond(request, MHD_HTTP_OK, response, size, file->type, (struct header){file->header, file->value});
}

static unsigned status_of(enum err_cause cause) {
    switch (cause) {
    case ERR_TRUNCATED:
    case ERR_MALFORMED:
    case ERR_USAGE:
        return MHD_HTTP_BAD_REQUEST;
    case ERR_UNSUPPORTED:
        return MHD_HTTP_UNPROCESSABLE_CONTENT;
    case ERR_LIMIT:
        return MHD_HTTP_CONTENT_TOO_LARGE;
    case ERR_NOT_FOUND:
        return MHD_HTTP_NOT_FOUND;
    case ERR_DENIED:
        return MHD_HTTP_FORBIDDEN;
    default:
        return err_is_retryable(cause) ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
}

/* A Connect client goes by the code, which fixes the status. Alloy sends again after resource_exhausted, so input
 * that is too large is an invalid argument. */
static const char *connect_code(unsigned *status) {
    switch (*status) {
    case MHD_HTTP_UNAUTHORIZED:
        return "unauthenticated";
    case MHD_HTTP_FORBIDDEN:
        return "permission_denied";
    case MHD_HTTP_NOT_FOUND:
    case MHD_HTTP_METHOD_NOT_ALLOWED:
    case MHD_HTTP_UNSUPPORTED_MEDIA_TYPE:
        *status = *status == MHD_HTTP_NOT_FOUND ? MHD_HTTP_NOT_IMPLEMENTED : *status;
        return "unimplemented";
    case MHD_HTTP_REQUEST_TIMEOUT:
    case MHD_HTTP_SERVICE_UNAVAILABLE:
        *status = MHD_HTTP_SERVICE_UNAVAILABLE;
        return "unavailable";
    case MHD_HTTP_INTERNAL_SERVER_ERROR:
        return "internal";
    default:
        *status = MHD_HTTP_BAD_REQUEST;
        return "invalid_argument";
    }
}

void respond_error_as(struct request *request, unsigned status, const struct err *err, json_t *extra) {
    if (!status)
        status = status_of(err->cause);
    const char *code = request->route && request->route->is_connect ? connect_code(&status) : NULL;
    char client[NI_MAXHOST];
    request_client(request, client);
    log_event(LEVEL_DEBUG, "request refused", "client", client, "path", request->path, "status", log_number(status).s,
              "error", err->msg);
    json_auto_t *answer = code ? json_pack("{s:s, s:o}", "code", code, "message", json_of_text(err->msg))
                               : json_pack("{s:o}", "error", json_of_error(err));
    bool complete = !extra || json_object_update(answer, extra) == 0;
    respond_json_as(request, status, complete ? answer : NULL);
}

void respond_error(struct request *request, const struct err *err) {
    respond_error_as(request, 0, err, NULL);
}
