#include "lib/store/db/block_model.h"
#include "lib/store/db/db.h"

#include <sys/param.h>

void block_deinit(struct block *block) {
    vec_deinit(&block->stacks);
    for (unsigned column = 0; column < COLUMN_COUNT; column++)
        vec_deinit(&block->values[column]);
    for (unsigned stream = 0; stream < STREAM_COUNT; stream++)
        buf_deinit(&block->streams[stream]);
    ZSTD_freeDCtx(block->zstd);
    block->zstd = NULL;
}

static bool unreadable(struct err *err) {
    return err_damaged(err, "a block of numbers cannot be decoded");
}

/* A plain block's streams lie in one copy of it. */
static bool point_at_stream(struct block *block, struct bytes frame, size_t at, unsigned index, struct err *err) {
    block->cursors[index] = (struct cursor){.base = block->streams[0].data + at, .len = frame.len};
    return index != 0 || frame.len >= block->rows_left || unreadable(err);
}

static bool inflate_stream(struct block *block, struct bytes frame, unsigned index, struct err *err) {
    struct buf *stream = &block->streams[index];
    if (!block->zstd && !(block->zstd = ZSTD_createDCtx()))
        return err_nomem(err);
    unsigned long long len = frame.len ? ZSTD_getFrameContentSize(frame.data, frame.len) : 0;
    if ((index == 0 && len < block->rows_left) || len > block->rows_left * VARINT_MAX_BYTES)
        return unreadable(err);
    if (!buf_room(stream, len + 1))
        return err_nomem(err);
    block->cursors[index] = (struct cursor){.base = stream->data, .len = len};
    return !len || ZSTD_decompressDCtx(block->zstd, stream->data, len, frame.data, frame.len) == len || unreadable(err);
}

bool block_open(struct block *block, struct bytes data, field_set wanted, struct err *err) {
    size_t len = data.len - CHECKSUM_BYTES;
    if (data.len < CHECKSUM_BYTES || hash64(data.data, len, 0) != load_u64le(data.data + len))
        return err_damaged(err, "a block of numbers does not match its checksum");
    struct cursor c = {.base = data.data, .len = len};
    uint64_t rows;
    uint64_t columns;
    if (!cursor_varint(&c, "rows", &rows, err) || !cursor_varint(&c, "columns", &columns, err) || rows > UINT32_MAX ||
        (columns & ~(uint64_t)STORED_PLAIN) >> COLUMN_COUNT)
        return unreadable(err);
    bool plain = columns & STORED_PLAIN;
    if (plain && !buf_room(&block->streams[0], len))
        return err_nomem(err);
    if (plain)
        memcpy(block->streams[0].data, data.data, len);
    wanted &= FIELDS_ALL;
    FOR_EACH_FIELD (field, wanted & FIELDS_GAUGE)
        wanted |= FIELD_BIT(column_high(field));
    block->rows = block->next_stack = 0;
    block->rows_left = rows;
    block->stored = COLUMNS_FROM_STORED((column_set)columns & ~(column_set)STORED_PLAIN);
    block->columns = wanted & block->stored;
    block->needed = columns_with_sources(block->columns, block->stored);
    uint8_t streams[STREAM_COUNT];
    for (size_t i = 0, count = streams_list(block->stored, streams); i < count; i++) {
        struct bytes frame;
        uint64_t frame_len;
        if (!cursor_varint(&c, "length", &frame_len, err) || !cursor_take(&c, "frame", frame_len, &frame.data, err))
            return unreadable(err);
        frame.len = frame_len;
        if (stream_belongs(streams[i], block->needed) &&
            !(plain ? point_at_stream(block, frame, c.pos - frame.len, streams[i], err)
                    : inflate_stream(block, frame, streams[i], err)))
            return false;
    }
    return true;
}

/* Takes the one-byte codes at the start of a word all at once, so there is one branch for each longer code. */
static bool take_codes(struct cursor *stream, uint64_t *codes, size_t count) {
    enum { WORD = sizeof(uint64_t) };
    const uint8_t *at = stream->base + stream->pos;
    const uint8_t *end = stream->base + stream->len;
    for (size_t i = 0; i < count;) {
        if (end - at >= WORD) {
            uint64_t more = load_u64le(at) & UINT64_C(0x8080808080808080);
            size_t run = MIN(more ? (size_t)__builtin_ctzll(more) / CHAR_BIT : WORD, count - i);
#pragma GCC unroll 8
            for (size_t k = 0; k < WORD; k++)
                codes[i + k] = at[k];
            i += run;
            at += run;
            if (!more || i == count)
                continue;
        }
        uint64_t code = 0;
        for (unsigned shift = 0;; shift += VARINT_BITS) {
            if (at == end || shift >= 64)
                return false;
            code |= (uint64_t)(*at & ~VARINT_MORE) << shift;
            if (!(*at++ & VARINT_MORE))
                break;
        }
        codes[i++] = code;
    }
    stream->pos = (size_t)(at - stream->base);
    return true;
}

static inline uint64_t unzigzag(uint64_t code) {
    return (code >> 1) ^ -(code & 1);
}

