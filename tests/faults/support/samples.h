/* One small dump in each format that the daemon reads. */
#pragma once

#include "tests/faults/support/rig.h"

enum sample {
    SAMPLE_RAW,
    SAMPLE_JEMALLOC,
    SAMPLE_GPERFTOOLS,
    SAMPLE_GO,
    SAMPLE_INDEXED, /* from here on, exports of SAMPLE_RAW */
    SAMPLE_INDEXED_4,
    SAMPLE_YAML,
    SAMPLE_COMPACT,
    SAMPLE_PPROF,
    SAMPLE_COUNT
};

/* These are made on first use, and last. */
struct bytes sample_dump(enum sample sample);
/* The program whose addresses SAMPLE_RAW has. */
struct bytes sample_program(void);
/* Sends that program, and SAMPLE_RAW as the service "shop". */
void sample_load(struct rig *rig);
