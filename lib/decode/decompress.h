/* Decompressing gzip and zstd in memory. */
#pragma once

#include "lib/base/buf.h"

bool decompress_recognizes(struct bytes bytes);
/* Fills the empty *out, which the caller ends even after a failure. As soon as there is more than `max_bytes` it fails
 * with ERR_LIMIT, and *out holds the start. */
bool decompress(struct bytes packed, uint64_t max_bytes, struct buf *out, struct err *err);
