/* The model that every input decodes into and every output is written from: stacks, and a column of numbers for each
 * field. It holds one dump or the sum of many. A zeroed profile is empty and ready. */
#pragma once

#include "lib/profile/stack_table.h"

/* The numbers are stored, so a new field goes at the end. The MemProf fields are its sixteen that do not depend on the
 * order of combining. */
enum field {
    FIELD_ALLOC_OBJECTS, /* MemProf's AllocCount */
    FIELD_ALLOC_BYTES,   /* MemProf's TotalSize */
    FIELD_INUSE_OBJECTS,
    FIELD_INUSE_BYTES,
    FIELD_ACCESSES,
    FIELD_LIFETIME_MS,
    FIELD_DENSITY,          /* TotalAccessDensity */
    FIELD_LIFETIME_DENSITY, /* TotalLifetimeAccessDensity */
    FIELD_MIN_ACCESSES,
    FIELD_MIN_SIZE,
    FIELD_MIN_LIFETIME_MS,
    FIELD_MIN_DENSITY,
    FIELD_MIN_LIFETIME_DENSITY,
    FIELD_MAX_ACCESSES,
    FIELD_MAX_SIZE,
    FIELD_MAX_LIFETIME_MS,
    FIELD_MAX_DENSITY,
    FIELD_MAX_LIFETIME_DENSITY,
    FIELD_MAPPED_BYTES,      /* of the program's own anonymous mappings */
    FIELD_INUSE_VARIANCE,    /* of the estimate of in-use bytes, in KiB squared */
    FIELD_INUSE_AGE,         /* size times age, summed over the live objects, in KiB seconds */
    FIELD_ALLOC_VARIANCE,    /* of the estimate of allocated bytes, in KiB squared */
    FIELD_SAMPLES,           /* objects that were really sampled */
    FIELD_HINTED_BYTES,      /* allocated through any operator new that takes a __hot_cold_t */
    FIELD_HINTED_COLD_BYTES, /* those of them that came with the cold hint */
    FIELD_COUNT
};

typedef uint32_t field_set;
#define FIELD_BIT(field) ((field_set)1 << (field))
#define FIELDS_ALL (FIELD_BIT(FIELD_COUNT) - 1)
#define FIELDS_ALLOC (FIELD_BIT(FIELD_ALLOC_OBJECTS) | FIELD_BIT(FIELD_ALLOC_BYTES))
#define FIELDS_INUSE (FIELD_BIT(FIELD_INUSE_OBJECTS) | FIELD_BIT(FIELD_INUSE_BYTES))

/* Every field is of one of four kinds:
 *
 *     kind      over stacks and processes    over the reports of one process
 *     gauge     adds                         holds until the next report, and is averaged
 *     counter   adds                         adds, by its growth if the dump is cumulative
 *     minimum   the least                    the least
 *     maximum   the greatest                 the greatest */
#define FIELDS_GAUGE                                                                                                   \
    (FIELDS_INUSE | FIELD_BIT(FIELD_MAPPED_BYTES) | FIELD_BIT(FIELD_INUSE_VARIANCE) | FIELD_BIT(FIELD_INUSE_AGE))
#define FIELDS_COUNTER                                                                                                 \
    (FIELDS_MEMPROF_TOTALS | FIELD_BIT(FIELD_ALLOC_VARIANCE) | FIELD_BIT(FIELD_SAMPLES) |                              \
     FIELD_BIT(FIELD_HINTED_BYTES) | FIELD_BIT(FIELD_HINTED_COLD_BYTES))
#define FIELDS_MINIMUM                                                                                                 \
    (FIELD_BIT(FIELD_MIN_ACCESSES) | FIELD_BIT(FIELD_MIN_SIZE) | FIELD_BIT(FIELD_MIN_LIFETIME_MS) |                    \
     FIELD_BIT(FIELD_MIN_DENSITY) | FIELD_BIT(FIELD_MIN_LIFETIME_DENSITY))
#define FIELDS_MAXIMUM                                                                                                 \
    (FIELD_BIT(FIELD_MAX_ACCESSES) | FIELD_BIT(FIELD_MAX_SIZE) | FIELD_BIT(FIELD_MAX_LIFETIME_MS) |                    \
     FIELD_BIT(FIELD_MAX_DENSITY) | FIELD_BIT(FIELD_MAX_LIFETIME_DENSITY))
#define FIELDS_SUMMED (FIELDS_GAUGE | FIELDS_COUNTER)

