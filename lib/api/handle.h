/* What lies behind memprofd.h. */
#pragma once

#include "lib/api/memprofd.h"
#include "lib/local/sum.h"

struct memprofd_profile {
    struct local_sum sum;
    struct string_set binaries; /* absolute paths: the caller's, */
    struct string_set mapped;   /* and those that dumps name and that were found to be the files that ran */
    memprofd_warning_fn *warn;
    void *warn_context;
};

/* Ends a public call: is `ok`, and hands *err over if that is false. */
bool handle_result(bool ok, const struct err *err, struct memprofd_error *error);
void handle_warn(const struct memprofd_profile *profile, const char *message);
/* The caller closes *out even after a failure. */
bool handle_open_symbols(const struct memprofd_profile *profile, struct symbols **out, struct err *err);

static inline void symbols_scoped(struct symbols **symbols) {
    symbols_close(*symbols);
}
