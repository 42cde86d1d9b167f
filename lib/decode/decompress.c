#define ZLIB_CONST

#include "lib/decode/decompress.h"

#include "lib/base/text.h"

#include <limits.h>
#include <sys/param.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

enum { GZIP_WINDOW_BITS = 16 + MAX_WBITS, LIKELY_MAX_RATIO = 32, SPARE_BYTES = 1024, PIECE_BYTES = 256 << 10 };

struct decompression {
    struct bytes packed;
    uint64_t max_bytes;
    struct buf *out;
    decompress_drain_fn *drain; /* may be NULL */
    void *context;
};

static bool is_gzip(struct bytes bytes) {
    return bytes.len >= 2 && memcmp(bytes.data, "\x1f\x8b", 2) == 0;
}

/* pzstd starts with a frame to be skipped. */
static bool is_zstd(struct bytes bytes) {
    uint32_t magic = bytes.len < sizeof magic ? 0 : load_u32le(bytes.data);
    return magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

bool decompress_recognizes(struct bytes bytes) {
    return is_gzip(bytes) || is_zstd(bytes);
}

static bool too_large(uint64_t max_bytes, struct err *err) {
    return err_set(err, ERR_LIMIT, "once decompressed: the dump is larger than max-dump-size, %s",
                   text_of_bytes((double)max_bytes).s);
}

/* After each step. */
static bool check_output(const struct decompression *job, size_t packed_read, struct err *err) {
    if (job->drain)
        return job->drain(job->context, job->out, packed_read, err);
    return job->out->len <= job->max_bytes || too_large(job->max_bytes, err);
}

static void stream_end(z_stream *stream) {
    inflateEnd(stream);
}

/* The trailer states the size, but nothing vouches for it yet. */
static size_t likely_size(struct bytes packed) {
    size_t stated = packed.len < sizeof(uint32_t) ? 0 : load_u32le(packed.data + packed.len - sizeof(uint32_t));
    return MIN(stated, packed.len * LIKELY_MAX_RATIO) + SPARE_BYTES;
}

static bool gunzip(const struct decompression *job, struct err *err) {
    struct bytes packed = job->packed;
    struct buf *out = job->out;
    SCOPED(stream_end) z_stream stream = {.next_in = packed.data};
    if (inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
        return err_nomem(err);
    size_t read = 0;
    for (size_t step = likely_size(packed);; step = out->len + SPARE_BYTES) {
        stream.avail_in = (uInt)MIN(packed.len - read, UINT_MAX);
        stream.avail_out = (uInt)MIN(MIN(job->drain ? PIECE_BYTES : step, job->max_bytes - out->len), UINT_MAX - 1) + 1;
        if (!(stream.next_out = buf_room(out, stream.avail_out)))
            return err_nomem(err);
        int status = inflate(&stream, Z_NO_FLUSH);
        read = (size_t)(stream.next_in - packed.data);
        out->len = (size_t)(stream.next_out - out->data);

        if (!check_output(job, read, err))
            return false;
        if (status == Z_STREAM_END && read == packed.len)
            return true;
        if (status == Z_STREAM_END)
            status = inflateReset(&stream); /* another member follows */
        if (status == Z_MEM_ERROR)
            return err_nomem(err);
        if (status == Z_BUF_ERROR)
            return err_at(err, ERR_TRUNCATED, packed.len, "the gzip data is cut off");
        if (status != Z_OK)
            return err_at(err, ERR_MALFORMED, read, "the gzip data is damaged: %s", stream.msg ? stream.msg : "");
    }
}

static void context_end(ZSTD_DCtx **context) {
    ZSTD_freeDCtx(*context);
}

static bool unzstd(const struct decompression *job, struct err *err) {
    struct bytes packed = job->packed;
    struct buf *out = job->out;
    SCOPED(context_end) ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context)
        return err_nomem(err);
    for (ZSTD_inBuffer input = {packed.data, packed.len, 0};;) {
        ZSTD_outBuffer room = {.size = MIN(MAX(out->len, ZSTD_DStreamOutSize()), job->max_bytes - out->len) + 1};
        if (!(room.dst = buf_room(out, room.size)))
            return err_nomem(err);
        size_t status = ZSTD_decompressStream(context, &room, &input);
        out->len += room.pos;

        if (ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation)
            return err_nomem(err);
        if (ZSTD_isError(status))
            return err_at(err, ERR_MALFORMED, input.pos, "the zstd data cannot be read: %s", ZSTD_getErrorName(status));
        if (!check_output(job, input.pos, err))
            return false;
        if (input.pos == input.size && (status == 0 || room.pos < room.size))
            return status == 0 || err_at(err, ERR_TRUNCATED, packed.len, "the zstd data is cut off");
    }
}

bool decompress(struct bytes packed, uint64_t max_bytes, struct buf *out, struct err *err) {
    return (is_gzip(packed) ? gunzip : unzstd)(&(struct decompression){packed, max_bytes, out, NULL, NULL}, err);
}

bool decompress_in_pieces(struct bytes packed, decompress_drain_fn *drain, void *context, struct err *err) {
    SCOPED(buf_deinit) struct buf piece = {0};
    return (is_gzip(packed) ? gunzip : unzstd)(&(struct decompression){packed, UINT64_MAX, &piece, drain, context},
                                               err);
}
