#include "lib/decode/heaptrack_report.h"

#include "lib/base/hash.h"
#include "lib/base/times.h"
#include "lib/decode/decompress.h"
#include "lib/decode/heaptrack_log.h"

#include <sys/param.h>

enum { HEAD_BYTES = 64, PIECE_BYTES = 256 << 10, LINE_MAX_BYTES = 16 << 20, IDENTITY_BYTES = 64 << 10 };

bool heaptrack_recognizes(struct bytes file) {
    SCOPED(buf_deinit) struct buf head = {0};
    struct err more;
    if (!decompress_recognizes(file))
        return heaptrack_log_recognizes(file);
    (void)decompress(file, HEAD_BYTES, &head, &more);
    return heaptrack_log_recognizes(buf_bytes(&head));
}

struct reporter {
    struct heaptrack_log log;
    const struct file_content *file;
    size_t forgotten;
    struct buf start; /* of the text */
    bool is_cut, ends_at_peak;

    const struct heaptrack_options *options;
    uint64_t due_ms;
    struct buf dump;
};

static void reporter_deinit(struct reporter *reporter) {
    heaptrack_log_deinit(&reporter->log);
    buf_deinit(&reporter->start);
    buf_deinit(&reporter->dump);
}

/* Leaves a line that is not whole for the next time. */
static bool read_lines(struct reporter *reporter, struct bytes text, size_t file_read, size_t *used, struct err *err) {
    file_content_forget(reporter->file, &reporter->forgotten, file_read);
    if (!heaptrack_log_read(&reporter->log, text, used, err))
        return false;
    buf_append(&reporter->start, text.data, MIN(*used, IDENTITY_BYTES - reporter->start.len));
    reporter->is_cut = *used < text.len;
    return text.len - *used <= LINE_MAX_BYTES ||
           err_set(err, ERR_LIMIT, "a line is longer than %s", text_of_bytes(LINE_MAX_BYTES).s);
}

static bool drain(void *context, struct buf *text, size_t packed_read, struct err *err) {
    size_t used;
    if (!read_lines(context, buf_bytes(text), packed_read, &used, err))
        return false;
    memmove(text->data, text->data + used, text->len -= used);
    return true;
}

static bool read_file(struct reporter *reporter, struct err *err) {
    struct bytes file = reporter->file->bytes;
    bool is_packed = decompress_recognizes(file);
    if (is_packed && !decompress_in_pieces(file, drain, reporter, err) &&
        !(reporter->is_cut = err->cause == ERR_TRUNCATED))
        return false;
    for (size_t start = 0, end = 0, used; !is_packed && end < file.len; start += used) {
        end = MIN(end + PIECE_BYTES, file.len);
        if (!read_lines(reporter, (struct bytes){file.data + start, end - start}, start, &used, err))
            return false;
    }
    reporter->log.is_cut |= reporter->is_cut;
    return reporter->log.format || err_at(err, ERR_TRUNCATED, 0, "the file ends within its first line");
}

bool heaptrack_measure(const struct file_content *file, uint64_t max_bytes, struct heaptrack_extent *out,
                       struct err *err) {
    SCOPED(reporter_deinit) struct reporter reporter = {.log.max_bytes = max_bytes, .file = file};
    if (!read_file(&reporter, err) || !buf_ok(&reporter.start, err))
        return false;
    *out = (struct heaptrack_extent){(int64_t)reporter.log.now_ms,
                                     hash64(reporter.start.data, reporter.start.len, reporter.log.offset),
                                     reporter.log.is_cut};
    return true;
}

/* A report has only the strings, addresses and traces that it uses. These give each its number there, or 0. */
struct heaptrack_numbering {
    uint32_t *strings, *addresses, *traces;
    uint32_t string_count, address_count, trace_count;
};

static void numbering_deinit(struct heaptrack_numbering *numbering) {
    free(numbering->strings);
    free(numbering->addresses);
    free(numbering->traces);
}

enum { NUMBER_MAX_BYTES = 17 };

