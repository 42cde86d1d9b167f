/* Turns a heaptrack file, which lists every event and can be far larger than memory, into a few reports that decode()
 * reads. The file may be plain, gzip or zstd. Thread: any. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/file.h"

/* What was allocated since the report before, and what is live. It lasts for the visit. */
struct heaptrack_report {
    struct bytes dump;
    int64_t elapsed_ms;
    uint64_t resident_bytes; /* 0 if it is not known */
    const char *command;
    bool is_peak; /* it has live values alone */
    bool is_last;
};

struct heaptrack_options {
    uint64_t max_bytes;  /* of its names and stacks */
    int64_t duration_ms; /* from heaptrack_measure() */
    int64_t step_ms;     /* between reports */
    /* Gets the steps in order, then the peak, and then the end. */
    bool (*visit)(void *context, const struct heaptrack_report *report, struct err *err);
    void *context;
};

/* What a first pass tells, which also finds any damage before a report is made. */
struct heaptrack_extent {
    int64_t duration_ms;
    uint64_t identity; /* equal for one recording, however it is compressed */
    bool is_cut;
};

bool heaptrack_recognizes(struct bytes file);
bool heaptrack_measure(const struct file_content *file, uint64_t max_bytes, struct heaptrack_extent *out,
                       struct err *err);
bool heaptrack_read(const struct file_content *file, const struct heaptrack_options *options, struct err *err);
/* Makes one dump of the whole run, in a single pass. Its live values are those of the end, or of the peak. */
bool heaptrack_sum(const struct file_content *file, uint64_t max_bytes, bool at_peak, struct buf *out, struct err *err);
