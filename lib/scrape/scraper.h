/* Reads the tables of the sampled programs on this host, for the daemon or for `memprofctl run`. It learns of a table
 * from the program's announcement or by looking in the folder, and of a process's end when the kernel closes its table.
 * A table is removed only once its last report is stored. Thread: one at a time. */
#pragma once

#include "lib/scrape/scraped.h"

struct scraper_options {
    const char *socket; /* the daemon's, beside which the folder lies */
    mode_t socket_mode; /* who may connect to it may also make tables */
    gid_t socket_group;
    /* Whether a table of this owner is read; NULL admits all. */
    bool (*admits)(void *context, uid_t owner, gid_t group);
    /* A table could not be read. `who` is its process, or else its file. */
    void (*complain)(void *context, const char *who, const struct err *err);
    /* A process is read, but its profile lacks something. The text is a constant. */
    void (*warn)(void *context, const struct envelope *names, const char *text);
    void *context;
};

struct scraper;

bool scraper_open(const struct scraper_options *options, struct scraper **out, struct err *err);
/* Also destroys what was not released. Accepts NULL. */
void scraper_close(struct scraper *scraper);

/* Readable when a step has something to do. */
int scraper_fd(const struct scraper *scraper);
/* Appends what it has read to *out, which stays small while much is unreleased. Returns how soon it wants another
 * step, or TIME_NONE. A release is a reason for one too. */
int64_t scraper_step(struct scraper *scraper, struct scraped_list *out);
/* It is stored, or never will be. It must be in no list. */
void scraper_release(struct scraper *scraper, struct scraped *scraped);
/* From now on it takes one more report of each process that has a table, and no new ones. Step until TIME_NONE. */
void scraper_wind_up(struct scraper *scraper);
size_t scraper_process_count(const struct scraper *scraper);
