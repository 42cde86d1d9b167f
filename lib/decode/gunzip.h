/* Unpacking gzip in memory. */
#pragma once

#include "lib/base/buf.h"

bool gunzip_recognizes(struct bytes bytes);
/* Fills the empty *out, which the caller ends even after a failure. Stops as soon as there is more than `max_bytes`,
 * which errors call max-dump-size. */
bool gunzip(struct bytes packed, uint64_t max_bytes, struct buf *out, struct err *err);
