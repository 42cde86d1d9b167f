/* Decompressing gzip and zstd in memory. */
#pragma once

#include "lib/base/buf.h"

bool decompress_recognizes(struct bytes bytes);
/* Fills the empty *out, which the caller ends even after a failure. As soon as there is more than `max_bytes` it fails
 * with ERR_LIMIT, and *out holds the start. */
bool decompress(struct bytes packed, uint64_t max_bytes, struct buf *out, struct err *err);

/* Takes out of *plain what it has used. `packed_read` says how far the input has been read. */
typedef bool decompress_drain_fn(void *context, struct buf *plain, size_t packed_read, struct err *err);
/* For content of any size. What comes before a cut or damage is drained before that is reported. */
bool decompress_in_pieces(struct bytes packed, decompress_drain_fn *drain, void *context, struct err *err);
