/* gperftools' text: the heap profiler's exact dumps, and tcmalloc's heap samples. */
#include "lib/decode/heap_text.h"

#define REMAINDER_NAME "[stacks that gperftools left out]"

/* Up to version 2.15 the heap profiler writes into a buffer of this size, largest stack first, and stops where it is
 * full. The title still has the totals, and the map is whole. */
enum { BUFFER_BYTES = 1 << 20, NEARLY_FULL_BYTES = BUFFER_BYTES - 4096 };

/* The CPU profiler's files open with the words 0 and 3. */
static bool is_cpu_profile(struct bytes bytes) {
    enum { HEADER_WORDS = 3 };
    return bytes.len >= 2 * sizeof(uint64_t) && load_u64le(bytes.data) == 0 &&
           load_u64le(bytes.data + sizeof(uint64_t)) == HEADER_WORDS;
}

static bool recognizes(struct bytes bytes) {
    struct lines lines = jeprof_names_skip(bytes);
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

static bool read_title(struct heap_text *text, struct heap_counts *totals, struct err *err) {
    struct cursor line;
    bool warned = false;
    while (heap_text_next_line(&text->lines, &line) && scan_text(&line, "%warn"))
        warned = true;
    bool titled = heap_text_scan_title(&line, totals);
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

static struct heap_pair pair_less(struct heap_pair whole, uint64_t objects, uint64_t bytes) {
    if (whole.bytes <= bytes)
        return (struct heap_pair){0};
    uint32_t left = (uint32_t)(whole.objects - objects); /* the title's count may have wrapped */
    return (struct heap_pair){left <= whole.bytes - bytes || whole.objects > objects ? left : 0, whole.bytes - bytes};
}

/* Gives what the title counts beyond the records a stack of its own. */
static bool add_remainder(struct heap_text *text, const struct heap_counts *totals, struct err *err) {
    struct profile *profile = &text->out->profile;
    struct heap_counts left = {
        pair_less(totals->inuse, profile_total(profile, FIELD_INUSE_OBJECTS),
                  profile_total(profile, FIELD_INUSE_BYTES)),
        pair_less(totals->alloc, profile_total(profile, FIELD_ALLOC_OBJECTS),
                  profile_total(profile, FIELD_ALLOC_BYTES)),
    };
    /* An agent may drop the record of the buffers that its own dumps took. */
    if (left.alloc.bytes == left.alloc.objects * BUFFER_BYTES)
        return true;
    text->out->cut = true;
    text->out->remainder = (uint32_t)profile->rows;
    text->depth = 1;
    return stack_table_add_stand_in(&profile->stacks, REMAINDER_NAME, text->stack, err) &&
           heap_text_add(text, &left, err);
}

static bool decode_gperftools(const struct decode_input *input, struct decoded *out, struct err *err) {
    SCOPED(heap_text_deinit) struct heap_text text = {.out = out};
    struct heap_counts totals;
    if (is_cpu_profile(input->bytes))
        return err_set(err, ERR_UNSUPPORTED, "this is a CPU profile from gperftools, not a heap profile");
    if (!heap_text_open(&text, input, err) || !read_title(&text, &totals, err))
        return false;
    bool is_exact = text.scaling == HEAP_EXACT, is_full = is_exact && input->bytes.len >= NEARLY_FULL_BYTES;
    for (struct cursor line; heap_text_next_line(&text.lines, &line);) {
        struct heap_counts counts;
        /* With no blank line before the map, the last record broke off within its stack. */
        if (scan_text(&line, "#") || (is_full && !cursor_left(&text.lines.input)))
            continue;
        if (!heap_text_read_counts(&text, &line, &counts, err) || !heap_text_read_stack(&text, &line, err) ||
            !heap_text_add(&text, &counts, err))
            return false;
    }
    return (!is_exact || add_remainder(&text, &totals, err)) && heap_text_finish(&text, input, SOURCE_GPERFTOOLS, err);
}

const struct decoder decoder_gperftools = {
    .description = "gperftools heap profile", .recognizes = recognizes, .decode = decode_gperftools};
