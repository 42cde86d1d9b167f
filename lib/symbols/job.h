/* What the symbolizer is asked and what it answers. A job is its standard input. Its output is a verdict and then a
 * body that depends on the kind of job. Thread: any; job_run() blocks. */
#pragma once

#include "lib/symbols/elf_file.h"
#include "lib/symbols/parts.h"

#include <stdatomic.h>

#define SYMBOLS_DEFAULT_TIMEOUT_MS INT64_C(120000)
#define SYMBOLS_DEFAULT_MEMORY_BYTES (UINT64_C(4) << 30)

enum job_kind {
    JOB_INSPECT,  /* body: the count of units that have the user's code, and the list of parts that they need */
    JOB_IDENTIFY, /* for a .dwo file; body: the list of parts that it is */
    JOB_RESOLVE,  /* body: a batch, as in batch.h */
    JOB_UNITS,    /* body: for each unit its name, folder, count of GUIDs and the GUIDs */
    JOB_CALLS,    /* body: a table, as in call_table.h */
};

/* Paths are "" where there is no such file. */
struct job {
    enum job_kind kind;
    const char *dwarf_path;
    const char *table_paths[2]; /* for their symbol tables */
    /* Where parts come from: the folder in which `parts` are held, or the places that the user's own binary names. */
    const char *parts_folder, *own_binary_path;
    struct part_list parts;
    const uint64_t *addresses; /* ascending and distinct */
    size_t address_count;
    int64_t timeout_ms; /* 0 for the defaults */
    uint64_t memory_bytes;
};

#define JOB_INIT(job_kind, path)                                                                                       \
    {.kind = (job_kind), .dwarf_path = (path), .table_paths = {"", ""}, .parts_folder = "", .own_binary_path = ""}

/* For qsort() on uint64_t. */
static inline int compare_addresses(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* The names of held files: the hash of their content. */
#define STORED_FILE_FORMAT "%016" PRIx64 ".elf"

enum verdict { VERDICT_FINE, VERDICT_PARTS_MISSING, VERDICT_DAMAGED };

/* A zeroed one is empty. */
struct job_reply {
    struct buf bytes;
    enum verdict verdict;
    const char *problem; /* "" if the verdict is fine */
    struct cursor body;
};

/* Fails as child_run() does. The caller ends *reply even after a failure. */
bool job_run(const struct job *job, const atomic_bool *cancelled, struct job_reply *reply, struct err *err);
void job_reply_deinit(struct job_reply *reply);

/* For the symbolizer. The job borrows from the bytes, which are aligned as malloc() would, and owns its part list. */
bool job_read(struct bytes bytes, struct job *out, struct err *err);

/* What JOB_INSPECT found. A zeroed one is empty. */
struct inspection {
    struct job_reply reply;
    bool has_dwarf; /* some unit with the user's own code can be read */
    struct part_list parts;
};

/* Runs a JOB_INSPECT. A crash is a verdict here and no failure. The caller ends *out even after a failure. */
bool job_inspect(const struct job *job, struct inspection *out, struct err *err);
/* What the inspected file is really worth, parts aside. */
enum symbol_quality inspection_quality(const struct inspection *inspection, const struct elf_file *file);
void inspection_deinit(struct inspection *inspection);
