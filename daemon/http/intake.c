#include "daemon/http/intake.h"

#include "daemon/http/respond.h"
#include "lib/wire/http.h"

#include <inttypes.h>
#include <zstd.h>

enum {
    BLOCK_BYTES = 128 << 10,
    /* A small piece can inflate to gigabytes, so others get a turn after this many blocks. */
    BLOCKS_PER_TURN = 32,
    WINDOW_LOG_MAX = 23, /* 8 MiB, the most that RFC 9659 lets an HTTP sender use */
    RECEIPTS_MAX = 100000,
};

struct intake {
    struct request *request;
    struct upload *upload;
    const struct wrapping *wrapping;
    void *wrapping_self;
    ZSTD_DCtx *inflater; /* NULL for a plain body */
    uint8_t *block;
    bool in_frame;
    bool block_was_full; /* the inflater may hold more */
    struct buf held;     /* what the upload had no room for: at most one piece */
    size_t held_at;
    uint64_t size, put_bytes;
    bool ended;
    json_t *answer, *receipts; /* for dumps; the answer holds the receipts */
};

/* Gives up the upload at once, so that a refused request holds no memory while it lingers. */
static void refuse(struct intake *intake, const struct err *err) {
    respond_error_as(intake->request, 0, err, intake->answer);
    upload_release(intake->upload);
    intake->upload = NULL;
}

static void on_receipt(void *context, const Memprofd__Receipt *receipt, bool is_last) {
    struct intake *intake = context;
    struct err err;
    (void)is_last;
    if (!json_push(intake->receipts, json_of_receipt(receipt), &err)) {
        refuse(intake, &err);
    } else if (json_array_size(intake->receipts) > RECEIPTS_MAX) {
        err_fill(&err, ERR_LIMIT, ERR_NO_OFFSET, "one request may hold at most %d dumps", RECEIPTS_MAX);
        refuse(intake, &err);
    }
}

static void on_resume(void *context) {
    request_resume(((struct intake *)context)->request);
}

static void on_done(void *context, const struct err *err, const json_t *answer) {
    struct intake *intake = context;
    if (err)
        refuse(intake, err);
    else
        respond_json(intake->request, answer ? answer : intake->answer);
}

static const struct upload_events events = {.receipt = on_receipt, .resume = on_resume, .done = on_done};

