#include "lib/store/db/chunk.h"

#include "lib/base/hash.h"

enum { CHECKSUM_BYTES = 4, END_BITS = 2, DETAIL_COUNT = 9, MOST_NUMBERS = DETAIL_COUNT + (2 * TOTAL_COUNT) };
/* Times and ids are cut to this, so that no damage can make their sums overflow. */
#define NUMBER_MASK ((UINT64_C(1) << 56) - 1)
#define RESIDENT TOTAL_OF_MEMORY(MEMORY_RESIDENT)
#define SUMMARY_INIT {.first_ms = INT64_MAX, .shortest_life_ms = LIFE_UNKNOWN}

struct report_key report_key(const struct report *report) {
    return (struct report_key){{(uint64_t)report->time_ms, report->sequence, report->position,
                                report->totals[FIELD_ALLOC_BYTES], report->tie}};
}

int report_key_compare(const struct report_key *a, const struct report_key *b) {
    for (size_t i = 0; i < COUNT_OF(a->parts); i++)
        if (a->parts[i] != b->parts[i])
            return ORDER(a->parts[i], b->parts[i]);
    return 0;
}

int report_compare_times(const struct report *a, const struct report *b) {
    struct report_key left = report_key(a), right = report_key(b);
    return report_key_compare(&left, &right);
}

int report_compare(const struct report *a, const struct report *b) {
    bool by_sequence = a->flags & b->flags & REPORT_BY_SEQUENCE && a->sequence != b->sequence;
    return by_sequence ? ORDER(a->sequence, b->sequence) : report_compare_times(a, b);
}

/* Reports are offered from the newest to the oldest. */
static void summarize(struct chunk_summary *summary, const struct report *report) {
    if (!summary->reports++) {
        summary->last_ms = report->time_ms;
        summary->newest = report->encoded;
    }
    summary->first_ms = report->time_ms;
    summary->last_id = MAX(summary->last_id, report->id);
    summary->flags |= report->flags;
    summary->shortest_life_ms = MIN(summary->shortest_life_ms, report->life_ms);
    summary->highest_inuse_bytes = MAX(summary->highest_inuse_bytes, report->totals[FIELD_INUSE_BYTES]);
    summary->highest_resident_bytes = MAX(summary->highest_resident_bytes, report->totals[RESIDENT]);
    summary->stands = period_hull(report->stands, summary->stands);
    summary->stood_ms += period_ms(report->stands);
}

struct chunk_summary chunk_summarize(const struct chunk *chunk, struct period range) {
    struct chunk_summary summary = SUMMARY_INIT;
    struct report report;
    FOR_EACH_REPORT (report, chunk, range) {
        if (!period_has(range, report.time_ms))
            continue;
        chunk_read_details(chunk, &report);
        summarize(&summary, &report);
    }
    return summary;
}

static field_set stored_totals(const struct chunk_kind *kind) {
    return kind->fields & (FIELDS_SUMMED | TOTALS_MEMORY);
}

static field_set stored_counted(const struct chunk_kind *kind, const struct report *report) {
    return kind->fields & (kind->flags & CHUNK_PEAK ? TOTALS_GAUGE : report->base ? FIELDS_COUNTER : 0);
}

static void put_numbers(struct buf *out, const uint64_t *numbers, size_t count) {
    uint8_t *at = buf_room(out, count * VARINT_MAX_BYTES);
    for (size_t i = 0; at && i < count; i++)
        at = varint_put(at, numbers[i]);
    if (at)
        out->len = (size_t)(at - out->data);
}

/* Ids count down from the chunk's last, and times up from its first. */
static void put_report(struct buf *out, const struct chunk_kind *kind, const struct chunk_summary *summary,
                       const struct report *report) {
    uint8_t details[MOST_NUMBERS * VARINT_MAX_BYTES], *end = details;
    const uint64_t figures[DETAIL_COUNT] = {
        report->gap_ms == TIME_NONE ? 0 : (uint64_t)report->gap_ms + 1,
        report->next_ms == TIME_NONE ? 0 : (uint64_t)(report->next_ms ^ report->time_ms) + 1,
        report->sequence,
        report->position,
        report->interval_ms,
        report->stacks,
        report->dump_bytes,
        report->life_ms + 1,
        report->tie,
    };
    for (size_t i = 0; i < DETAIL_COUNT; i++)
        end = varint_put(end, figures[i]);
    FOR_EACH_TOTAL (total, stored_totals(kind))
        end = varint_put(end, report->totals[total]);
    FOR_EACH_TOTAL (total, stored_counted(kind, report))
        end = varint_put(end, report->counted[total]);
    const uint64_t links[] = {
        (uint64_t)(summary->last_id - report->id),
        (uint64_t)(report->time_ms - summary->first_ms),
        (uint64_t)(report->stands.from_ms - report->time_ms),
        (uint64_t)period_ms(report->stands),
        report->base ? (uint64_t)(report->base ^ report->id) + 1 : 0,
        report->flags << END_BITS | report->end,
        report->remainder,
        (uint64_t)(end - details),
    };
    put_numbers(out, links, COUNT_OF(links));
    buf_append(out, details, (size_t)(end - details));
}

