/* Binaries by build id, and the frames that they give. DWARF is read in a child process, so a damaged file costs
 * only its own names. Thread: any, at the same time; calls block. */
#pragma once

#include "lib/profile/frames.h"

#include <stdatomic.h>

struct symbols;

struct symbols_options {
    const char *dir;                 /* where files are kept; NULL keeps and seeks none: see symbols_use_file() */
    const char *const *search_paths; /* folders to copy missing files from; ends with NULL, or is NULL */
    const char *debuginfod_urls;     /* space-separated, or NULL */
    int64_t timeout_ms;              /* symbolizer-timeout and symbolizer-memory: limits of one run of the child; */
    uint64_t memory_bytes;           /* 0 for the default */
};

bool symbols_open(const struct symbols_options *options, struct symbols **out, struct err *err);
/* Accepts NULL. */
void symbols_close(struct symbols *symbols);
/* Takes over new search settings and limits, and forgets the searches that failed. options->dir is ignored. */
bool symbols_configure(struct symbols *symbols, const struct symbols_options *options, struct err *err);

/* What a received file turned out to be. */
struct symbols_added {
    struct build_id build_id;
    enum symbol_quality quality; /* of what is held for that build id now */
    bool changed;                /* false if what was held is as good */
};

/* Keeps a copy of an ELF file, durably, if it is better than the one held. With `part_of`, it is a .dwo file of
 * that binary, or the file that dwz made it share. `name` is for people and never becomes a path. The descriptor is
 * read from its start and not closed. */
bool symbols_add(struct symbols *symbols, int fd, const char *name, const struct build_id *part_of,
                 struct symbols_added *out, struct err *err);
/* Uses one of the user's own files where it lies, with the debug and .dwo files that it names. */
bool symbols_use_file(struct symbols *symbols, const char *path, struct symbols_added *out, struct err *err);
/* What is held. Quick: it searches nowhere, reads no DWARF and waits for no other call. */
enum symbol_quality symbols_quality(struct symbols *symbols, const struct build_id *build_id);
/* The same for a profile of file offsets, to which a separate debug file alone is worth nothing. */
enum symbol_quality symbols_quality_for_offsets(struct symbols *symbols, const struct build_id *build_id);
/* Rises whenever frames may have changed since the symbols were opened. Never blocks. */
uint64_t symbols_generation(struct symbols *symbols);
/* Removes the files of these build ids. */
bool symbols_remove(struct symbols *symbols, const struct build_id *build_ids, size_t count, struct err *err);

/* Gives every location of the table its frames. Missing or damaged symbols are no failure: see out->modules.
 * Each address is resolved once and remembered. *out starts zeroed, and the caller ends it even after a failure.
 * `cancelled` may be NULL. */
bool symbols_resolve(struct symbols *symbols, const struct stack_table *table, const atomic_bool *cancelled,
                     struct frames *out, struct err *err);
