/* What the name of a dump's file would tell of its process, if a profiler chose the name.
 *
 *     PREFIX[.PIDNS].PID.SEQ.KIND.heap    jemalloc
 *     PREFIX.SEQ.heap                     gperftools
 *     PREFIX.PID[.SUFFIX]                 raw MemProf
 *
 * A name may end in .gz or .zst as well. */
#pragma once

#include "lib/profile/profile.h"

/* Borrows the path. */
struct dump_name {
    enum source source;   /* the profiler that names its files so; SOURCE_COUNT if none does */
    struct bytes process; /* PID, or gperftools' PREFIX */
    uint32_t pid;         /* 0 if there is none */
    bool has_sequence;
    uint64_t sequence;
};

struct dump_name dump_name_parse(const char *path, bool is_raw_memprof);
/* Whether the profiler that made the dump chose the name. Programs ask for dumps under names of their own, which can
 * look like a profiler's. */
bool dump_name_is_profilers(const struct dump_name *name, enum source source);
