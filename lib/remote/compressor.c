#include "lib/remote/compressor.h"

#include <inttypes.h>

enum { BLOCK_BYTES = 128 << 10, FASTEST_LEVEL = 1 };

bool compressor_init(struct compressor *compressor, struct bytes head, const struct remote_file *file,
                     struct err *err) {
    *compressor = (struct compressor){
        .stream = ZSTD_createCCtx(),
        .file = file,
        .block = malloc(BLOCK_BYTES),
        .input = {.src = head.data, .size = head.len},
    };
    if (!compressor->stream || !compressor->block)
        return err_nomem(err);
    ZSTD_CCtx_setParameter(compressor->stream, ZSTD_c_compressionLevel, FASTEST_LEVEL);
    return true;
}

void compressor_deinit(struct compressor *compressor) {
    ZSTD_freeCCtx(compressor->stream);
    free(compressor->block);
}

static bool read_block(struct compressor *compressor, struct err *err) {
    const struct remote_file *file = compressor->file;
    size_t got;
    if (!file->read(file->context, compressor->block, BLOCK_BYTES, &got, err))
        return false;
    compressor->input = (ZSTD_inBuffer){.src = compressor->block, .size = got};
    compressor->read_bytes += got;
    compressor->file_ended = got == 0;
    if (compressor->file_ended && file->size != REMOTE_SIZE_UNKNOWN && compressor->read_bytes != file->size)
        return err_set(err, ERR_TRUNCATED, "the file ended after %" PRIu64 " of %" PRIu64 " bytes while it was sent",
                       compressor->read_bytes, file->size);
    return true;
}

static bool read_compressed(void *context, uint8_t *into, size_t room, size_t *got, struct err *err) {
    struct compressor *compressor = context;
    ZSTD_outBuffer output = {.dst = into, .size = room};
    while (output.pos == 0 && !compressor->ended) {
        if (compressor->input.pos == compressor->input.size && !compressor->file_ended && !read_block(compressor, err))
            return false;
        size_t left = ZSTD_compressStream2(compressor->stream, &output, &compressor->input,
                                           compressor->file_ended ? ZSTD_e_end : ZSTD_e_continue);
        if (ZSTD_isError(left))
            return err_set(err, ERR_NOMEM, "cannot compress: %s", ZSTD_getErrorName(left));
        compressor->ended = compressor->file_ended && left == 0;
    }
    *got = output.pos;
    return true;
}

struct remote_file compressor_output(struct compressor *compressor) {
    return (struct remote_file){.size = compressor->file->size, .read = read_compressed, .context = compressor};
}
