#include "lib/export/pprof_stream.h"

#include <errno.h>

enum {
    CHUNK_BYTES = 64 * 1024,
    GZIP_WINDOW_BITS = MAX_WBITS + 16,
    DEFAULT_MEMORY_LEVEL = 8,
};

bool pprof_stream_init(struct pprof_stream *stream, FILE *out, struct err *err) {
    *stream = (struct pprof_stream){.out = out};
    if (deflateInit2(&stream->deflater, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, DEFAULT_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return err_nomem(err);
    uint32_t first; /* the format wants "" at index 0 */
    return string_set_add(&stream->strings, "", 0, &first, err);
}

void pprof_stream_deinit(struct pprof_stream *stream) {
    deflateEnd(&stream->deflater);
    buf_deinit(&stream->pending);
    string_set_deinit(&stream->strings);
}

int64_t pprof_stream_string(struct pprof_stream *stream, const char *text) {
    uint32_t id = 0;
    stream->failed = stream->failed || !string_set_add(&stream->strings, text, strlen(text), &id, &stream->err);
    return id;
}

static void compress_pending(struct pprof_stream *stream, int flush) {
    uint8_t chunk[CHUNK_BYTES];
    z_stream *deflater = &stream->deflater;
    deflater->next_in = stream->pending.data;
    deflater->avail_in = (uInt)stream->pending.len;
    do {
        deflater->next_out = chunk;
        deflater->avail_out = sizeof chunk;
        deflate(deflater, flush);
        fwrite(chunk, 1, sizeof chunk - deflater->avail_out, stream->out);
        if (!stream->write_errno && ferror(stream->out))
            stream->write_errno = errno;
    } while (deflater->avail_out == 0);
    stream->pending.len = 0;
}

void pprof_stream_put(struct pprof_stream *stream, const Pprof__Profile *part) {
    if (stream->failed)
        return;
    uint8_t *room = buf_room(&stream->pending, pprof__profile__get_packed_size(part));
    stream->failed = !buf_ok(&stream->pending, &stream->err);
    if (room)
        stream->pending.len += pprof__profile__pack(part, room);
    if (stream->pending.len >= CHUNK_BYTES)
        compress_pending(stream, Z_NO_FLUSH);
}

void pprof_stream_put_packed(struct pprof_stream *stream, struct bytes members) {
    if (stream->failed)
        return;
    buf_append(&stream->pending, members.data, members.len);
    stream->failed = !buf_ok(&stream->pending, &stream->err);
    if (stream->pending.len >= CHUNK_BYTES)
        compress_pending(stream, Z_NO_FLUSH);
}

bool pprof_stream_finish(struct pprof_stream *stream, struct err *err) {
    for (size_t i = 0; i < stream->strings.items.len; i++) {
        Pprof__Profile part = PPROF__PROFILE__INIT;
        part.n_string_table = 1;
        part.string_table = (char *[]){(char *)stream->strings.items.at[i].text};
        pprof_stream_put(stream, &part);
    }
    if (stream->failed) {
        *err = stream->err;
        return false;
    }
    compress_pending(stream, Z_FINISH);
    errno = stream->write_errno;
    return true;
}