bool intake_create(struct request *request, struct intake **out, struct err *err) {
    const char *coding = request_header(request, MHD_HTTP_HEADER_CONTENT_ENCODING);
    bool plain = !coding || strcasecmp(coding, "identity") == 0;
    if (!plain && strcasecmp(coding, "zstd") != 0)
        return err_set(err, ERR_UNSUPPORTED, "Content-Encoding may be zstd, but not \"%s\"", coding);
    struct intake *intake = calloc(1, sizeof *intake);
    if (!intake)
        return err_nomem(err);
    intake->request = request;
    request->state = *out = intake;
    if (plain)
        return true;
    intake->inflater = ZSTD_createDCtx();
    intake->block = malloc(BLOCK_BYTES);
    if (!intake->inflater || !intake->block)
        return err_nomem(err);
    ZSTD_DCtx_setParameter(intake->inflater, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
    return true;
}

void intake_destroy(void *state) {
    struct intake *intake = state;
    upload_release(intake->upload);
    if (intake->wrapping)
        intake->wrapping->destroy(intake->wrapping_self);
    ZSTD_freeDCtx(intake->inflater);
    free(intake->block);
    buf_deinit(&intake->held);
    json_decref(intake->answer);
    free(intake);
}

void intake_wrap(struct intake *intake, const struct wrapping *wrapping, void *self) {
    intake->wrapping = wrapping;
    intake->wrapping_self = self;
}

uint64_t intake_size(const struct intake *intake) {
    return intake->inflater || intake->wrapping ? 0 : request_size(intake->request);
}

bool intake_open_dumps(struct intake *intake, const struct envelope *envelope, uint64_t size, struct err *err) {
    intake->size = size;
    intake->answer = json_pack("{s:[]}", "receipts");
    intake->receipts = json_object_get(intake->answer, "receipts");
    return (intake->answer || err_nomem(err)) &&
           upload_dumps(intake->request->daemon, envelope, size, &events, intake, &intake->upload, err);
}

void intake_pass_over_others(struct intake *intake) {
    upload_pass_over_others(intake->upload);
}

bool intake_open_symbols(struct intake *intake, const char *name, const struct build_id *part_of, uint64_t size,
                         struct err *err) {
    intake->size = size;
    return upload_symbols(intake->request->daemon, name, part_of, size, &events, intake, &intake->upload, err);
}

bool intake_put(struct intake *intake, struct bytes piece, struct err *err) {
    if (piece.len == 0)
        return true;
    intake->put_bytes += piece.len;
    if (intake->size && intake->put_bytes > intake->size)
        return err_set(err, ERR_MALFORMED, "the file is longer than the %" PRIu64 " bytes announced", intake->size);
    size_t taken = intake->held.len == 0 ? upload_write(intake->upload, piece) : 0;
    if (taken < piece.len)
        buf_append(&intake->held, piece.data + taken, piece.len - taken);
    return buf_ok(&intake->held, err);
}

/* False while the upload has no room. */
static bool flush_held(struct intake *intake) {
    struct buf *held = &intake->held;
    if (held->len > 0)
        intake->held_at +=
            upload_write(intake->upload, (struct bytes){held->data + intake->held_at, held->len - intake->held_at});
    if (intake->held_at < held->len)
        return false;
    intake->held_at = held->len = 0;
    return true;
}

static bool inflate_block(struct intake *intake, ZSTD_inBuffer *input, struct bytes *out, struct err *err) {
    ZSTD_outBuffer output = {.dst = intake->block, .size = BLOCK_BYTES};
    size_t status = ZSTD_decompressStream(intake->inflater, &output, input);
    if (ZSTD_isError(status))
        return err_set(err, ERR_MALFORMED, "cannot inflate the body as zstd: %s", ZSTD_getErrorName(status));
    intake->in_frame = status != 0;
    intake->block_was_full = intake->in_frame && output.pos == output.size;
    *out = (struct bytes){intake->block, output.pos};
    return true;
}

enum intake_progress { PROGRESS_DRAINED, PROGRESS_WAITING, PROGRESS_FAILED };

static enum intake_progress pump(struct intake *intake, ZSTD_inBuffer *input, struct err *err) {
    for (int blocks = 0; flush_held(intake); blocks++) {
        if (input->pos == input->size && !intake->block_was_full)
            return PROGRESS_DRAINED;
        /* With all input taken there is at most one more block, and no call would come for it. */
        if (blocks >= BLOCKS_PER_TURN && input->pos < input->size) {
            request_pause(intake->request);
            request_resume(intake->request);
            return PROGRESS_WAITING;
        }
        struct bytes piece = {input->src, input->size};
        if (!intake->inflater)
            input->pos = input->size;
        else if (!inflate_block(intake, input, &piece, err))
            return PROGRESS_FAILED;
        if (!(intake->wrapping ? intake->wrapping->unwrap(intake, intake->wrapping_self, piece, err)
                               : intake_put(intake, piece, err)))
            return PROGRESS_FAILED;
    }
    request_pause(intake->request);
    return PROGRESS_WAITING;
}

size_t intake_body(struct request *request, struct bytes piece) {
    ZSTD_inBuffer input = {.src = piece.data, .size = piece.len};
    struct err err;
    if (pump(request->state, &input, &err) == PROGRESS_FAILED)
        refuse(request->state, &err);
    return input.pos;
}

static bool check_complete(struct intake *intake, struct err *err) {
    if (intake->in_frame)
        return err_set(err, ERR_TRUNCATED, "the body ends in the middle of a zstd frame");
    if (intake->wrapping && !intake->wrapping->finish(intake->wrapping_self, err))
        return false;
    return intake->put_bytes >= intake->size ||
           err_set(err, ERR_TRUNCATED, "the file ends after %" PRIu64 " of the %" PRIu64 " bytes announced",
                   intake->put_bytes, intake->size);
}

void intake_end(struct request *request) {
    struct intake *intake = request->state;
    ZSTD_inBuffer nothing = {0};
    struct err err;
    enum intake_progress progress = pump(intake, &nothing, &err);
    if (progress == PROGRESS_WAITING || intake->ended)
        return;
    intake->ended = true;
    if (progress == PROGRESS_DRAINED && check_complete(intake, &err))
        upload_end(intake->upload);
    else
        refuse(intake, &err);
}
