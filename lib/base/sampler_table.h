/* The sampler's table: the counters of one process, in a file that the program has mapped and that a reader copies
 * from while it changes. A copy is also the dump that is stored. docs/sampler.md describes the whole exchange.
 *
 * A table is a header and then records, in the byte order of its host. Records are only appended, and each is whole
 * before `used_bytes` covers it. Afterwards only counters change. A reader trusts none of it. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#define TABLE_MAGIC UINT64_C(0x316c6261746d70fe) /* "\xfepmtabl1" */
#define TABLE_DEFAULT_SAMPLE_BYTES (UINT64_C(512) << 10)
#define TABLE_MAX_SAMPLE_BYTES (UINT64_C(1) << 30)
#define TABLE_MAX_BYTES (UINT64_C(1) << 30)

enum table_flag {
    TABLE_FORKED = 1,
    TABLE_TOUCH = 2,
    TABLE_HINTED = 4,
    /* What the program's sandbox has cost. */
    TABLE_STOPPED = 8,
    TABLE_TOUCH_STOPPED = 16,
    TABLE_CHILD_LOST = 32,
};
enum table_end { TABLE_RUNNING, TABLE_EXITED, TABLE_EXECUTED };

/* The part of the header that the reader writes. */
struct table_notes {
    uint64_t reports;  /* each report starts a new peak */
    uint64_t requests; /* a change asks the program to announce itself again */
    uint64_t age_ms;   /* at the last reading; in a copy, the moment that it shows */
    uint64_t pid;      /* in the reader's namespace, or 0 */
};

/* The most bytes in use since `reports` last changed. */
struct table_peak {
    uint64_t bytes, age_ms, reports;
    uint64_t epoch; /* rises with each new peak; a stack that has not changed since still holds what it did then */
};

/* An age is the time since the table began, by the monotonic clock. */
struct table_header {
    uint64_t magic, used_bytes;
    uint32_t flags, end;
    uint32_t pid, parent_pid;
    int64_t started_ms, started_monotonic_ms, interval_ms;
    uint64_t sample_bytes;
    uint64_t age_ms; /* at the last change */
    uint64_t samples, inuse_bytes;
    uint64_t resident_bytes,
        resident_age_ms; /* the last time that the program saw its resident size, as its heap grew */
    struct table_peak peak;
    struct table_notes notes;
};

/* The first five are text that ends with a NUL; a label is KEY=VALUE. */
enum table_record_kind {
    TABLE_SERVICE = 1,
    TABLE_LABEL,
    TABLE_PROCESS,
    TABLE_HOST,
    TABLE_COMMAND,
    TABLE_MODULE,
    TABLE_STACK,
    TABLE_MAPPING,
};

/* Its content follows: that many bytes, a multiple of eight. */
struct table_record {
    uint32_t kind, bytes;
};

/* Modules are numbered in the order of their records. The path follows, with a NUL. */
struct table_module {
    uint32_t is_program, build_id_bytes;
    uint8_t build_id[32];
};

/* Estimates for the live objects of a stack. A variance is that of the bytes, in bytes times KiB. */
struct table_live {
    uint64_t objects, bytes, variance;
    uint64_t births;       /* the sum of bytes times the age in seconds at which they were allocated, modulo 2^64 */
    uint64_t mapped_bytes; /* exact */
};

/* Its frames follow, leaf first. What a child has inherited is live, and counts in no other member. */
struct table_stack {
    struct table_live live;
    struct table_live at_peak; /* valid if peak_epoch is the header's */
    uint64_t peak_epoch;
    uint64_t objects, bytes, variance, samples; /* of all that was allocated */
    uint64_t hinted_bytes, hinted_cold_bytes;
    uint64_t own_live_objects;
    uint64_t lifetimes;      /* the sum of the ages at release less those at allocation, in ms and modulo 2^64 */
    uint64_t judged_objects; /* with TABLE_TOUCH: those whose density is known, */
    uint64_t densities;      /* and its sum over them, in thousandths of an access for each byte and second */
};

/* A frame is a module's number and the ELF address of a byte in the call, or TABLE_NO_MODULE and one of these. */
enum table_mark { MARK_TABLE_FULL, MARK_GENERATED_CODE, MARK_STACK_CUT, MARK_COUNT };
enum { TABLE_MODULE_SHIFT = 48, TABLE_NO_MODULE = 0xffff, TABLE_MAX_DEPTH = 1024 };

static inline uint64_t table_frame(uint64_t module, uint64_t address) {
    return module << TABLE_MODULE_SHIFT | address;
}

/* One of the program's own anonymous mappings; unused if it is empty. */
struct table_mapping {
    uint64_t start, end;
};

/* A process that is about to lose its way to the tables' folder first makes a file of spare tables, for the children
 * that it forks afterwards. The first place in that file holds a claim for each place. */
enum { SPARE_PLACES = 256, SPARE_BYTES = 4 << 20 };
enum spare_state { SPARE_FREE, SPARE_TAKEN, SPARE_REFUSED };

/* The child takes it, and the reader frees it. */
struct spare_claim {
    uint32_t state;
    pthread_mutex_t holder; /* a robust one, which the kernel marks when the child exits, is killed or calls exec */
};
