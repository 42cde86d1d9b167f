/* A sum whose averages have not been taken. Its stacks are held by content, so partials add in any order, whichever
 * store each came from. A zeroed one is empty and ready. */
#pragma once

#include "lib/base/coder.h"
#include "lib/base/memory_pool.h"
#include "lib/profile/coverage.h"
#include "lib/store/db/period.h"

struct partial {
    struct profile profile;               /* the stacks, and every field but the gauges, which are still 0 */
    VEC(uint128_t) weighted[FIELD_COUNT]; /* each gauge times the milliseconds for which it stood, by stack id */
    struct coverage coverage;
    period_list standing; /* when anything stood */
    double stood_ms;      /* by all reports together */
};

void partial_deinit(struct partial *partial);
/* Gives the profile these fields as well, and every stack of its table a row. */
bool partial_extend(struct partial *partial, field_set fields, struct err *err);
/* Both must be of one range, or of one moment (selection.moment_ms), and have no process in common. */
bool partial_add(struct partial *partial, const struct partial *other, struct err *err);
/* Takes the averages, and hands the profile over. */
void partial_finish(struct partial *partial, struct profile *out);

/* The form in which a partial travels to another daemon of the same version. */
void partial_write(struct coder *c, struct partial *partial);
/* *out starts zeroed, and the caller ends it even after a failure. */
bool partial_read(struct coder *c, struct partial *out, struct err *err);
void code_coverage(struct coder *c, struct coverage *coverage);
