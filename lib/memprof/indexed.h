/* LLVM's indexed profile, the file that clang's -fmemory-profile-use takes. Thread: any. */
#pragma once

#include "lib/memprof/indexed_version.h"
#include "lib/memprof/memprof.h"

#include <stdio.h>

/* Writes a sorted profile as MemProf 3 or 4, with the tags of `schema`. Version 3 leaves out the callees. The caller
 * checks the stream for errors. */
bool indexed_write(const struct memprof *memprof, unsigned version, memprof_schema schema, FILE *out, struct err *err);

/* What a file is, and what it holds that a struct memprof does not. */
struct indexed_facts {
    unsigned container_version, version;
    bool has_counters;    /* an instrumentation profile for -fprofile-use */
    bool has_data_access; /* version 4's profile of static data */
};

bool indexed_recognizes(struct bytes bytes);
/* Reads MemProf 2, 3 or 4 and sorts it. *out starts zeroed, and the caller ends it even after a failure. */
bool indexed_read(struct bytes bytes, struct memprof *out, struct indexed_facts *facts, struct err *err);