#define FIELDS_CLANG (FIELDS_ALLOC | FIELD_BIT(FIELD_LIFETIME_MS) | FIELD_BIT(FIELD_LIFETIME_DENSITY))
#define FIELDS_MEMPROF_TOTALS (FIELDS_CLANG | FIELD_BIT(FIELD_ACCESSES) | FIELD_BIT(FIELD_DENSITY))
#define FIELDS_MEMPROF (FIELDS_MEMPROF_TOTALS | FIELDS_MINIMUM | FIELDS_MAXIMUM)

_Static_assert(FIELDS_GAUGE + FIELDS_COUNTER + FIELDS_MINIMUM + FIELDS_MAXIMUM == FIELDS_ALL, "each is of one kind");

/* The lowest field of the set from `from` on, or FIELD_COUNT. */
static inline enum field field_from(field_set fields, unsigned from) {
    return (enum field)(from + (unsigned)__builtin_ctz((fields | FIELD_BIT(FIELD_COUNT)) >> from));
}

#define FOR_EACH_FIELD(name, fields)                                                                                   \
    for (enum field name = field_from(fields, 0); (name) < FIELD_COUNT; (name) = field_from(fields, (name) + 1))

/* Where a profile came from. The numbers are stored. */
enum source {
    SOURCE_MEMPROF_RAW,
    SOURCE_MEMPROF_AGENT,  /* the agent's pair: totals since the process began, and live objects */
    SOURCE_MEMPROF_IMPORT, /* an indexed profile, LLVM's YAML or compact text */
    SOURCE_JEMALLOC,
    SOURCE_GPERFTOOLS,
    SOURCE_GO_TEXT,
    SOURCE_PPROF,
    SOURCE_SAMPLER,
    SOURCE_SAMPLER_TOUCH, /* also has FIELDS_CLANG, as totals since the process began */
    SOURCE_HEAPTRACK,
    SOURCE_COUNT
};

typedef uint32_t source_set;
#define SOURCE_BIT(source) ((source_set)1 << (source))
#define SOURCES_MEMPROF                                                                                                \
    (SOURCE_BIT(SOURCE_MEMPROF_RAW) | SOURCE_BIT(SOURCE_MEMPROF_AGENT) | SOURCE_BIT(SOURCE_MEMPROF_IMPORT))
/* What an export for the compiler is made of, and those of them of which it takes each process's last totals. */
#define SOURCES_COMPILER (SOURCES_MEMPROF | SOURCE_BIT(SOURCE_SAMPLER_TOUCH))
#define SOURCES_LAST_TOTALS (SOURCE_BIT(SOURCE_MEMPROF_AGENT) | SOURCE_BIT(SOURCE_SAMPLER_TOUCH))

struct profile {
    struct stack_table stacks;
    field_set fields;
    /* columns[field][stack id], for the fields in `fields`; the others are NULL. A stack that was given no value
     * holds field_identity(). */
    uint64_t *columns[FIELD_COUNT];
    size_t rows, row_cap; /* rows equals the number of stacks after profile_extend() or profile_add() */
};

/* Sums stop at the largest number instead of wrapping, which keeps them free of order. */
static inline uint64_t add_saturating(uint64_t a, uint64_t b) {
    return a + b < a ? UINT64_MAX : a + b;
}

/* The value that changes nothing when combined. */
static inline uint64_t field_identity(enum field field) {
    return FIELD_BIT(field) & FIELDS_MINIMUM ? UINT64_MAX : 0;
}

static inline uint64_t field_combine(enum field field, uint64_t a, uint64_t b) {
    if (FIELD_BIT(field) & FIELDS_SUMMED)
        return add_saturating(a, b);
    return !(FIELD_BIT(field) & FIELDS_MAXIMUM) == (a < b) ? a : b;
}

const char *field_name(enum field field);    /* "alloc_bytes" */
const char *source_name(enum source source); /* "jemalloc" */

void profile_deinit(struct profile *profile);
/* Gives the profile these fields as well, and every stack of its table a row. */
bool profile_extend(struct profile *profile, field_set fields, struct err *err);
/* Interns the stack and combines values[field], for each of `fields`, into its row. */
bool profile_add(struct profile *profile, struct stack stack, field_set fields,
                 const uint64_t values[static FIELD_COUNT], struct err *err);
/* Combines all of `from` into `profile`. */
bool profile_merge(struct profile *profile, const struct profile *from, struct err *err);
/* The field combined over all stacks; its identity if the profile lacks it. */
uint64_t profile_total(const struct profile *profile, enum field field);
