/* A request's body as one zstd stream: some bytes of our own, and then a file. */
#pragma once

#include "lib/remote/exchange.h"

#include <zstd.h>

/* Borrows the head and the file. A zeroed one is inactive. */
struct compressor {
    ZSTD_CCtx *stream;
    const struct remote_file *file;
    uint8_t *block;
    ZSTD_inBuffer input; /* the head, and then each block of the file */
    uint64_t read_bytes;
    bool file_ended, ended;
};

bool compressor_init(struct compressor *compressor, struct bytes head, const struct remote_file *file, struct err *err);
void compressor_deinit(struct compressor *compressor);
/* Reads the stream. Its size is that of the file before compression. */
struct remote_file compressor_output(struct compressor *compressor);