static uint32_t checksum_of(struct bytes bytes) {
    return (uint32_t)hash64(bytes.data, bytes.len, 0);
}

void encoded_chunk_deinit(struct encoded_chunk *encoded) {
    buf_deinit(&encoded->summary);
    buf_deinit(&encoded->data);
}

bool chunk_encode(const struct chunk_kind *kind, const struct report *const *reports, size_t count,
                  struct encoded_chunk *out, struct err *err) {
    struct chunk_summary s = SUMMARY_INIT;
    int64_t earlier_until_ms = 0;
    out->summary.len = out->data.len = 0;
    for (size_t i = count; i-- > 0;)
        summarize(&s, reports[i]);
    for (size_t i = count - 1; i-- > 0;) {
        earlier_until_ms = MAX(earlier_until_ms, report_extent(reports[i]).until_ms);
        put_report(&out->data, kind, &s, reports[i]);
    }
    const uint64_t head[] = {
        (uint64_t)kind->catalog,
        kind->source,
        kind->fields,
        kind->flags,
        s.reports,
        (uint64_t)s.first_ms,
        (uint64_t)(s.last_ms - s.first_ms),
        (uint64_t)s.last_id,
        s.flags,
        s.shortest_life_ms + 1,
        s.highest_inuse_bytes,
        s.highest_resident_bytes,
        (uint64_t)MAX(s.stands.from_ms - s.first_ms, 0),
        (uint64_t)period_ms(s.stands),
        (uint64_t)s.stood_ms,
        (uint64_t)MAX(earlier_until_ms - s.first_ms, 0),
        count > 1 ? checksum_of(buf_bytes(&out->data)) : 0,
    };
    put_numbers(&out->summary, head, COUNT_OF(head));
    put_report(&out->summary, kind, &s, reports[count - 1]);
    buf_u32le(&out->summary, checksum_of(buf_bytes(&out->summary)));
    if (!buf_ok(&out->data, err) || !buf_ok(&out->summary, err) ||
        !chunk_decode(buf_bytes(&out->summary), &out->chunk, err))
        return false;
    out->chunk.kind.series = kind->series;
    out->chunk.data = buf_bytes(&out->data);
    return true;
}

/* The checksum has vouched for the bytes, so this only keeps within them. Past their end it gives 0. */
static inline uint64_t take(struct cursor *c) {
    enum { MORE = 0x80, BITS = 7 };
    uint64_t number = 0;
    for (unsigned shift = 0; c->pos < c->len && shift < 64; shift += BITS) {
        uint8_t byte = c->base[c->pos++];
        number |= (uint64_t)(byte & ~MORE) << shift;
        if (!(byte & MORE))
            break;
    }
    return number;
}

static inline int64_t take_int(struct cursor *c) {
    return (int64_t)(take(c) & NUMBER_MASK);
}

static inline struct period take_period(struct cursor *c, int64_t origin_ms) {
    int64_t from_ms = origin_ms + take_int(c);
    return (struct period){from_ms, from_ms + take_int(c)};
}

static bool mismatch(struct err *err) {
    return err_damaged(err, "a chunk of reports does not match its checksum");
}

bool chunk_decode(struct bytes summary, struct chunk *out, struct err *err) {
    struct cursor c = {.base = summary.data, .len = summary.len - CHECKSUM_BYTES};
    if (summary.len < CHECKSUM_BYTES || checksum_of((struct bytes){c.base, c.len}) != load_u32le(c.base + c.len))
        return mismatch(err);
    struct chunk_summary *s = &out->summary;
    out->kind.catalog = (int64_t)(take(&c) & INT32_MAX);
    uint64_t source = take(&c);
    if (source >= SOURCE_COUNT)
        return err_damaged(err, "a profile has an unknown source");
    out->kind.source = (enum source)source;
    out->kind.fields = (field_set)take(&c) & (FIELDS_ALL | TOTALS_MEMORY);
    out->kind.flags = (unsigned)take(&c);
    s->reports = take(&c);
    struct period times = take_period(&c, 0);
    s->first_ms = times.from_ms;
    s->last_ms = times.until_ms;
    s->last_id = take_int(&c);
    s->flags = (unsigned)take(&c);
    s->shortest_life_ms = take(&c) - 1;
    s->highest_inuse_bytes = take(&c);
    s->highest_resident_bytes = take(&c);
    s->stands = take_period(&c, s->first_ms);
    s->stood_ms = take_int(&c);
    int64_t earlier_ms = take_int(&c);
    out->earlier_until_ms = earlier_ms ? s->first_ms + earlier_ms : 0;
    out->checksum = (uint32_t)take(&c);
    s->newest = (struct bytes){c.base + c.pos, cursor_left(&c)};
    out->extent = period_hull((struct period){s->first_ms, s->last_ms + 1}, s->stands);
    out->data = (struct bytes){0};
    return true;
}

