/* The start of a raw MemProf dump, which says how long the dump is and where the program lay in memory. */
#pragma once

#include "lib/base/build_id.h"

#define RAW_MAGIC UINT64_C(0xff6d70726f667281)
#define RAW_STRAY_TEXT_ADVICE                                                                                          \
    "the runtime's verbosity and print_text options, and log_path=stdout, mix text into the profile"

enum { RAW_HEADER_BYTES = 48, RAW_SEGMENT_BYTES = 64 };

struct raw_head {
    uint64_t version, size;
};

/* An executable mapping. */
struct raw_segment {
    uint64_t start, end, bias;
    struct build_id build_id;
};

/* Whether the bytes start with the magic, or end within it. */
bool raw_may_start(struct bytes bytes);
/* Reads and checks magic, version and size. */
bool raw_read_head(struct cursor *input, uint64_t max_bytes, struct raw_head *out, struct err *err);
bool raw_read_segment(struct cursor *input, struct raw_segment *out, struct err *err);
/* The build id of the dump's first segment, which is the main program's. False if the bytes show none. */
bool raw_main_build(struct bytes dump, struct build_id *out);
