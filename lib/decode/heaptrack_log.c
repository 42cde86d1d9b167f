#include "lib/decode/heaptrack_log.h"

#include "lib/base/times.h"

#include <inttypes.h>
#include <sys/param.h>

enum { FIRST_FORMAT = 1, SIZED_STRINGS_FORMAT = 3, LAST_FORMAT = 3, HEX_DIGITS_MAX = 16, HEX_BITS = 4 };

/* A digit's value plus one, or 0. */
static const uint8_t hex_digits[UINT8_MAX + 1] = {
    ['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, ['a'] = 11, 12, 13, 14, 15, 16,
};

/* Lines are read without bounds checks: every scan stops at the newline that each is known to have. */

/* Steps over a space and a number. */
static inline bool take_number(const uint8_t **at, uint64_t *out) {
    const uint8_t *first = *at + 1, *next = first;
    uint64_t value = 0;
    if (**at != ' ')
        return false;
    for (uint8_t digit; (digit = hex_digits[*next]); next++)
        value = value << HEX_BITS | (digit - 1U);
    *out = value;
    *at = next;
    return next > first && next - first <= HEX_DIGITS_MAX;
}

static inline bool need_number(const uint8_t **at, const char *what, uint64_t below, uint64_t *out, struct err *err) {
    if (!take_number(at, out))
        return err_set(err, ERR_MALFORMED, "expected the %s as a hexadecimal number", what);
    return *out < below || below == UINT64_MAX ||
           err_set(err, ERR_MALFORMED, "the %s %" PRIx64 " does not exist", what, *out);
}

static inline bool need_index(const uint8_t **at, const char *what, size_t count, uint32_t *out, struct err *err) {
    uint64_t number = 0;
    bool ok = need_number(at, what, count, &number, err);
    *out = (uint32_t)number;
    return ok;
}

bool heaptrack_log_recognizes(struct bytes head) {
    enum { FIRST_LINE_MAX = 40 };
    const uint8_t *end = head.len ? memchr(head.data, '\n', MIN(head.len, FIRST_LINE_MAX)) : NULL;
    uint64_t version;
    if (!end || head.data[0] != 'v')
        return false;
    const uint8_t *at = head.data + 1;
    return take_number(&at, &version) && (*at != ' ' || take_number(&at, &version)) && at + (*at == '\r') == end;
}

void heaptrack_log_deinit(struct heaptrack_log *log) {
    vec_deinit(&log->strings);
    vec_deinit(&log->addresses);
    vec_deinit(&log->traces);
    vec_deinit(&log->frames);
    vec_deinit(&log->kinds);
    vec_deinit(&log->rows);
    buf_deinit(&log->text);
    buf_deinit(&log->command);
}

static bool read_version(struct heaptrack_log *log, const uint8_t *at, struct err *err) {
    uint64_t release;
    if (log->format)
        return err_set(err, ERR_MALFORMED, "a second recording starts here; keep each in a file of its own");
    if (!take_number(&at, &release) || !take_number(&at, &log->format) || log->format < FIRST_FORMAT ||
        log->format > LAST_FORMAT)
        return err_set(err, ERR_UNSUPPORTED, "this is heaptrack's format %" PRIu64 ", and only %d to %d can be read",
                       log->format, FIRST_FORMAT, LAST_FORMAT);
    buf_u8(&log->text, 0);
    return buf_ok(&log->text, err) &&
           ((vec_push(&log->strings, 0) && vec_push(&log->addresses, (struct heaptrack_address){0}) &&
             vec_push(&log->traces, (struct heaptrack_trace){0})) ||
            err_nomem(err));
}

static void keep_text(struct buf *out, const uint8_t *at, const uint8_t *end) {
    at += at < end;
    buf_append(out, at, strnlen((const char *)at, (size_t)(end - at)));
    buf_u8(out, 0);
}

static bool read_string(struct heaptrack_log *log, const uint8_t *at, const uint8_t *end, struct err *err) {
    uint64_t len;
    if (log->format >= SIZED_STRINGS_FORMAT && !need_number(&at, "string's length", UINT64_MAX, &len, err))
        return false;
    if (!vec_push(&log->strings, log->text.len))
        return err_nomem(err);
    keep_text(&log->text, at, end);
    return buf_ok(&log->text, err);
}

static bool read_address(struct heaptrack_log *log, const uint8_t *at, struct err *err) {
    struct heaptrack_address address;
    size_t strings = log->strings.len;
    if (!need_number(&at, "address", UINT64_MAX, &address.address, err) ||
        !need_index(&at, "string", strings, &address.module, err))
        return false;
    while (*at == ' ') {
        struct heaptrack_frame frame = {0};
        if (!need_index(&at, "string", strings, &frame.function, err) ||
            (*at == ' ' && (!need_index(&at, "string", strings, &frame.file, err) ||
                            !need_index(&at, "line", SIZE_MAX, &frame.line, err))))
            return false;
        if (!vec_push(&log->frames, frame))
            return err_nomem(err);
    }
    address.frames_end = (uint32_t)log->frames.len;
    return vec_push(&log->addresses, address) || err_nomem(err);
}

static inline bool read_trace(struct heaptrack_log *log, const uint8_t *at, struct err *err) {
    struct heaptrack_trace trace = {0};
    return need_index(&at, "address", log->addresses.len, &trace.address, err) &&
           need_index(&at, "trace", log->traces.len, &trace.parent, err) &&
           (vec_push(&log->traces, trace) || err_nomem(err));
}

static bool need_row(struct heaptrack_log *log, const uint8_t **at, uint32_t *row, struct err *err) {
    uint32_t number;
    if (!need_index(at, "trace", log->traces.len, &number, err))
        return false;
    struct heaptrack_trace *trace = &log->traces.at[number];
    if (!trace->row_plus_one && !vec_push(&log->rows, (struct heaptrack_row){0}))
        return err_nomem(err);
    if (!trace->row_plus_one)
        trace->row_plus_one = (uint32_t)log->rows.len;
    *row = trace->row_plus_one - 1;
    return true;
}

static bool read_kind(struct heaptrack_log *log, const uint8_t *at, struct err *err) {
    struct heaptrack_kind kind;
    return need_number(&at, "size", UINT64_MAX, &kind.size, err) && need_row(log, &at, &kind.row, err) &&
           (vec_push(&log->kinds, kind) || err_nomem(err));
}

static bool read_sums(struct heaptrack_log *log, const uint8_t *at, struct err *err) {
    uint32_t number;
    if (!need_row(log, &at, &number, err))
        return false;
    struct heaptrack_row *row = &log->rows.at[number];
    uint64_t *const sums[] = {&row->objects, &row->bytes, &row->live.objects, &row->live.bytes,
                              &row->released_less_made_ms};
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        if (!need_number(&at, "sum", UINT64_MAX, sums[i], err))
            return false;
    return true;
}

/* Threads can write their times a little out of order. */
static bool read_clock(struct heaptrack_log *log, const uint8_t *at, struct err *err) {
    uint64_t now_ms;
    if (!need_number(&at, "time", TIME_MAX_MS, &now_ms, err))
        return false;
    if (now_ms <= log->now_ms)
        return true;
    log->now_ms = now_ms;
    return !log->on_tick || log->on_tick(log, err);
}

/* A peak lies between two readings, and gets the higher. */
static bool read_resident(struct heaptrack_log *log, const uint8_t *at, struct err *err) {
    uint64_t pages;
    if (!need_number(&at, "page count", UINT64_MAX, &pages, err))
        return false;
    log->resident_bytes = pages * log->page_bytes;
    if (log->peak_of_last_resident != log->peak_number)
        log->peak_resident_bytes = MAX(log->peak_resident_bytes, log->resident_bytes);
    log->peak_of_last_resident = log->peak_number;
    return true;
}

static inline bool count_table_bytes(struct heaptrack_log *log, size_t bytes, struct err *err) {
    uint64_t most = MIN(log->max_bytes, UINT32_MAX);
    return (log->table_bytes += bytes) <= most ||
           err_set(err, ERR_LIMIT, "its names and stacks alone are larger than max-dump-size, %s",
                   text_of_bytes((double)most).s);
}

/* The letters of the lines that add to the tables. */
static const bool adds_to_table[UINT8_MAX + 1] = {
    ['s'] = true, ['i'] = true, ['t'] = true, ['a'] = true, ['='] = true, ['X'] = true};

static bool read_line(struct heaptrack_log *log, const uint8_t *line, const uint8_t *end, struct err *err) {
    const uint8_t *at = line + 1;
    if (!log->format && *line != 'v')
        return err_set(err, ERR_MALFORMED, "the version does not come first");
    if (adds_to_table[*line] && !count_table_bytes(log, (size_t)(end - line), err))
        return false;
    switch (*line) {
    case 'v':
        return read_version(log, at, err);
    case 's':
        return read_string(log, at, end, err);
    case 'i':
        return read_address(log, at, err);
    case 't':
        return read_trace(log, at, err);
    case 'a':
        return read_kind(log, at, err);
    case '=':
        return read_sums(log, at, err);
    case 'c':
        return read_clock(log, at, err);
    case 'R':
        return read_resident(log, at, err);
    case 'I':
        return need_number(&at, "page size", UINT64_MAX, &log->page_bytes, err);
    case 'X':
        keep_text(&log->command, at, end);
        return buf_ok(&log->command, err);
    case 'P':
        return log->is_live_only = true;
    case 'C':
        return log->is_cut = true;
    case 'x':
    case 'm':
        return err_set(err, ERR_UNSUPPORTED, "this is a raw heaptrack file; run `heaptrack --interpret` on it first");
    default: /* a comment, a suppression, or the mark of having attached */
        return line == end || (*line && strchr("#SA", *line)) ||
               err_set(err, ERR_MALFORMED, "heaptrack writes no such line");
    }
}

static inline bool read_event(struct heaptrack_log *log, const uint8_t **at, bool is_release, struct err *err) {
    uint64_t number;
    if (!take_number(at, &number) || number >= log->kinds.len)
        return err_set(err, ERR_MALFORMED, "an event names no kind of allocation that exists");
    struct heaptrack_kind kind = log->kinds.at[number];
    struct heaptrack_row *row = &log->rows.at[kind.row];
    row->at_peak = heaptrack_row_at_peak(log, row);
    row->peak_number = log->peak_number;
    if (is_release) {
        if (!row->live.objects || row->live.bytes < kind.size)
            return err_set(err, ERR_MALFORMED, "more is released than was allocated");
        row->live = (struct heaptrack_live){row->live.objects - 1, row->live.bytes - kind.size};
        row->released_less_made_ms += log->now_ms;
        log->live_bytes -= kind.size;
        return true;
    }
    row->objects++;
    row->bytes += kind.size;
    row->live = (struct heaptrack_live){row->live.objects + 1, row->live.bytes + kind.size};
    row->released_less_made_ms -= log->now_ms;
    if ((log->live_bytes += kind.size) > log->peak_bytes) {
        log->peak_number++;
        log->peak_bytes = log->live_bytes;
        log->peak_ms = log->now_ms;
        log->peak_resident_bytes = log->resident_bytes;
    }
    return true;
}

/* A command line can hold newlines, and what follows them is no line of the format. The page size comes next. */
static bool is_rest_of_command(const struct heaptrack_log *log, const uint8_t *line) {
    const uint8_t *at = line + 1;
    uint64_t number;
    return log->command.len && !log->page_bytes && log->format > FIRST_FORMAT &&
           !(*line == 'I' && take_number(&at, &number) && take_number(&at, &number));
}

bool heaptrack_log_read(struct heaptrack_log *log, struct bytes text, size_t *used, struct err *err) {
    const uint8_t *last = text.len ? memrchr(text.data, '\n', text.len) : NULL, *at = text.data;
    for (; last && at <= last; at++) {
        const uint8_t *line = at;
        bool ok;
        if ((*line == '+' || *line == '-') && log->kinds.len) {
            at++;
            ok = read_event(log, &at, *line == '-', err);
            at = *at == '\n' ? at : rawmemchr(at, '\n');
        } else {
            at = rawmemchr(at, '\n');
            ok = is_rest_of_command(log, line) || read_line(log, line, at - (at > line && at[-1] == '\r'), err);
        }
        if (!ok) {
            err->offset = err->cause == ERR_MALFORMED ? log->offset + (uint64_t)(line - text.data) : ERR_NO_OFFSET;
            return false;
        }
    }
    log->offset += *used = last ? (size_t)(at - text.data) : 0;
    return true;
}
