/* What pprof's format calls a heap profile's values. */
#pragma once

#include "lib/profile/profile.h"

struct pprof_heap_type {
    const char *name, *unit;
    enum field field;
};

/* Go's names and order, which tools look for, as rows of a table. */
#define PPROF_GO_TYPES                                                                                                 \
    {"alloc_objects", "count", FIELD_ALLOC_OBJECTS}, {"alloc_space", "bytes", FIELD_ALLOC_BYTES},                      \
        {"inuse_objects", "count", FIELD_INUSE_OBJECTS}, {                                                             \
        "inuse_space", "bytes", FIELD_INUSE_BYTES                                                                      \
    }