static bool decode_column(struct strip *strip, unsigned column, struct cursor *streams) {
    size_t rows = strip->rows;
    unsigned count = column_count_of(column, strip->stored);
    uint64_t *values = count == COLUMN_COUNT ? strip->values[column] : strip->means[column];
    if (!take_codes(&streams[stream_of(column, STREAM_DIFFERENCES)], strip->codes, rows))
        return false;
    strip_guess(strip, column);
    for (size_t i = 0; i < rows; i++)
        values[i] = strip->guess[i] + unzigzag(strip->codes[i]);
    if (count == COLUMN_COUNT)
        return true;
    if (!take_codes(&streams[stream_of(column, STREAM_REMAINDERS)], strip->codes, rows))
        return false;
    const uint64_t *counts = strip->values[count];
    uint64_t *totals = strip->values[column];
    for (size_t i = 0; i < rows; i++)
        totals[i] = (values[i] * (counts[i] + !counts[i])) + strip->codes[i];
    return true;
}

struct block_decoder {
    struct parting parting;
    struct strip all, mixed; /* the latter has MemProf's columns, for the rows that are not uniform */
    strip_column of_mixed[FIELD_COUNT];
    strip_codes of_uniform[MEAN_COLUMN_COUNT]; /* the count, and one object's part in each total */
};

static bool decode_uniform(struct block_decoder *decoder, enum field total, struct cursor *streams) {
    strip_codes *each = decoder->of_uniform;
    size_t rows = decoder->parting.uniform_count;
    if (FIELD_BIT(total) & FIELDS_UNIFORM)
        return take_codes(&streams[stream_of(total, STREAM_UNIFORM)], each[total], rows);
    for (size_t i = 0; total == FIELD_DENSITY && i < rows; i++)
        each[total][i] = divide(each[FIELD_ACCESSES][i] * DENSITY_SCALE, each[FIELD_ALLOC_BYTES][i]);
    for (size_t i = 0; total == FIELD_LIFETIME_DENSITY && i < rows; i++)
        each[total][i] = divide(each[FIELD_DENSITY][i] * MS_PER_SECOND, each[FIELD_LIFETIME_MS][i]);
    return true;
}

static void scatter(const uint64_t *values, const uint8_t *rows, size_t count, uint64_t *out) {
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        out[rows[i]] = values[i];
}

static void join_rows(struct block_decoder *decoder, enum field field, uint64_t *out) {
    const struct parting *parting = &decoder->parting;
    const uint64_t *each = decoder->of_uniform[total_of(field)], *counts = decoder->of_uniform[FIELD_ALLOC_OBJECTS];
    scatter(decoder->of_mixed[field], parting->mixed, parting->mixed_count, out);
    if (field == FIELD_ALLOC_OBJECTS || !(FIELD_BIT(field) & FIELDS_SUMMED))
        return scatter(each, parting->uniform, parting->uniform_count, out);
    for (size_t i = 0, rows = parting->uniform_count; i < rows; i++)
        out[parting->uniform[i]] = each[i] * counts[i];
}

static bool decode_stacks(struct block *block, struct block_decoder *decoder, size_t first) {
    const uint64_t *gaps = decoder->all.codes;
    size_t rows = decoder->all.rows;
    if (!take_codes(&block->cursors[0], decoder->all.codes, rows))
        return false;
    uint64_t next = block->next_stack, bits = 0;
    for (size_t i = 0; i < rows; i++) {
        next += gaps[i] >> 1;
        bits |= next | (gaps[i] >> 1);
        block->stacks.at[first + i] = (uint32_t)next++;
    }
    block->next_stack = next;
    if (block->needed & decoder->mixed.stored) {
        parting_init(&decoder->parting, gaps, rows);
        decoder->mixed.rows = decoder->parting.mixed_count;
    }
    return bits <= UINT32_MAX;
}

static bool decode_strip(struct block *block, struct block_decoder *decoder, size_t first) {
    decoder->all.rows = MIN(block->rows - first, STRIP_ROWS);
    if (!decode_stacks(block, decoder, first))
        return false;
    FOR_EACH_COLUMN (column, block->needed & decoder->all.stored) {
        decoder->all.values[column] = block->values[column].at + first;
        if (!decode_column(&decoder->all, column, block->cursors))
            return false;
    }
    FOR_EACH_COLUMN (column, block->needed & decoder->mixed.stored) {
        decoder->mixed.values[column] = decoder->of_mixed[column];
        if (!decode_column(&decoder->mixed, column, block->cursors) ||
            (column < MEAN_COLUMN_COUNT && !decode_uniform(decoder, column, block->cursors)))
            return false;
        if (block->columns & FIELD_BIT(column))
            join_rows(decoder, column, block->values[column].at + first);
    }
    return true;
}

bool block_read(struct block *block, size_t most, struct err *err) {
    struct block_decoder decoder;
    decoder.mixed.stored = memprof_columns(block->stored);
    decoder.all.stored = block->stored & ~decoder.mixed.stored;
    block->rows = MIN(block->rows_left, most);
    block->rows_left -= block->rows;
    if (!vec_reserve(&block->stacks, block->rows))
        return err_nomem(err);
    FOR_EACH_COLUMN (column, block->needed)
        if (!vec_reserve(&block->values[column], block->rows))
            return err_nomem(err);
    for (size_t first = 0; first < block->rows; first += STRIP_ROWS)
        if (!decode_strip(block, &decoder, first))
            return unreadable(err);
    return true;
}

bool block_decode(struct block *block, struct bytes data, field_set wanted, struct err *err) {
    return block_open(block, data, wanted, err) && block_read(block, SIZE_MAX, err);
}
