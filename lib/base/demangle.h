/* C++ and Rust linkage names as c++filt shows them, but without Rust's hashes. Thread: any. */
#pragma once

#include "lib/base/buf.h"

/* Appends the readable form of `name`, or `name` itself if it is not mangled or would grow beyond reason, and leaves a
 * NUL after it that len does not count. Check buf_ok() afterwards. */
void demangle(const char *name, struct buf *out);