bool chunk_attach(struct chunk *chunk, struct bytes data, struct err *err) {
    chunk->data = data;
    return chunk->summary.reports < 2 || checksum_of(data) == chunk->checksum || mismatch(err);
}

bool chunk_read(const struct rows *rows, struct chunk *out, struct err *err) {
    out->id = rows_int(rows, 0);
    out->process = rows_int(rows, 1);
    out->kind.series = rows_int(rows, 2);
    return chunk_decode(rows_blob(rows, 3), out, err);
}

bool chunk_open(struct db *db, struct chunk *chunk, struct period range, struct buf *room, struct err *err) {
    if (chunk->data.len || chunk->earlier_until_ms <= MAX(range.from_ms, 0))
        return true;
    SCOPED(rows_end) struct rows rows = db_rows(db, err, "SELECT data FROM chunk WHERE id = ?", DB_INT(chunk->id));
    if (!rows_need(&rows, "chunk", chunk->id))
        return false;
    struct bytes data = rows_blob(&rows, 0);
    room->len = 0;
    buf_append(room, data.data, data.len);
    return buf_ok(room, err) && chunk_attach(chunk, buf_bytes(room), err);
}

void chunk_read_report(const struct chunk *chunk, struct bytes encoded, struct report *out) {
    struct cursor c = cursor_over(encoded);
    out->id = chunk->summary.last_id - take_int(&c);
    out->time_ms = chunk->summary.first_ms + take_int(&c);
    out->stands = take_period(&c, out->time_ms);
    int64_t base = take_int(&c);
    out->base = base ? (base - 1) ^ out->id : 0;
    unsigned flags = (unsigned)take(&c);
    out->flags = flags >> END_BITS;
    out->end = (enum process_end)(flags % (1U << END_BITS));
    out->remainder = (uint32_t)take(&c);
    uint64_t len = take(&c);
    out->encoded_details = (struct bytes){c.base + c.pos, MIN(len, cursor_left(&c))};
    out->encoded = (struct bytes){c.base, c.pos + out->encoded_details.len};
}

/* As a rule a report ceases to stand when the next one comes, so the first that ends before the range is the last. */
bool chunk_next(const struct chunk *chunk, struct period range, size_t *offset, struct report *out) {
    bool overlapping = chunk->summary.flags & REPORT_BY_SEQUENCE || chunk->kind.flags & CHUNK_DOWNSAMPLED;
    while (*offset <= chunk->data.len) {
        size_t at = *offset - 1;
        chunk_read_report(
            chunk, *offset ? (struct bytes){chunk->data.data + at, chunk->data.len - at} : chunk->summary.newest, out);
        *offset += *offset ? out->encoded.len : 1;
        struct period extent = report_extent(out);
        if (periods_meet(extent, range))
            return true;
        if (extent.until_ms <= range.from_ms && !overlapping)
            break;
    }
    return false;
}

void chunk_read_details(const struct chunk *chunk, struct report *report) {
    struct cursor c = cursor_over(report->encoded_details);
    int64_t gap_ms = take_int(&c), next_ms = take_int(&c);
    report->gap_ms = gap_ms ? gap_ms - 1 : TIME_NONE;
    report->next_ms = next_ms ? (next_ms - 1) ^ report->time_ms : TIME_NONE;
    report->sequence = take(&c);
    report->position = take(&c);
    report->interval_ms = take(&c);
    report->stacks = take(&c);
    report->dump_bytes = take(&c);
    report->life_ms = take(&c) - 1;
    report->tie = take(&c);
    /* Reports of any kind are compared by these. */
    report->totals[FIELD_ALLOC_BYTES] = report->totals[FIELD_INUSE_BYTES] = report->totals[RESIDENT] = 0;
    FOR_EACH_TOTAL (total, stored_totals(&chunk->kind))
        report->counted[total] = report->totals[total] = take(&c);
    FOR_EACH_TOTAL (total, stored_counted(&chunk->kind, report))
        report->counted[total] = take(&c);
}
