/* Any number of dumps in memory, summed as the daemon would sum them: see docs/arithmetic.md. The order in which they
 * are added does not matter. Thread: any number of readers, or one writer. */
#pragma once

#include "lib/decode/identify.h"
#include "lib/local/reports.h"
#include "lib/memprof/hint.h"

/* One dump, decoded and identified. Start from LOCAL_DUMP_INIT. */
struct local_dump {
    struct decoded decoded;
    struct envelope envelope;
    struct dump_identity identity;
};

#define LOCAL_DUMP_INIT {.envelope = ENVELOPE_INIT}

/* input->envelope is required. The caller ends *dump even after a failure. */
bool local_dump_init(struct local_dump *dump, const struct decode_input *input, struct err *err);
void local_dump_deinit(struct local_dump *dump);
/* Whether it adds as it is, like a plain MemProf dump. What the others count for depends on their process's reports. */
bool local_dump_is_plain(const struct local_dump *dump);

/* Start from LOCAL_DUMPS_INIT. */
struct local_dumps {
    struct local_sum plain;
    struct string_set plain_identities;
    struct local_reports reports;
    struct string_set processes;
    uint64_t repeats;
    uint64_t long_run_ms; /* the cold lifetime; change it only while there is no dump */
};

#define LOCAL_DUMPS_INIT                                                                                               \
    ((struct local_dumps){.plain = LOCAL_SUM_INIT, .long_run_ms = HINT_COLD_LIFETIME_S * SECOND_MS})

void local_dumps_deinit(struct local_dumps *dumps);
bool local_dumps_has_plain(const struct local_dumps *dumps, const struct local_dump *dump);
/* It may empty the dump's profile. */
bool local_dumps_take_one(struct local_dumps *dumps, struct local_dump *dump, struct err *err);
/* Plain dumps are summed as they come, so if both hold some of `from`'s but not all, this refuses and changes nothing.
 */
bool local_dumps_add(struct local_dumps *dumps, const struct local_dumps *from, struct err *err);
/* The same, but it may empty *from instead of copying it. */
bool local_dumps_take(struct local_dumps *dumps, struct local_dumps *from, struct err *err);

static inline bool local_dumps_is_empty(const struct local_dumps *dumps) {
    return dumps->processes.items.len == 0;
}

/* *out starts as LOCAL_SUM_INIT, and the caller ends it even after a failure. */
bool local_dumps_sum(const struct local_dumps *dumps, enum select_mode mode, struct local_sum *out, struct err *err);
/* The same without a copy. *dumps is then only good for ending. */
bool local_dumps_take_sum(struct local_dumps *dumps, enum select_mode mode, struct local_sum *out, struct err *err);
