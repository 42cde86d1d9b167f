/* What the text dumps of jemalloc, gperftools and Go share: records of four counts and a list of return addresses,
 * and the scaling that undoes sampling. */
#pragma once

#include "lib/base/scan.h"
#include "lib/decode/address_space.h"
#include "lib/decode/jeprof_names.h"

struct heap_pair {
    uint64_t objects, bytes;
};

/* "INUSE_OBJECTS: INUSE_BYTES [ALLOC_OBJECTS: ALLOC_BYTES]" */
struct heap_counts {
    struct heap_pair inuse, alloc;
};

/* Each matches a format's reference tool. */
enum heap_scaling {
    HEAP_EXACT,
    HEAP_SCALE_DOWN,    /* pprof drops each record's fraction, and takes a rate of 1 as exact */
    HEAP_SCALE_NEAREST, /* jeprof keeps fractions, so the nearest whole number stays closest to it */
};

/* Text that holds an address with the blanks before it, in its first `len` bytes, and at least one byte more. A dump
 * repeats few addresses so often that looking their text up is several times faster than reading it. */
enum { SEEN_TEXT_BYTES = 16 };
struct seen_text {
    uint8_t text[SEEN_TEXT_BYTES];
    uint32_t location, len;
};

/* Reads one dump into `out`. Start from a zeroed one with these first members set. */
struct heap_text {
    struct decoded *out;
    field_set fields;
    enum heap_scaling scaling;
    uint64_t rate_bytes; /* the mean distance between samples */

    struct lines lines;
    struct address_space space;
    struct jeprof_names names;
    uint32_t stack[STACK_MAX_DEPTH]; /* of the record being read */
    size_t depth;
    struct seen_text *seen; /* 2^seen_bits of them, from the first stack on */
    unsigned seen_bits;
};

void heap_text_deinit(struct heap_text *text);
/* Refuses a file whose lines end in carriage returns alone, which would read as one line. */
bool heap_text_check_line_ends(struct bytes bytes, struct err *err);
/* For a dump that ends in a memory map: reads that and any names, and leaves `lines` before the title. */
bool heap_text_open(struct heap_text *text, const struct decode_input *input, struct err *err);
/* The next line that is not blank; false at the end. */
bool heap_text_next_line(struct lines *lines, struct cursor *line);
bool heap_text_scan_counts(struct cursor *line, struct heap_counts *out);
/* Reads "heap profile: COUNTS @", the first line of gperftools and Go up to the word that tells them apart. */
bool heap_text_scan_title(struct cursor *line, struct heap_counts *totals);

/* Refuses a line among the records which shows that the file holds several dumps. */
bool heap_text_check_single(const struct heap_text *text, struct cursor line, struct err *err);
/* Refuses the current line, saying what was expected there. */
bool heap_text_expected(const struct heap_text *text, const char *what, struct err *err);
/* Appends a location to the record's stack. */
bool heap_text_push(struct heap_text *text, uint32_t location, struct err *err);
/* Makes the rest of the line, its return addresses, the record's stack. */
bool heap_text_read_stack(struct heap_text *text, struct cursor *line, struct err *err);
/* Reads "COUNTS @", the start of a record of gperftools or Go. */
bool heap_text_read_counts(const struct heap_text *text, struct cursor *line, struct heap_counts *out, struct err *err);
/* Scales the counts and adds them to the record's stack. */
bool heap_text_add(struct heap_text *text, const struct heap_counts *counts, struct err *err);
/* Completes `out` after the last record. */
bool heap_text_finish(struct heap_text *text, const struct decode_input *input, enum source source, struct err *err);
