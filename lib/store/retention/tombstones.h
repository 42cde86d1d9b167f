/* Removing profiles takes two steps. A tombstone hides them from every answer at once, in one small transaction. The
 * purge then deletes them a few at a time, so that uploads never wait for long, and at last the tombstone. */
#pragma once

#include "lib/store/db/writer.h"
#include "lib/store/index/scan.h"

struct new_tombstone {
    int64_t service, through;
    struct selection selection; /* borrowed */
    struct period times;        /* of the reports that it hides; not needed if it expires */
};

typedef VEC(struct new_tombstone) tombstone_list;

/* The caller holds the upkeep lock. Those that expire need not be durable, as they can be made again. */
bool tombstones_write(struct store *store, const tombstone_list *list, bool expires, struct err *err);

upkeep_fn upkeep_purge;
void purge_abandon(struct store *store);
