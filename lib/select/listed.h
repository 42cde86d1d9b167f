/* A report in a list that is being sorted, and the way from it to a whole row. For the files of this folder. */
#pragma once

#include "lib/select/rows.h"
#include "lib/store/index/scan.h"

struct listed {
    uint64_t score; /* the highest comes first, and then the newest */
    struct report_key key;
    int64_t id, chunk;
};

/* Also reads the report's details. */
struct listed listed_of(const struct chunk *chunk, struct report *report);
/* For qsort, on anything that starts with one. */
int listed_compare(const void *left, const void *right);

/* A row, and what it points to. A zeroed one is ready, and can be read into again. */
struct row_room {
    struct process_row row;
    struct series_labels labels;
    struct buf names, data;
};

void row_room_deinit(struct row_room *room);
/* Fills all of the row but its totals. */
bool listed_read(struct db *db, const struct listed *listed, struct row_room *room, struct err *err);
