/* A sum of profiles that is made without a store, and in which all values simply add. dumps.h makes one by the
 * daemon's arithmetic. */
#pragma once

#include "lib/base/file.h"
#include "lib/decode/decode.h"
#include "lib/export/export.h"

struct local_sum {
    struct profile profile;
    struct coverage coverage;
    struct runs runs;
};

#define LOCAL_SUM_INIT                                                                                                 \
    ((struct local_sum){.coverage = {.first_ms = TIME_NONE, .last_ms = TIME_NONE, .moment_ms = TIME_NONE}})

void local_sum_deinit(struct local_sum *sum);
bool local_sum_add(struct local_sum *sum, const struct local_sum *from, struct err *err);
/* The same, but it may empty *from instead of copying it. */
bool local_sum_take(struct local_sum *sum, struct local_sum *from, struct err *err);
/* The time that the sender states, else the dump's own, else its file's. */
int64_t local_dump_time(const struct decoded *decoded, const struct envelope *envelope);
/* Takes the profile of a dump that was decoded with this envelope. A run is long from `long_run_ms` up. */
bool local_sum_take_dump(struct local_sum *sum, struct decoded *decoded, const struct envelope *envelope,
                         uint64_t long_run_ms, struct err *err);

/* Gives the file's dumps as they are, or else inflated into the empty *plain, or summed into it from heaptrack's
 * events. `at_peak` asks for the heap at its highest, which only heaptrack's files tell. */
bool local_unpack(const struct file_content *file, uint64_t max_bytes, bool at_peak, struct buf *plain,
                  struct bytes *out, struct err *err);

typedef bool local_dump_fn(void *context, const struct decode_input *dump, struct err *err);
/* Visits each dump of a file, with envelope->position at its start. An error's offset counts from the file's start. */
bool local_each_dump(struct bytes file, struct envelope *envelope, uint64_t max_bytes, local_dump_fn *visit,
                     void *context, struct err *err);

/* Writes the sum, of which the exporter sees only the columns that a store would have given it. The caller owns
 * *report. A MemProf export in which no frame has DWARF is refused: it is valid, but from files it means that a binary
 * was forgotten or is the wrong one. `how` is what the message says to give the binary to. */
bool local_sum_export(const struct local_sum *sum, const struct exporter *exporter, const struct params *params,
                      struct symbols *symbols, const char *how, FILE *out, json_t **report, struct err *err);
