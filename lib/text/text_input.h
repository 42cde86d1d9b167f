/* What the readers of lib/text read, and how its formats are told apart. */
#pragma once

#include "lib/base/cursor.h"

#include <stdio.h>

/* `head`, and then `rest` to its end. Both are borrowed. A stream is never held in memory whole. */
struct text_input {
    struct bytes head;
    FILE *rest; /* NULL if `head` is everything */
};

enum text_format {
    TEXT_NONE,
    TEXT_LLVM_YAML,
    TEXT_LLVM_RAW_LISTING, /* what `llvm-profdata show` prints for a raw dump; no tool reads it back */
    TEXT_COMPACT,
    TEXT_BOLT_YAML,
    TEXT_BOLT_COMPACT,
};

/* The first keys of the two compact forms, whose value is the version, and their last key. */
#define COMPACT_KEY "memprof-compact"
#define BOLT_COMPACT_KEY "bolt-compact"
#define COMPACT_END_KEY "end"

/* For the two formats of LLVM's, whose end is optional. */
#define TEXT_CUT_WARNING "the input does not end with \"...\" as LLVM's tools write it; check that it is not cut off"

/* Goes by the document's first key, which `head` must reach. */
enum text_format text_format_of(struct bytes head);
