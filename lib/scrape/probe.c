#include "lib/scrape/probe.h"

#include "lib/base/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

void probe_deinit(struct probe *probe) {
    fd_scoped(&probe->process);
    fd_scoped(&probe->statm);
    fd_scoped(&probe->smaps);
    fd_scoped(&probe->pagemap);
    probe->process = probe->statm = probe->smaps = probe->pagemap = -1;
}

static void open_unless_open(int *fd, int process, const char *name) {
    if (*fd < 0)
        *fd = openat(process, name, O_RDONLY | O_CLOEXEC);
}

void probe_attach(struct probe *probe, pid_t pid) {
    if (probe->process >= 0 || pid <= 0 || (probe->process = procfs_open(pid)) < 0)
        return;
    open_unless_open(&probe->statm, probe->process, "statm");
    open_unless_open(&probe->smaps, probe->process, "smaps");
    open_unless_open(&probe->pagemap, probe->process, "pagemap");
    SCOPED(fd_scoped) int own = procfs_open(0);
    cgroup_find(&probe->cgroup, probe->process, own);
    cgroup_read_limit(&probe->cgroup, &probe->measured);
    probe_count_kills(probe);
}

bool probe_sees_mapped(pid_t pid, const char *name) {
    SCOPED(fd_scoped) int process = pid > 0 ? procfs_open(pid) : -1;
    SCOPED(procfs_lines_deinit) struct procfs_lines lines;
    procfs_lines_init(&lines, process, "maps");
    for (const char *line; (line = procfs_lines_next(&lines));)
        if (strcmp(path_base(line), name) == 0)
            return true;
    return false;
}

void probe_note_rss(struct probe *probe, uint64_t rss, uint64_t age_ms) {
    if (age_ms >= probe->measured_age_ms)
        probe->highest_rss = MAX(probe->highest_rss, rss);
    if (!rss || age_ms < probe->rss_age_ms)
        return;
    probe->rss = rss;
    probe->rss_age_ms = age_ms;
}

/* statm's second number is the resident pages. */
void probe_poll(struct probe *probe, uint64_t age_ms) {
    char text[128] = "";
    const char *second = pread(probe->statm, text, sizeof text - 1, 0) > 0 ? strchr(text, ' ') : NULL;
    if (second)
        probe_note_rss(probe, strtoull(second, NULL, 10) * (uint64_t)getpagesize(), age_ms);
}

void probe_measure(struct probe *probe, const struct resident_clues *clues, uint64_t age_ms) {
    struct memory_figures memory = {0};
    if (!resident_split(probe->smaps, probe->pagemap, clues, &memory)) {
        if (!procfs_read_memory(probe->process, &memory))
            return;
        memory_set(&memory, MEMORY_HEAP,
                   MIN(clues->inuse_bytes, memory.bytes[MEMORY_RESIDENT] - memory.bytes[MEMORY_FILES]));
    }
    cgroup_read_limit(&probe->cgroup, &memory);
    probe_poll(probe, age_ms);
    probe->measured = memory;
    probe->measured_age_ms = age_ms;
    probe->measured_rss = probe->highest_rss = probe->rss;
}

/* The pages that a process has gained since are its own, so they count whole. */
struct memory_figures probe_estimate(const struct probe *probe, uint64_t rss, uint64_t inuse_bytes) {
    const struct memory_figures *measured = &probe->measured;
    struct memory_figures memory = {0};
    if (memory_knows(measured, MEMORY_LIMIT))
        memory_set(&memory, MEMORY_LIMIT, measured->bytes[MEMORY_LIMIT]);
    if (!rss)
        return memory;
    uint64_t shared = probe->measured_rss - MIN(probe->measured_rss, measured->bytes[MEMORY_RESIDENT]);
    uint64_t left = rss > shared ? rss - shared : rss;
    memory_set(&memory, MEMORY_RESIDENT, left);
    static const enum memory_figure parts[] = {MEMORY_FILES, MEMORY_HEAP, MEMORY_MAPPED, MEMORY_ALLOCATOR};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (parts[i] != MEMORY_HEAP && !memory_knows(measured, parts[i]))
            continue;
        memory_set(&memory, parts[i], MIN(parts[i] == MEMORY_HEAP ? inuse_bytes : measured->bytes[parts[i]], left));
        left -= memory.bytes[parts[i]];
    }
    return memory;
}

void probe_count_kills(struct probe *probe) {
    probe->knows_kills = cgroup_read_others_kills(&probe->cgroup, probe->process, &probe->kills);
}

bool probe_was_killed_for_memory(const struct probe *probe) {
    uint64_t kills;
    return probe->knows_kills && cgroup_read_kills(&probe->cgroup, &kills) && kills > probe->kills;
}
