/* A file's DWARF in a form that libdw reads. libdw knows no zstd, and inflates zlib sections one after another,
 * whether they are needed or not. */
#pragma once

#include "lib/base/cursor.h"

/* Gives a descriptor, which the caller closes: of the file itself if nothing stands in the way, else of a file in
 * memory that has just the sections that we use, inflated. With `split`, those are the .dwo ones. */
bool image_open(const char *path, bool split, uint64_t max_bytes, int *out, struct err *err);
/* The same for a file in memory that has these few sections. */
bool image_of_sections(const char *const *names, const struct bytes *contents, size_t count, uint64_t max_bytes,
                       int *out, struct err *err);
