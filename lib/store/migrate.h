/* The part of the upgrade from version 0.1.0 that SQL cannot do. Blocks and stacks stay as they are. */
#pragma once

#include "lib/store/db/state.h"

/* The number of the file in migrations/ after which it runs, inside the same transaction. */
enum { MIGRATE_PROFILES_AFTER = 2 };

bool migrate_profiles(struct store *store, struct err *err);
