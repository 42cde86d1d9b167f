/* Decides whether a database is ours and sound before anything is written to it, and applies the migrations. */
#pragma once

#include "lib/store/db/state.h"

bool schema_prepare(struct store *store, struct err *err);
