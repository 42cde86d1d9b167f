/* heaptrack's file, read line by line into sums by trace. A line is a letter and hexadecimal numbers:
 *
 *     v RELEASE FORMAT                 X COMMAND             I PAGE_BYTES PAGES
 *     s LENGTH TEXT                    the next string; strings, addresses and traces count from 1, and 0 is none
 *     i ADDRESS MODULE [FUNCTION [FILE LINE]]...             the next address, with its frames from the innermost out
 *     t ADDRESS PARENT                 the next trace
 *     a SIZE TRACE                     the next kind of allocation, from 0
 *     + KIND      - KIND               one is made, or released
 *     c MILLISECONDS                   R RESIDENT_PAGES
 *
 * The reports that heaptrack_report.h makes of such a file are written the same way, with three more kinds of line:
 *
 *     = TRACE OBJECTS BYTES LIVE_OBJECTS LIVE_BYTES LIFETIME_MS      in place of the events
 *     P                                only the live values are known
 *     C                                the file was cut off
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/vec.h"

struct heaptrack_frame {
    uint32_t function, file, line;
};

struct heaptrack_address {
    uint64_t address;
    uint32_t module;
    uint32_t frames_end; /* into `frames`; they start where the previous address's end */
};

struct heaptrack_trace {
    uint32_t address, parent;
    uint32_t row_plus_one;
};

struct heaptrack_live {
    uint64_t objects, bytes;
};

/* The sums of a trace that allocates. */
struct heaptrack_row {
    uint64_t objects, bytes;
    struct heaptrack_live live;
    uint64_t released_less_made_ms; /* the times of its releases less those of its allocations, modulo 2^64 */
    /* What was live at the peak with this number. A row is brought up to date only when it changes, so one with an
     * older number has not changed since the latest peak. */
    struct heaptrack_live at_peak;
    uint64_t peak_number;
};

struct heaptrack_kind {
    uint64_t size;
    uint32_t row;
};

/* Start from a zeroed one with `max_bytes` and perhaps `on_tick` set. Entry 0 of the first three tables is "none". */
struct heaptrack_log {
    uint64_t max_bytes; /* of the lines that add to its tables */
    /* Called when the clock has advanced. */
    bool (*on_tick)(struct heaptrack_log *log, struct err *err);

    VEC(size_t) strings; /* into `text`, where each ends with a NUL */
    VEC(struct heaptrack_address) addresses;
    VEC(struct heaptrack_trace) traces;
    VEC(struct heaptrack_frame) frames;
    VEC(struct heaptrack_kind) kinds;
    VEC(struct heaptrack_row) rows;
    struct buf text, command;

    uint64_t now_ms, live_bytes, resident_bytes;
    uint64_t peak_number, peak_ms, peak_bytes, peak_resident_bytes;
    bool is_live_only, is_cut;

    uint64_t format, page_bytes, offset, table_bytes;
    uint64_t peak_of_last_resident;
};

/* Whether plain text starts as such a file does. */
bool heaptrack_log_recognizes(struct bytes head);
void heaptrack_log_deinit(struct heaptrack_log *log);
/* Reads the whole lines at the start of the text, and gives their length. An error's offset counts from the first text.
 */
bool heaptrack_log_read(struct heaptrack_log *log, struct bytes text, size_t *used, struct err *err);

static inline const char *heaptrack_log_string(const struct heaptrack_log *log, uint32_t number) {
    return (const char *)log->text.data + log->strings.at[number];
}

/* Summed over the row's objects, live ones included. */
static inline uint64_t heaptrack_row_lifetime_ms(const struct heaptrack_log *log, const struct heaptrack_row *row) {
    return row->released_less_made_ms + (row->live.objects * log->now_ms);
}

static inline struct heaptrack_live heaptrack_row_at_peak(const struct heaptrack_log *log,
                                                          const struct heaptrack_row *row) {
    return row->peak_number == log->peak_number ? row->at_peak : row->live;
}
