#include "lib/store/block_model.h"
#include "lib/store/db.h"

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

static bool inflate_stream(struct block *block, struct bytes frame, unsigned index, struct err *err) {
    struct buf *stream = &block->streams[index];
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
        columns >> COLUMN_COUNT)
        return unreadable(err);
    if (!block->zstd && !(block->zstd = ZSTD_createDCtx()))
        return err_nomem(err);
    FOR_EACH_FIELD (field, wanted & FIELDS_INUSE)
        wanted |= FIELD_BIT(column_high(field));
    block->rows = block->next_stack = 0;
    block->rows_left = rows;
    block->stored = (column_set)columns;
    block->columns = wanted & block->stored;
    block->needed = columns_with_sources(block->columns, block->stored);
    for (unsigned stream = 0; stream < STREAM_COUNT; stream++) {
        struct bytes frame;
        uint64_t frame_len;
        if (!stream_belongs(stream, block->stored, block->stored))
            continue;
        if (!cursor_varint(&c, "length", &frame_len, err) || !cursor_take(&c, "frame", frame_len, &frame.data, err))
            return unreadable(err);
        frame.len = frame_len;
        if (stream_belongs(stream, block->needed, block->stored) && !inflate_stream(block, frame, stream, err))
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

static bool decode_column(struct chunk *chunk, unsigned column, struct cursor *streams) {
    size_t rows = chunk->rows;
    unsigned count = column_count_of(column, chunk->stored);
    uint64_t *values = count == COLUMN_COUNT ? chunk->values[column] : chunk->means[column];
    if (!take_codes(&streams[stream_of(column, STREAM_DIFFERENCES)], chunk->codes, rows))
        return false;
    chunk_guess(chunk, column);
    for (size_t i = 0; i < rows; i++)
        values[i] = chunk->guess[i] + unzigzag(chunk->codes[i]);
    if (count == COLUMN_COUNT)
        return true;
    if (!take_codes(&streams[stream_of(column, STREAM_REMAINDERS)], chunk->codes, rows))
        return false;
    const uint64_t *counts = chunk->values[count];
    uint64_t *totals = chunk->values[column];
    for (size_t i = 0; i < rows; i++)
        totals[i] = (values[i] * (counts[i] + !counts[i])) + chunk->codes[i];
    return true;
}

struct decoder {
    struct parting parting;
    struct chunk all, mixed; /* the latter has MemProf's columns, for the rows that are not uniform */
    chunk_column of_mixed[STORED_FIELD_COUNT];
    chunk_codes of_uniform[SUMMED_FIELD_COUNT]; /* the count, and one object's part in each total */
};

static bool decode_uniform(struct decoder *decoder, enum field total, struct cursor *streams) {
    chunk_codes *each = decoder->of_uniform;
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

static void join_rows(struct decoder *decoder, enum field field, uint64_t *out) {
    const struct parting *parting = &decoder->parting;
    const uint64_t *each = decoder->of_uniform[total_of(field)], *counts = decoder->of_uniform[FIELD_ALLOC_OBJECTS];
    scatter(decoder->of_mixed[field], parting->mixed, parting->mixed_count, out);
    if (field == FIELD_ALLOC_OBJECTS || field >= FIELD_MIN_ACCESSES)
        return scatter(each, parting->uniform, parting->uniform_count, out);
    for (size_t i = 0, rows = parting->uniform_count; i < rows; i++)
        out[parting->uniform[i]] = each[i] * counts[i];
}

static bool decode_stacks(struct block *block, struct decoder *decoder, size_t first) {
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

static bool decode_chunk(struct block *block, struct decoder *decoder, size_t first) {
    decoder->all.rows = MIN(block->rows - first, CHUNK_ROWS);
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
            (column < SUMMED_FIELD_COUNT && !decode_uniform(decoder, column, block->cursors)))
            return false;
        if (block->columns & FIELD_BIT(column))
            join_rows(decoder, column, block->values[column].at + first);
    }
    return true;
}

bool block_read(struct block *block, size_t most, struct err *err) {
    struct decoder decoder;
    decoder.mixed.stored = memprof_columns(block->stored);
    decoder.all.stored = block->stored & ~decoder.mixed.stored;
    block->rows = MIN(block->rows_left, most);
    block->rows_left -= block->rows;
    if (!vec_reserve(&block->stacks, block->rows))
        return err_nomem(err);
    FOR_EACH_COLUMN (column, block->needed)
        if (!vec_reserve(&block->values[column], block->rows))
            return err_nomem(err);
    for (size_t first = 0; first < block->rows; first += CHUNK_ROWS)
        if (!decode_chunk(block, &decoder, first))
            return unreadable(err);
    return true;
}

bool block_decode(struct block *block, struct bytes data, field_set wanted, struct err *err) {
    return block_open(block, data, wanted, err) && block_read(block, SIZE_MAX, err);
}

/* The first row whose stack is not below that one. */
static size_t find_row(const struct block *block, uint32_t stack) {
    size_t low = 0;
    for (size_t high = block->rows; low < high;) {
        size_t middle = low + ((high - low) / 2);
        if (block->stacks.at[middle] < stack)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void block_subtract(struct block *block, const struct block *base) {
    size_t start = block->rows ? find_row(base, block->stacks.at[0]) : 0;
    FOR_EACH_FIELD (field, block->columns & base->columns & FIELDS_TOTALED & ~FIELDS_INUSE) {
        uint64_t *values = block->values[field].at;
        const uint64_t *before = base->values[field].at;
        size_t at = start;
        for (size_t row = 0; row < block->rows; row++) {
            while (at < base->rows && base->stacks.at[at] < block->stacks.at[row])
                at++;
            if (at < base->rows && base->stacks.at[at] == block->stacks.at[row])
                values[row] = values[row] > before[at] ? values[row] - before[at] : 0;
        }
    }
}
