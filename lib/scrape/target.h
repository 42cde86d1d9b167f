/* One sampled process, as a scraper knows it. Its table is only ever copied with pread(), so nothing that the program
 * does to the file can make the reader fault. */
#pragma once

#include "lib/scrape/probe.h"
#include "lib/scrape/scraped.h"

struct target {
    TAILQ_ENTRY(target) link;
    char name[TABLE_NAME_BYTES];
    struct table_place place;
    int folder, table; /* the first is borrowed */
    bool is_brief;     /* it has its descriptors only for the time of a call, and is not polled */
    struct stat status;
    /* These are kept from the first look, whatever the program writes over them later. */
    struct envelope names;
    int64_t started_monotonic_ms;
    struct table_notes notes;
    uint32_t flags, flags_told; /* the table's at the last reading, and those that its user has heard of */

    char title[COMMAND_MAX_BYTES + 1];
    struct probe probe;
    bool announced, has_reported, complained;
    bool is_forked, shares_pages; /* the second: its parent and siblings have been measured with it alive */
    bool ended, ended_unseen;     /* the second: before this scraper knew of it */
    int64_t due_ms, closed_ms;    /* by the monotonic clock */
    uint64_t reported_bytes;      /* in use */
    int64_t reported_ms;
};

/* ERR_UNAVAILABLE if the table is not ready yet. */
bool target_open(int folder, const char *name, struct target **out, struct err *err);
/* For a reader that is short of descriptors: closes them all, now and after each later call. */
void target_make_brief(struct target *target);
void target_destroy(struct target *target);
/* Whether the process still holds its table. */
bool target_is_alive(const struct target *target);

/* The process has announced itself, and this is its pid, or 0. */
void target_announced(struct target *target, pid_t pid);
/* For one that was found instead: does what can be done without the program, and asks it to announce itself. */
void target_found(struct target *target);

/* What its sandbox has cost the profile, one sentence at a time and each once. NULL if there is no more. */
const char *target_next_warning(struct target *target);

void target_poll(struct target *target);
/* Appends a report, after one of the peak if there was any since the last, and plans the next. For an ended process it
 * is the last one; if that would say nothing, none is made. */
bool target_scrape(struct target *target, struct scraped_list *out, struct err *err);
