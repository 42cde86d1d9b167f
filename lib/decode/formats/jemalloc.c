/* jemalloc's heap_v2 dumps. A line "@ ADDRESSES" opens a stack, and its "t*:" line has the counts of all threads.
 * The lines for single threads repeat those, the "t*:" line before the first stack is no checksum, and newer versions
 * add lines of other kinds: all are passed over. */
#include "lib/decode/heap_text.h"

static bool scan_title(struct lines *lines, struct cursor *line) {
    return heap_text_next_line(lines, line) && scan_text(line, "heap_v2/");
}

static bool recognizes(struct bytes bytes) {
    struct lines lines = jeprof_names_skip(bytes);
    struct cursor line;
    return scan_title(&lines, &line);
}

static bool read_records(struct heap_text *text, struct err *err) {
    static const char counts_line[] = "the stack's counts, \"t*: OBJECTS: BYTES [OBJECTS: BYTES]\"";
    bool in_stack = false;
    for (struct cursor line; heap_text_next_line(&text->lines, &line);) {
        struct heap_counts counts;
        if (scan_text(&line, "@")) {
            if (in_stack)
                return heap_text_expected(text, counts_line, err);
            if (!heap_text_read_stack(text, &line, err))
                return false;
            in_stack = true;
        } else if (scan_text(&line, "t*:")) {
            if (!heap_text_scan_counts(&line, &counts))
                return heap_text_expected(text, counts_line, err);
            /* Without prof_accum these are all 0, which means unknown. */
            if (counts.alloc.objects)
                text->fields |= FIELDS_ALLOC;
            if (in_stack && !heap_text_add(text, &counts, err))
                return false;
            in_stack = false;
        } else if (!heap_text_check_single(text, line, err)) {
            return false;
        }
    }
    return !in_stack || heap_text_expected(text, counts_line, err);
}

static bool decode_jemalloc(const struct decode_input *input, struct decoded *out, struct err *err) {
    SCOPED(heap_text_deinit) struct heap_text text = {
        .out = out, .fields = FIELDS_INUSE, .scaling = HEAP_SCALE_NEAREST};
    struct cursor title;
    if (!heap_text_open(&text, input, err))
        return false;
    if (!scan_title(&text.lines, &title) || !scan_decimal(&title, &text.rate_bytes) || !text.rate_bytes)
        return heap_text_expected(&text, "a sampling rate above 0 after \"heap_v2/\"", err);
    return read_records(&text, err) && heap_text_finish(&text, input, SOURCE_JEMALLOC, err);
}

const struct decoder decoder_jemalloc = {
    .description = "jemalloc heap dump", .recognizes = recognizes, .decode = decode_jemalloc};
