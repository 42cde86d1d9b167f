/* What the kernel tells of a sampled process: its resident memory, its limit, its title, and how it died. */
#pragma once

#include "lib/base/cgroup.h"
#include "lib/scrape/resident.h"

/* Start from PROBE_INIT. The descriptors are its own, and -1 where they cannot be had. */
struct probe {
    int process, statm, smaps, pagemap;
    struct cgroup cgroup;
    uint64_t kills; /* of the cgroup, when the process was last seen alive */
    bool knows_kills;

    struct memory_figures measured;         /* by the last probe_measure(), and the limit */
    uint64_t measured_rss, measured_age_ms; /* at that moment */
    uint64_t rss, rss_age_ms;               /* the latest; 0: unknown */
    uint64_t highest_rss;                   /* since the last probe_measure() */
};

#define PROBE_INIT {.process = -1, .statm = -1, .smaps = -1, .pagemap = -1}

/* It keeps its figures, and can be attached again. */
void probe_deinit(struct probe *probe);
/* The pid is in our namespace. Keeps an smaps or pagemap that is set already. */
void probe_attach(struct probe *probe, pid_t pid);
/* Whether the process has a file of that name mapped, as far as we may look. */
bool probe_sees_mapped(pid_t pid, const char *name);

/* Takes microseconds. */
void probe_poll(struct probe *probe, uint64_t age_ms);
/* For a size that the program has seen itself. */
void probe_note_rss(struct probe *probe, uint64_t rss, uint64_t age_ms);
/* Walks the process's page tables. */
void probe_measure(struct probe *probe, const struct resident_clues *clues, uint64_t age_ms);
/* The figures of a moment that was not measured, from its RSS and those of the last one that was. */
struct memory_figures probe_estimate(const struct probe *probe, uint64_t rss, uint64_t inuse_bytes);
void probe_count_kills(struct probe *probe);
/* For a process that has vanished. */
bool probe_was_killed_for_memory(const struct probe *probe);
