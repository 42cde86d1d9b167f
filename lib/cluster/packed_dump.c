#include "lib/cluster/packed_dump.h"

#include "lib/decode/decode.h"
#include "lib/wire/wire.h"

#include <zstd.h>
#include <zstd_errors.h>

/* On raw MemProf dumps it takes no longer than level 1, and leaves less to send. */
enum { PACK_LEVEL = 3 };

static void packer_scoped(ZSTD_CCtx **packer) {
    ZSTD_freeCCtx(*packer);
}

static bool pack_more(ZSTD_CCtx *packer, struct bytes bytes, ZSTD_EndDirective how, struct buf *out, struct err *err) {
    ZSTD_inBuffer input = {.src = bytes.data, .size = bytes.len};
    for (;;) {
        ZSTD_outBuffer output = {.dst = buf_room(out, ZSTD_CStreamOutSize()), .size = ZSTD_CStreamOutSize()};
        if (!output.dst)
            return err_nomem(err);
        size_t left = ZSTD_compressStream2(packer, &output, &input, how);
        if (ZSTD_isError(left))
            return err_set(err, ERR_NOMEM, "cannot compress: %s", ZSTD_getErrorName(left));
        out->len += output.pos;
        if (how == ZSTD_e_end ? left == 0 : input.pos == input.size)
            return true;
    }
}

bool packed_dump_write(const struct envelope *envelope, struct bytes dump, struct buf *out, struct err *err) {
    SCOPED(wire_envelope_deinit) struct wire_envelope wire = {0};
    SCOPED(buf_deinit) struct buf head = {0};
    SCOPED(packer_scoped) ZSTD_CCtx *packer = ZSTD_createCCtx();
    if (!wire_envelope_init(&wire, envelope, err))
        return false;
    Memprofd__Upload upload = MEMPROFD__UPLOAD__INIT;
    upload.envelope = &wire.message;
    upload.size = dump.len;
    wire_append(&head, &upload.base);
    if (!packer || head.failed)
        return err_nomem(err);
    ZSTD_CCtx_setParameter(packer, ZSTD_c_compressionLevel, PACK_LEVEL);
    ZSTD_CCtx_setParameter(packer, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setPledgedSrcSize(packer, head.len + dump.len);
    return pack_more(packer, buf_bytes(&head), ZSTD_e_continue, out, err) &&
           pack_more(packer, dump, ZSTD_e_end, out, err);
}

uint64_t packed_dump_content_bytes(struct bytes packed) {
    unsigned long long size = ZSTD_getFrameContentSize(packed.data, packed.len);
    return size == ZSTD_CONTENTSIZE_UNKNOWN || size == ZSTD_CONTENTSIZE_ERROR ? 0 : size;
}

static bool read_content(struct cursor *c, struct packed_dump *out, struct err *err) {
    const uint8_t *prefix, *message;
    uint32_t length;
    if (!cursor_take(c, "the Upload message's length", WIRE_LENGTH_BYTES, &prefix, err) ||
        !wire_length(prefix, &length, err) || !cursor_take(c, "the Upload message", length, &message, err))
        return false;
    Memprofd__Upload *upload = memprofd__upload__unpack(NULL, length, message);
    if (!upload)
        return err_set(err, ERR_MALFORMED, "it does not start with an Upload message");
    bool ok = wire_read_envelope(upload->envelope, &out->envelope, err);
    memprofd__upload__free_unpacked(upload, NULL);
    out->dump = (struct bytes){c->base + c->pos, cursor_left(c)};
    return ok;
}

bool packed_dump_read(struct bytes packed, uint64_t max_dump_bytes, struct packed_dump *out, struct err *err) {
    uint64_t size = packed_dump_content_bytes(packed);
    if (size == 0)
        return err_set(err, ERR_MALFORMED, "it is not a zstd frame that declares its size");
    if (size > max_dump_bytes + WIRE_LENGTH_BYTES + WIRE_MAX_MESSAGE_BYTES)
        return decode_too_large(ERR_NO_OFFSET, max_dump_bytes, err);
    if (!(out->memory = malloc(size)))
        return err_nomem(err);
    size_t got = ZSTD_decompress(out->memory, size, packed.data, packed.len);
    if (ZSTD_isError(got))
        return err_set(err, ZSTD_getErrorCode(got) == ZSTD_error_memory_allocation ? ERR_NOMEM : ERR_MALFORMED,
                       "cannot decompress: %s", ZSTD_getErrorName(got));
    return read_content(&(struct cursor){.base = out->memory, .len = got}, out, err) &&
           (out->dump.len <= max_dump_bytes || decode_too_large(ERR_NO_OFFSET, max_dump_bytes, err));
}

void packed_dump_deinit(struct packed_dump *unpacked) {
    envelope_deinit(&unpacked->envelope);
    free(unpacked->memory);
}
