/* What a scraper has read, on its way to a store. */
#pragma once

#include "lib/base/buf.h"
#include "lib/profile/envelope.h"
#include "lib/scrape/table_file.h"

#include <sys/queue.h>

/* A report, or else a symbol file. */
struct scraped {
    struct envelope envelope;
    struct buf dump;

    int file;            /* -1 for a report */
    char path[PATH_MAX]; /* where the file was when the program opened it; for people */
    struct build_id build_id;
    bool is_part; /* it is a .dwo or .dwp file of that build */

    TAILQ_ENTRY(scraped) link; /* for the list that it is in */

    /* The scraper's. */
    TAILQ_ENTRY(scraped) unreleased;
    uint64_t serial;
    char ended_table[TABLE_NAME_BYTES]; /* to remove once this is stored, or "" */
};

TAILQ_HEAD(scraped_list, scraped);

/* Each appends to the list. NULL when memory is short. */
struct scraped *scraped_add_report(struct scraped_list *list);
/* Takes over the descriptor, and notes in the samplers' folder that nobody need offer that build id again. */
struct scraped *scraped_add_file(struct scraped_list *list, int folder, int file, const struct build_id *build_id);
/* It must be in no list. */
void scraped_destroy(struct scraped *scraped);
