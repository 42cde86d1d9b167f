#define ZLIB_CONST

#include "lib/decode/gunzip.h"

#include "lib/decode/decode.h"

#include <limits.h>
#include <sys/param.h>
#include <zlib.h>

enum { GZIP_WINDOW_BITS = 16 + MAX_WBITS, LIKELY_MAX_RATIO = 32, SPARE_BYTES = 1024 };

bool gunzip_recognizes(struct bytes bytes) {
    return bytes.len >= 2 && memcmp(bytes.data, "\x1f\x8b", 2) == 0;
}

static void stream_end(z_stream *stream) {
    inflateEnd(stream);
}

/* The trailer states the size, but nothing vouches for it yet. */
static size_t likely_size(struct bytes packed) {
    size_t stated = packed.len < sizeof(uint32_t) ? 0 : load_u32le(packed.data + packed.len - sizeof(uint32_t));
    return MIN(stated, packed.len * LIKELY_MAX_RATIO) + SPARE_BYTES;
}

bool gunzip(struct bytes packed, uint64_t max_bytes, struct buf *out, struct err *err) {
    SCOPED(stream_end) z_stream stream = {.next_in = packed.data};
    if (inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
        return err_nomem(err);
    size_t read = 0;
    for (size_t step = likely_size(packed);; step = out->len + SPARE_BYTES) {
        stream.avail_in = (uInt)MIN(packed.len - read, UINT_MAX);
        stream.avail_out = (uInt)MIN(MIN(step, max_bytes - out->len), UINT_MAX - 1) + 1;
        if (!(stream.next_out = buf_room(out, stream.avail_out)))
            return err_nomem(err);
        int status = inflate(&stream, Z_NO_FLUSH);
        read = (size_t)(stream.next_in - packed.data);
        out->len = (size_t)(stream.next_out - out->data);

        if (out->len > max_bytes)
            return decode_too_large(ERR_NO_OFFSET, max_bytes, err) || err_prefix(err, "once decompressed");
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
