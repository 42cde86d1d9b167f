/* /api/v1/COMMAND: any query, with its parameters in the URL or in a form. */
#include "daemon/ask.h"
#include "daemon/http/respond.h"
#include "daemon/http/routes.h"
#include "lib/base/text.h"
#include "lib/commands/common/query.h"
#include "lib/wire/http.h"
#include "lib/wire/wire.h"

#include <inttypes.h>

enum { CALL_MAX_BYTES = 64 << 20 };

struct asking {
    struct request *request;
    struct buf form;
    struct ask *ask;
};

static const char *command_of(const struct request *request) {
    return request->path + strlen(HTTP_API_PREFIX);
}

static bool may_use_reserve(const struct request *request) {
    return ask_may_use_reserve(command_of(request), request->rights);
}

/* A peer's call can list stacks or addresses. */
static bool check_form_size(const struct request *request, uint64_t size, struct err *err) {
    bool is_call = strcmp(command_of(request), "peer") == 0 && request->rights & RIGHT_READ;
    uint64_t most = is_call ? CALL_MAX_BYTES : WIRE_MAX_MESSAGE_BYTES;
    return size <= most || err_set(err, ERR_LIMIT, "the parameters are longer than %s", text_of_bytes((double)most).s);
}

static bool begin(struct request *request, struct err *err) {
    const struct query_command *command = query_find(command_of(request));
    if (!command)
        return err_set(err, ERR_NOT_FOUND, "there is no command \"%s\"", command_of(request));
    if (!request_is_post(request)) {
        if (command->right == RIGHT_ADMIN) {
            err_fill(err, ERR_USAGE, ERR_NO_OFFSET, "%s takes POST, not %s", request->path, request->method);
            respond_error_as(request, MHD_HTTP_METHOD_NOT_ALLOWED, err, NULL);
            return true;
        }
        /* Whatever else a command may change, it does not do so for a link. */
        request->rights &= ~(unsigned)RIGHT_ADMIN;
    }
    if (request_has_body(request) && !request_header_is(request, MHD_HTTP_HEADER_CONTENT_TYPE, HTTP_FORM_TYPE))
        return err_set(err, ERR_USAGE, "parameters go in the URL, or in a body of the type " HTTP_FORM_TYPE);
    if (!check_form_size(request, request_size(request), err))
        return false;
    struct asking *asking = calloc(1, sizeof *asking);
    if (!asking)
        return err_nomem(err);
    asking->request = request;
    request->state = asking;
    return true;
}

static size_t take_form(struct request *request, struct bytes piece) {
    struct asking *asking = request->state;
    struct err err;
    buf_append(&asking->form, piece.data, piece.len);
    if (!buf_ok(&asking->form, &err) || !check_form_size(request, asking->form.len, &err))
        respond_error(request, &err);
    return piece.len;
}

static bool send_file(struct request *request, struct reply *reply, struct err *err) {
    SCOPED(buf_deinit) struct buf header = {0};
    bool with_answer = request_header_is(request, MHD_HTTP_HEADER_ACCEPT, HTTP_FILE_AND_ANSWER_TYPE);
    if (with_answer) {
        buf_printf(&header, "%" PRIu64, reply->file_bytes);
    } else {
        buf_printf(&header, "attachment; filename*=UTF-8''");
        http_append_escaped(&header, json_text_at(reply->answer, "file_name"));
        buf_u8(&header, 0);
    }
    if (!buf_ok(&header, err) || (!with_answer && !answer_require_whole(reply->answer, err)))
        return false;
    struct file_response response = {
        .type = with_answer ? HTTP_FILE_AND_ANSWER_TYPE : json_text_at(reply->answer, "media_type"),
        .header = with_answer ? HTTP_FILE_SIZE_HEADER : "Content-Disposition",
        .value = (const char *)header.data,
        .fd = reply->file,
        .file_bytes = reply->file_bytes,
        .tail = with_answer ? buf_bytes(&reply->json) : (struct bytes){0},
    };
    reply->file = -1;
    respond_file(request, &response);
    return true;
}

static void on_reply(void *context, struct reply *reply) {
    struct asking *asking = context;
    asking->ask = NULL;
    struct err err;
    if (reply->err)
        respond_error(asking->request, reply->err);
    else if (reply->file < 0)
        respond_bytes(asking->request, JSON_TYPE, buf_bytes(&reply->json));
    else if (!send_file(asking->request, reply, &err))
        respond_error(asking->request, &err);
}

static void end(struct request *request) {
    struct asking *asking = request->state;
    struct err err;
    if (!http_read_form(buf_bytes(&asking->form), &request->params, &err) ||
        !ask_start(request->daemon, command_of(request), &request->params, request->rights, on_reply, asking,
                   &asking->ask, &err))
        respond_error(request, &err);
}

static void destroy(void *state) {
    struct asking *asking = state;
    ask_cancel(asking->ask);
    buf_deinit(&asking->form);
    free(asking);
}

const struct route route_query = {
    .path = HTTP_API_PREFIX,
    .takes_get = true,
    .takes_post = true,
    .ends_with_client = true,
    .may_use_reserve = may_use_reserve,
    .begin = begin,
    .body = take_form,
    .end = end,
    .destroy = destroy,
};
