/* The start of a raw MemProf dump, which says how long the dump is. */
#pragma once

#include "lib/base/cursor.h"

#define RAW_MAGIC UINT64_C(0xff6d70726f667281)
#define RAW_STRAY_TEXT_ADVICE                                                                                          \
    "the runtime's verbosity and print_text options, and log_path=stdout, mix text into the profile"

enum { RAW_HEADER_BYTES = 48 };

struct raw_head {
    uint64_t version, size;
};

/* Whether the bytes start with the magic, or end within it. */
bool raw_may_start(struct bytes bytes);
/* Reads and checks magic, version and size. */
bool raw_read_head(struct cursor *input, uint64_t max_bytes, struct raw_head *out, struct err *err);
