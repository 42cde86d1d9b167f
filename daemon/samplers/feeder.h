/* Takes what a scraper has read through the ordinary upload path. What fails for a passing reason is tried again, and
 * symbol files go one at a time, as a part must follow its binary. Thread: the loop's. */
#pragma once

#include "daemon/daemon.h"
#include "lib/scrape/scraped.h"

/* The owner zeroes it and sets the first three members. */
struct feeder {
    struct daemon *daemon;
    void (*on_settled)(void *context); /* `settled` has grown */
    void *context;

    struct scraped_list settled; /* stored or refused for good; the owner takes them */
    struct scraped_list waiting;
    LIST_HEAD(, sampler_feed) feeds;
    bool sends_file, is_resting;
    uv_timer_t retry;
};

void feeder_init(struct feeder *feeder);
/* Empties the list. */
void feeder_add(struct feeder *feeder, struct scraped_list *list);
/* As in struct daemon_part. What has not settled stays the scraper's. */
void feeder_stop(struct feeder *feeder, bool now);
