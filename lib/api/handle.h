/* What lies behind memprofd.h. */
#pragma once

#include "lib/api/memprofd.h"
#include "lib/local/dumps.h"

struct memprofd_profile {
    struct local_dumps dumps;
    struct string_set binaries; /* absolute paths: the caller's, */
    struct string_set mapped;   /* and those that dumps name and that were found to be the files that ran */
    memprofd_warning_fn *warn;
    void *warn_context;
};

/* Ends a public call: is `ok`, and hands *err over if that is false. */
bool handle_result(bool ok, const struct err *err, struct memprofd_error *error);
void handle_warn(const struct memprofd_profile *profile, const char *message);
/* The sum of the profile's dumps: its own if there is nothing to work out, else *room. That starts as LOCAL_SUM_INIT,
 * and the caller ends it. NULL after a failure. */
const struct local_sum *handle_sum(const struct memprofd_profile *profile, enum select_mode mode,
                                   struct local_sum *room, struct err *err);
/* The caller closes *out even after a failure. */
bool handle_open_symbols(const struct memprofd_profile *profile, struct symbols **out, struct err *err);

static inline void symbols_scoped(struct symbols **symbols) {
    symbols_close(*symbols);
}
