/* What an export for clang must know of the runs behind a summed profile: which binaries they ran, and how long. A run
 * is short if it lasted less than the cold lifetime. A zeroed one is empty and ready. */
#pragma once

#include "lib/profile/envelope.h"
#include "lib/profile/profile.h"

struct build_seen {
    struct build_id id;
    int64_t first_ms;
    bool is_program; /* and no library */
};

struct runs {
    VEC(struct build_seen) builds;
    bool has_long, has_short;
    struct profile long_ones; /* their part of the sum; empty unless there are both */
};

/* How long a process had run when it made this report: its age if the envelope tells it, and at least the life of its
 * longest-lived object. */
uint64_t run_length_ms(const struct profile *report, const struct envelope *envelope, int64_t time_ms);

void runs_deinit(struct runs *runs);
/* Of a build that is there already, the earlier time stays. */
bool runs_add_build(struct runs *runs, struct build_seen build, struct err *err);
/* All the modules of a report that was made at that time. `program` may be empty. */
bool runs_add_builds(struct runs *runs, const struct profile *report, const struct build_id *program, int64_t time_ms,
                     struct err *err);
/* All the builds of `from`. */
bool runs_add_seen(struct runs *runs, const struct runs *from, struct err *err);
/* NULL if it is not there. */
const struct build_seen *runs_find_build(const struct runs *runs, const struct build_id *id);
/* Call it before `from_sum` is added to `sum`. */
bool runs_add(struct runs *runs, const struct profile *sum, const struct runs *from, const struct profile *from_sum,
              struct err *err);