/* A space and the digits. */
static inline uint8_t *number_put(uint8_t *at, uint64_t value) {
    enum { DIGITS_MAX = 16, BITS = 4 };
    size_t digits = DIGITS_MAX - ((size_t)__builtin_clzll(value | 1) / BITS);
    at[0] = ' ';
    for (size_t i = digits; i > 0; i--, value >>= BITS)
        at[i] = "0123456789abcdef"[value % DIGITS_MAX];
    return at + 1 + digits;
}

static void put_number(struct buf *out, uint64_t value) {
    uint8_t *room = buf_room(out, NUMBER_MAX_BYTES);
    if (room)
        out->len += (size_t)(number_put(room, value) - room);
}

static inline void put_line(struct buf *out, char letter, const uint64_t *numbers, size_t count) {
    uint8_t *room = buf_room(out, 2 + (count * NUMBER_MAX_BYTES)), *at = room;
    if (!room)
        return;
    *at++ = (uint8_t)letter;
    for (size_t i = 0; i < count; i++)
        at = number_put(at, numbers[i]);
    *at++ = '\n';
    out->len += (size_t)(at - room);
}

static void put_string(struct reporter *reporter, struct heaptrack_numbering *numbering, uint32_t string) {
    if (!string || numbering->strings[string])
        return;
    const char *text = heaptrack_log_string(&reporter->log, string);
    numbering->strings[string] = ++numbering->string_count;
    buf_printf(&reporter->dump, "s %zx %s\n", strlen(text), text);
}

static void put_address(struct reporter *reporter, struct heaptrack_numbering *numbering, uint32_t number) {
    if (!number || numbering->addresses[number])
        return;
    const struct heaptrack_address *address = &reporter->log.addresses.at[number];
    const struct heaptrack_frame *frames = reporter->log.frames.at;
    struct buf *out = &reporter->dump;
    numbering->addresses[number] = ++numbering->address_count;
    put_string(reporter, numbering, address->module);
    for (size_t i = address[-1].frames_end; i < address->frames_end; i++) {
        put_string(reporter, numbering, frames[i].function);
        put_string(reporter, numbering, frames[i].file);
    }
    buf_u8(out, 'i');
    put_number(out, address->address);
    put_number(out, numbering->strings[address->module]);
    for (size_t i = address[-1].frames_end; i < address->frames_end; i++) {
        put_number(out, numbering->strings[frames[i].function]);
        put_number(out, numbering->strings[frames[i].file]);
        put_number(out, frames[i].line);
    }
    buf_u8(out, '\n');
}

enum { SUM_TRACE, SUM_OBJECTS, SUM_BYTES, SUM_LIVE_OBJECTS, SUM_LIVE_BYTES, SUM_LIFETIME_MS, SUMS };

/* False if the trace has nothing to report. */
static bool find_sums(const struct reporter *reporter, bool is_peak, size_t trace, uint64_t sums[static SUMS]) {
    const struct heaptrack_log *log = &reporter->log;
    if (!log->traces.at[trace].row_plus_one)
        return false;
    const struct heaptrack_row *row = &log->rows.at[log->traces.at[trace].row_plus_one - 1];
    struct heaptrack_live live = is_peak || reporter->ends_at_peak ? heaptrack_row_at_peak(log, row) : row->live;
    sums[SUM_OBJECTS] = is_peak ? 0 : row->objects;
    sums[SUM_BYTES] = is_peak ? 0 : row->bytes;
    sums[SUM_LIVE_OBJECTS] = live.objects;
    sums[SUM_LIVE_BYTES] = live.bytes;
    sums[SUM_LIFETIME_MS] = is_peak ? 0 : heaptrack_row_lifetime_ms(log, row);
    return sums[SUM_OBJECTS] || sums[SUM_LIVE_OBJECTS] || sums[SUM_LIFETIME_MS];
}

