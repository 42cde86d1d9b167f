/* The flags with which clang takes its hints from a profile, and links the cold allocator. Thread: any. */
#pragma once

#include "lib/base/json.h"
#include "lib/base/params.h"

/* --clang, --thinlto, --infallible-new, the thresholds of cold, --compile and --link. */
extern const struct param_spec clang_flags_params[];

/* Appends each word to the array `words`. *reads_callees tells whether that clang reads MemProf 4. */
bool clang_flags_add(const struct params *options, const char *profile, json_t *words, bool *reads_callees,
                     struct err *err);
