/* Pyroscope's POST /ingest, whose profile is the body or the part "profile" of a form. */
#include "daemon/http/intake.h"
#include "daemon/http/routes.h"
#include "daemon/pyroscope/sender.h"
#include "daemon/pyroscope/tenant.h"

enum { FORM_BUFFER_BYTES = 16 << 10, OTHER_PARTS_MAX_BYTES = 1 << 20 };

struct form {
    struct intake *intake;
    struct MHD_PostProcessor *parser;
    uint64_t body_bytes, profile_bytes;
    struct err problem; /* cause 0 while there is none */
};

static bool take_part(struct form *form, const char *name, uint64_t at, struct bytes piece, struct err *err) {
    if (strcmp(name, "prev_profile") == 0)
        return err_set(err, ERR_UNSUPPORTED, "this client is too old: it sends prev_profile instead of differences");
    if (strcmp(name, "profile") != 0)
        return true;
    if (at != form->profile_bytes)
        return err_set(err, ERR_MALFORMED, "the form has more than one part named \"profile\"");
    form->profile_bytes += piece.len;
    return intake_put(form->intake, piece, err);
}

static enum MHD_Result on_part(void *context, enum MHD_ValueKind kind, const char *name, const char *file_name,
                               const char *type, const char *coding, const char *data, uint64_t at, size_t len) {
    (void)kind, (void)file_name, (void)type, (void)coding;
    struct form *form = context;
    struct bytes piece = {(const uint8_t *)data, len};
    return take_part(form, name ? name : "", at, piece, &form->problem) ? MHD_YES : MHD_NO;
}

static bool form_unwrap(struct intake *intake, void *self, struct bytes piece, struct err *err) {
    (void)intake;
    struct form *form = self;
    form->body_bytes += piece.len;
    if (MHD_post_process(form->parser, (const char *)piece.data, piece.len) != MHD_YES && !form->problem.cause)
        return err_set(err, ERR_MALFORMED, "the body is not a multipart form");
    if (form->problem.cause) {
        *err = form->problem;
        return false;
    }
    return form->body_bytes - form->profile_bytes <= OTHER_PARTS_MAX_BYTES ||
           err_set(err, ERR_LIMIT, "the form has more than %s beside its part \"profile\"",
                   text_of_bytes(OTHER_PARTS_MAX_BYTES).s);
}

static bool form_finish(void *self, struct err *err) {
    struct form *form = self;
    bool whole = MHD_destroy_post_processor(form->parser) == MHD_YES;
    form->parser = NULL;
    if (!whole)
        return err_set(err, ERR_TRUNCATED, "the form ends before its last boundary");
    return form->profile_bytes > 0 || err_set(err, ERR_MALFORMED, "the form has no part named \"profile\"");
}

static void form_destroy(void *self) {
    struct form *form = self;
    MHD_destroy_post_processor(form->parser);
    free(form);
}

static bool expect_form(const struct request *request, struct intake *intake, struct err *err) {
    static const struct wrapping wrapping = {form_unwrap, form_finish, form_destroy};
    struct form *form = calloc(1, sizeof *form);
    if (!form)
        return err_nomem(err);
    intake_wrap(intake, &wrapping, form);
    form->intake = intake;
    form->parser = MHD_create_post_processor(request->peer->connection, FORM_BUFFER_BYTES, on_part, form);
    return form->parser || err_set(err, ERR_MALFORMED, "the form's Content-Type has no usable boundary");
}

static bool begin(struct request *request, struct err *err) {
    char client[NI_MAXHOST];
    request_client(request, client);
    const struct pyroscope_sender sender = {.address = client, .tenant = request_header(request, TENANT_HEADER)};
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    struct intake *intake;
    bool is_form = request_header_is(request, MHD_HTTP_HEADER_CONTENT_TYPE, MHD_HTTP_POST_ENCODING_MULTIPART_FORMDATA);
    if (!pyroscope_read_url(&request->params, &sender, &envelope, err) || !intake_create(request, &intake, err) ||
        (is_form && !expect_form(request, intake, err)) ||
        !intake_open_dumps(intake, &envelope, intake_size(intake), err))
        return false;
    intake_pass_over_others(intake);
    return true;
}

const struct route route_pyroscope = {.path = "/ingest", .begin = begin, INTAKE_ROUTE};
