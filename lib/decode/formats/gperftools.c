/* gperftools' text: the heap profiler's exact dumps, and tcmalloc's heap samples. */
#include "lib/decode/heap_text.h"

/* The CPU profiler's files open with the words 0 and 3. */
static bool is_cpu_profile(struct bytes bytes) {
    enum { HEADER_WORDS = 3 };
    return bytes.len >= 2 * sizeof(uint64_t) && load_u64le(bytes.data) == 0 &&
           load_u64le(bytes.data + sizeof(uint64_t)) == HEADER_WORDS;
}

static bool recognizes(struct bytes bytes) {
    struct lines lines = lines_over(bytes);
    struct cursor line;
    struct heap_counts totals;
    if (is_cpu_profile(bytes))
        return true;
    if (!heap_text_next_line(&lines, &line))
        return false;
    struct cursor title = line;
    bool from_go = heap_text_scan_title(&title, &totals) && scan_text(&title, "heap/");
    return !from_go && (scan_text(&line, "heap profile:") || scan_text(&line, "%warn"));
}

static bool read_title(struct heap_text *text, struct err *err) {
    struct cursor line;
    struct heap_counts totals;
    bool warned = false;
    while (heap_text_next_line(&text->lines, &line) && scan_text(&line, "%warn"))
        warned = true;
    bool titled = heap_text_scan_title(&line, &totals);
    if (titled && scan_text(&line, "heapprofile")) {
        text->fields = FIELDS_INUSE | FIELDS_ALLOC;
        return true;
    }
    if (titled && (scan_text(&line, "heap_v2/") || scan_text(&line, "heapz_v2/"))) {
        if (!scan_decimal(&line, &text->rate_bytes))
            return heap_text_expected(text, "a sampling rate", err);
        /* A sample's second pair only repeats the first. */
        text->fields = FIELDS_INUSE;
        text->scaling = HEAP_SCALE_DOWN;
        return text->rate_bytes ||
               err_set(err, ERR_UNSUPPORTED,
                       "tcmalloc's sampling was off: run the program with TCMALLOC_SAMPLE_PARAMETER=524288");
    }
    if (titled && scan_text(&line, "growth"))
        return err_set(err, ERR_UNSUPPORTED,
                       "this is a growth profile, which shows where the heap was extended, not what is in it");
    return heap_text_expected(text,
                              warned ? "\"heap profile:\" after the warnings"
                                     : "\"heap profile: COUNTS @ KIND\", with the kind heapprofile or heap_v2/RATE",
                              err);
}

static bool decode_gperftools(const struct decode_input *input, struct decoded *out, struct err *err) {
    SCOPED(heap_text_deinit) struct heap_text text = {.out = out};
    struct bytes records;
    if (is_cpu_profile(input->bytes))
        return err_set(err, ERR_UNSUPPORTED, "this is a CPU profile from gperftools, not a heap profile");
    if (!heap_text_check_line_ends(input->bytes, err) || !address_space_read_map(&text.space, input, &records, err))
        return false;
    text.lines = lines_over(records);
    if (!read_title(&text, err))
        return false;
    for (struct cursor line; heap_text_next_line(&text.lines, &line);) {
        struct heap_counts counts;
        if (scan_text(&line, "#"))
            continue;
        if (!heap_text_read_counts(&text, &line, &counts, err) || !heap_text_read_stack(&text, &line, err) ||
            !heap_text_add(&text, &counts, err))
            return false;
    }
    return heap_text_finish(&text, input, SOURCE_GPERFTOOLS, err);
}

const struct decoder decoder_gperftools = {
    .description = "gperftools heap profile", .recognizes = recognizes, .decode = decode_gperftools};
