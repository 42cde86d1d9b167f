/* Compact text: a MemProf profile as YAML that needs no quotes. docs/text-formats.md has the grammar. Thread: any. */
#pragma once

#include "lib/memprof/memprof.h"
#include "lib/text/text_input.h"

/* Writes a sorted profile with the tags of its schema. The caller checks the stream for errors. */
bool compact_write(const struct memprof *memprof, bool names, FILE *out, struct err *err);
/* Reads and sorts. A few bytes can stand for many sites, so it refuses text whose sites would take more than
 * `max_bytes`. *out starts zeroed, and the caller ends it even after a failure. */
bool compact_read(struct text_input input, uint64_t max_bytes, struct memprof *out, struct err *err);