static bool write_dump(struct reporter *reporter, bool is_peak, struct err *err) {
    const struct heaptrack_log *log = &reporter->log;
    SCOPED(numbering_deinit) struct heaptrack_numbering numbering = {
        .strings = calloc(log->strings.len, sizeof(uint32_t)),
        .addresses = calloc(log->addresses.len, sizeof(uint32_t)),
        .traces = calloc(log->traces.len, sizeof(uint32_t))};
    uint64_t sums[SUMS];
    if (!numbering.strings || !numbering.addresses || !numbering.traces)
        return err_nomem(err);
    /* A trace comes after its parent, so one pass backwards finds all that are used. */
    for (size_t i = log->traces.len; i-- > 1;)
        if (numbering.traces[i] || find_sums(reporter, is_peak, i, sums))
            numbering.traces[i] = numbering.traces[log->traces.at[i].parent] = 1;
    numbering.traces[0] = 0;
    reporter->dump.len = 0;
    buf_printf(&reporter->dump, "v 0 3\n%s%s", is_peak ? "P\n" : "", log->is_cut ? "C\n" : "");
    for (size_t i = 0; i < log->traces.len; i++) {
        const struct heaptrack_trace *trace = &log->traces.at[i];
        if (numbering.traces[i]) {
            put_address(reporter, &numbering, trace->address);
            numbering.traces[i] = ++numbering.trace_count;
            put_line(&reporter->dump, 't',
                     (const uint64_t[]){numbering.addresses[trace->address], numbering.traces[trace->parent]}, 2);
        }
        sums[SUM_TRACE] = numbering.traces[i];
        if ((numbering.traces[i] || i == 0) && find_sums(reporter, is_peak, i, sums))
            put_line(&reporter->dump, '=', sums, SUMS);
    }
    return buf_ok(&reporter->dump, err);
}

static bool report(struct reporter *reporter, struct heaptrack_report report, struct err *err) {
    if (!write_dump(reporter, report.is_peak, err))
        return false;
    report.dump = buf_bytes(&reporter->dump);
    report.command = reporter->log.command.len ? (const char *)reporter->log.command.data : "";
    return reporter->options->visit(reporter->options->context, &report, err);
}

static bool report_step(struct heaptrack_log *log, struct err *err) {
    struct reporter *reporter = (struct reporter *)log;
    uint64_t step_ms = (uint64_t)reporter->options->step_ms;
    if (log->now_ms < reporter->due_ms || log->now_ms >= (uint64_t)reporter->options->duration_ms)
        return true;
    reporter->due_ms = ((log->now_ms / step_ms) + 1) * step_ms;
    if (!report(reporter,
                (struct heaptrack_report){.elapsed_ms = (int64_t)log->now_ms, .resident_bytes = log->resident_bytes},
                err))
        return false;
    for (struct heaptrack_row *row = log->rows.at; row < vec_end(&log->rows); row++) {
        row->objects = row->bytes = 0;
        row->released_less_made_ms -= heaptrack_row_lifetime_ms(log, row);
    }
    return true;
}

bool heaptrack_read(const struct file_content *file, const struct heaptrack_options *options, struct err *err) {
    SCOPED(reporter_deinit) struct reporter reporter = {
        .log = {.max_bytes = options->max_bytes, .on_tick = report_step},
        .file = file,
        .options = options,
    };
    const struct heaptrack_log *log = &reporter.log;
    if (!read_file(&reporter, err))
        return false;
    struct heaptrack_report peak = {
        .elapsed_ms = (int64_t)log->peak_ms, .resident_bytes = log->peak_resident_bytes, .is_peak = true};
    struct heaptrack_report last = {
        .elapsed_ms = (int64_t)log->now_ms, .resident_bytes = log->resident_bytes, .is_last = true};
    return report(&reporter, peak, err) && report(&reporter, last, err);
}

bool heaptrack_sum(const struct file_content *file, uint64_t max_bytes, bool at_peak, struct buf *out,
                   struct err *err) {
    SCOPED(reporter_deinit) struct reporter reporter = {
        .log.max_bytes = max_bytes, .file = file, .ends_at_peak = at_peak};
    if (!read_file(&reporter, err) || !write_dump(&reporter, false, err))
        return false;
    *out = reporter.dump;
    reporter.dump = (struct buf){0};
    return true;
}
