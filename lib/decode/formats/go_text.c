/* Go's heap profile as text (debug=1). There is no memory map: the "#" lines under a record name its frames. */
#include "lib/decode/heap_text.h"

#include "lib/base/memory_map.h"

#include <limits.h>

/* "#\t0x4a1b2c\tmain.grow+0x2c\t/src/main.go:12", or the address alone. */
struct named_frame {
    uint64_t address;
    uint64_t entry; /* of the machine function that holds the address */
    struct bytes function, file;
    uint64_t line;
};

struct record {
    bool open;
    struct heap_counts counts;
    struct cursor addresses;
    struct lines at;
    VEC(struct named_frame) frames;
};

static void record_deinit(struct record *record) {
    vec_deinit(&record->frames);
}

/* What the first line says this is, if it is one of Go's other profiles. */
static const char *other_kind(struct cursor line) {
    static const struct {
        const char *title, *kind;
    } kinds[] = {{"goroutine profile:", "goroutine"},
                 {"threadcreate profile:", "thread"},
                 {"--- mutex:", "mutex"},
                 {"--- contention:", "blocking"}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (scan_text(&line, kinds[i].title))
            return kinds[i].kind;
    return NULL;
}

static bool recognizes(struct bytes bytes) {
    struct lines lines = lines_over(bytes);
    struct cursor line;
    struct heap_counts totals;
    return heap_text_next_line(&lines, &line) &&
           (other_kind(line) || (heap_text_scan_title(&line, &totals) && scan_text(&line, "heap/")));
}

static bool scan_frame(struct cursor *line, struct named_frame *frame) {
    *frame = (struct named_frame){0};
    if (!scan_text(line, "0x") || !scan_hex(line, &frame->address))
        return false;
    struct bytes rest = scan_rest(line);
    const uint8_t *plus = memmem(rest.data, rest.len, "+0x", strlen("+0x"));
    const uint8_t *colon = memrchr(rest.data, ':', rest.len);
    if (!plus || !colon || colon < plus)
        return true;
    struct cursor place = {.base = plus + 1, .len = (size_t)(colon - plus - 1)};
    struct cursor number = {.base = rest.data, .len = rest.len, .pos = (size_t)(colon - rest.data) + 1};
    uint64_t offset;
    if (scan_hex(&place, &offset) && scan_decimal(&number, &frame->line)) {
        frame->entry = frame->address - offset;
        frame->function = (struct bytes){rest.data, (size_t)(plus - rest.data)};
        frame->file = scan_rest(&place);
    }
    return true;
}

static bool push_frame(struct heap_text *text, const struct named_frame *frame, bool inlined, struct err *err) {
    char function[PATH_MAX], file[PATH_MAX];
    struct location location = {.kind = LOCATION_ADDRESS, .module = ID_NONE, .address = frame->address};
    uint32_t id;
    if (frame->function.len && map_path_copy(frame->function, function, sizeof function) &&
        map_path_copy(frame->file, file, sizeof file))
        location = (struct location){.kind = LOCATION_NAMED,
                                     .module = ID_NONE,
                                     .function = function,
                                     .file = file,
                                     .line = (uint32_t)frame->line,
                                     .inlined = inlined};
    return stack_table_add_location(&text->out->profile.stacks, &location, &id, err) && heap_text_push(text, id, err);
}

/* Neighbours with one entry address lie in one machine function. The outermost of them has its name, and those with
 * other names were inlined into it. */
static bool is_inlined(const struct record *record, size_t at) {
    const struct named_frame *frame = &record->frames.at[at], *outer = frame;
    while (outer + 1 < vec_end(&record->frames) && outer[1].entry == frame->entry)
        outer++;
    return outer != frame &&
           (outer->function.len != frame->function.len ||
            (frame->function.len && memcmp(outer->function.data, frame->function.data, frame->function.len) != 0));
}

static bool close_record(struct heap_text *text, struct record *record, struct err *err) {
    if (!record->open)
        return true;
    struct lines current = text->lines;
    text->lines = record->at; /* so that an error names the record's line */
    text->depth = 0;
    if (!record->frames.len && !heap_text_read_stack(text, &record->addresses, err))
        return false;
    for (size_t i = 0; i < record->frames.len; i++)
        if (!push_frame(text, &record->frames.at[i], is_inlined(record, i), err))
            return false;
    text->lines = current;
    record->open = false;
    record->frames.len = 0;
    return heap_text_add(text, &record->counts, err);
}

static bool read_records(struct heap_text *text, struct err *err) {
    SCOPED(record_deinit) struct record record = {0};
    for (struct cursor line; heap_text_next_line(&text->lines, &line);) {
        struct named_frame frame;
        if (!scan_text(&line, "#")) {
            if (!close_record(text, &record, err) || !heap_text_read_counts(text, &line, &record.counts, err))
                return false;
            record.open = true;
            record.addresses = line;
            record.at = text->lines;
        } else if (record.open && record.frames.len <= STACK_MAX_DEPTH && scan_frame(&line, &frame) &&
                   !vec_push(&record.frames, frame)) {
            return err_nomem(err);
        }
    }
    return close_record(text, &record, err);
}

/* Go closes the file with its memory statistics. Only a file that was stripped of all comments may lack them. */
static bool is_cut_off(struct bytes bytes, struct lines after_title) {
    static const char closing[] = "# runtime.MemStats";
    struct cursor line;
    if (memmem(bytes.data, bytes.len, closing, strlen(closing)))
        return false;
    return memchr(bytes.data, '#', bytes.len) || !bytes_end_with(bytes, "\n") ||
           !heap_text_next_line(&after_title, &line);
}

static bool decode_go_text(const struct decode_input *input, struct decoded *out, struct err *err) {
    SCOPED(heap_text_deinit) struct heap_text text = {
        .out = out, .fields = FIELDS_INUSE | FIELDS_ALLOC, .scaling = HEAP_SCALE_DOWN};
    struct cursor title;
    struct heap_counts totals;
    uint64_t twice_the_rate;
    if (!heap_text_check_line_ends(input->bytes, err))
        return false;
    text.lines = lines_over(input->bytes);
    if (!heap_text_next_line(&text.lines, &title))
        return heap_text_expected(&text, "\"heap profile:\"", err);
    if (other_kind(title))
        return err_set(err, ERR_UNSUPPORTED, "this is a %s profile from Go, not a heap profile", other_kind(title));
    if (is_cut_off(input->bytes, text.lines))
        return err_at(err, ERR_TRUNCATED, input->bytes.len,
                      "the profile is cut off: it lacks Go's closing \"# runtime.MemStats\" lines");
    if (!heap_text_scan_title(&title, &totals) || !scan_text(&title, "heap/") || !scan_decimal(&title, &twice_the_rate))
        return heap_text_expected(&text, "a sampling rate after \"heap/\"", err);
    text.rate_bytes = twice_the_rate / 2;
    return read_records(&text, err) && heap_text_finish(&text, input, SOURCE_GO_TEXT, err);
}

const struct decoder decoder_go_text = {
    .description = "Go heap profile as text", .recognizes = recognizes, .decode = decode_go_text};
