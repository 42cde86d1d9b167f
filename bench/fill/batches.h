/* Commits made-up reports to a store, many at a time, as the daemon's writer does. */
#pragma once

#include "lib/store/ingest/ingest.h"

typedef bool (*report_maker)(void *context, uint64_t number, struct pending_dump **out, struct err *err);

/* The reports are numbered from 0. */
bool commit_in_batches(struct store *store, uint64_t reports, size_t batch_size, report_maker make, void *context,
                       struct err *err);
