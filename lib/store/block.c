#include "lib/store/block.h"

#include "lib/store/db.h"

enum {
    CHUNK_ROWS = 256, /* so that all columns of a chunk stay in the processor's cache */
    STREAM_COUNT = 1 + (2 * COLUMN_COUNT),
    CHECKSUM_BYTES = 8,
    ZSTD_LEVEL = 1,
    DENSITY_SCALE = 100, /* the runtime's units */
    MS_PER_SECOND = 1000,
};

#define FOR_EACH_COLUMN(column, set)                                                                                   \
    for (unsigned column = 0; column < COLUMN_COUNT; column++)                                                         \
        if ((set) & FIELD_BIT(column))

/* Some rows of a block, as far as they are known. */
struct chunk {
    size_t rows;
    column_set stored;
    uint64_t *values[COLUMN_COUNT];
    uint64_t means[SUMMED_FIELD_COUNT][CHUNK_ROWS];
    uint64_t guess[CHUNK_ROWS], codes[CHUNK_ROWS], remainders[CHUNK_ROWS];
};

static unsigned stream_of(unsigned column) {
    return 1 + (2 * column);
}

/* The count that goes with a total, or COLUMN_COUNT. */
static unsigned count_of(unsigned column, column_set stored) {
    if (column >= SUMMED_FIELD_COUNT || column == FIELD_ALLOC_OBJECTS || column == FIELD_INUSE_OBJECTS)
        return COLUMN_COUNT;
    unsigned count = column == FIELD_INUSE_BYTES ? FIELD_INUSE_OBJECTS : FIELD_ALLOC_OBJECTS;
    return stored & FIELD_BIT(count) ? count : COLUMN_COUNT;
}

static bool is_predicted(unsigned column, column_set stored) {
    return column >= FIELD_DENSITY && column < FIELD_COUNT && (stored & FIELDS_MEMPROF) == FIELDS_MEMPROF;
}

/* The columns that must be decoded to get those that are wanted. */
static column_set with_sources(column_set wanted, column_set stored) {
    column_set needed = wanted;
    FOR_EACH_COLUMN(column, wanted) {
        if (count_of(column, stored) != COLUMN_COUNT)
            needed |= FIELD_BIT(count_of(column, stored));
        if (is_predicted(column, stored))
            needed |= FIELDS_MEMPROF & (FIELD_BIT(column) - 1);
    }
    return needed;
}

static inline uint64_t divide(uint64_t a, uint64_t b) {
    if (b <= 1)
        return a;
    return (a | b) >> 32 ? a / b : (uint32_t)a / (uint32_t)b;
}

static void guess_ratio(struct chunk *chunk, const uint64_t *above, uint64_t scale, const uint64_t *below) {
    for (size_t i = 0; i < chunk->rows; i++)
        chunk->guess[i] = divide(above[i] * scale, below[i]);
}

/* Of two objects, the larger is what the smaller leaves of the total. */
static void guess_maximum(struct chunk *chunk, enum field total, enum field minimum) {
    const uint64_t *counts = chunk->values[FIELD_ALLOC_OBJECTS];
    for (size_t i = 0; i < chunk->rows; i++)
        chunk->guess[i] = counts[i] == 2 ? chunk->values[total][i] - chunk->values[minimum][i] : chunk->means[total][i];
}

/* Most MemProf contexts have objects that are all alike, and then every guess here is exact. */
static void guess(struct chunk *chunk, unsigned column) {
    static const enum field totals[] = {FIELD_ACCESSES, FIELD_ALLOC_BYTES, FIELD_LIFETIME_MS};
    uint64_t *const *values = chunk->values;
    switch (is_predicted(column, chunk->stored) ? column : COLUMN_COUNT) {
    case FIELD_DENSITY:
        return guess_ratio(chunk, chunk->means[FIELD_ACCESSES], DENSITY_SCALE, chunk->means[FIELD_ALLOC_BYTES]);
    case FIELD_LIFETIME_DENSITY:
        return guess_ratio(chunk, chunk->means[FIELD_DENSITY], MS_PER_SECOND, chunk->means[FIELD_LIFETIME_MS]);
    case FIELD_MIN_ACCESSES:
    case FIELD_MIN_SIZE:
    case FIELD_MIN_LIFETIME_MS:
        memcpy(chunk->guess, chunk->means[totals[column - FIELD_MIN_ACCESSES]], chunk->rows * sizeof *chunk->guess);
        return;
    case FIELD_MIN_DENSITY:
        return guess_ratio(chunk, values[FIELD_MIN_ACCESSES], DENSITY_SCALE, values[FIELD_MIN_SIZE]);
    case FIELD_MIN_LIFETIME_DENSITY:
        return guess_ratio(chunk, values[FIELD_MIN_DENSITY], MS_PER_SECOND, values[FIELD_MIN_LIFETIME_MS]);
    case FIELD_MAX_ACCESSES:
    case FIELD_MAX_SIZE:
    case FIELD_MAX_LIFETIME_MS:
        return guess_maximum(chunk, totals[column - FIELD_MAX_ACCESSES],
                             column - FIELD_MAX_ACCESSES + FIELD_MIN_ACCESSES);
    case FIELD_MAX_DENSITY:
        return guess_ratio(chunk, values[FIELD_MAX_ACCESSES], DENSITY_SCALE, values[FIELD_MAX_SIZE]);
    case FIELD_MAX_LIFETIME_DENSITY:
        return guess_ratio(chunk, values[FIELD_MAX_DENSITY], MS_PER_SECOND, values[FIELD_MIN_LIFETIME_MS]);
    default:
        memset(chunk->guess, 0, chunk->rows * sizeof *chunk->guess);
    }
}

static inline uint64_t zigzag(uint64_t difference) {
    return (difference << 1) ^ -(difference >> 63);
}

static inline uint64_t unzigzag(uint64_t code) {
    return (code >> 1) ^ -(code & 1);
}

struct encoder {
    struct chunk chunk;
    uint64_t gathered[COLUMN_COUNT][CHUNK_ROWS];
    struct buf streams[STREAM_COUNT];
};

static void put_codes(struct buf *stream, const uint64_t *codes, size_t count) {
    uint8_t *at = buf_room(stream, count * VARINT_MAX_BYTES);
    if (!at)
        return;
    for (size_t i = 0; i < count; i++)
        at = varint_put(at, codes[i]);
    stream->len = (size_t)(at - stream->data);
}

static void encode_column(struct chunk *chunk, unsigned column, struct buf *streams) {
    const uint64_t *values = chunk->values[column];
    unsigned count = count_of(column, chunk->stored);
    if (count != COLUMN_COUNT) {
        const uint64_t *counts = chunk->values[count];
        for (size_t i = 0; i < chunk->rows; i++) {
            chunk->means[column][i] = divide(values[i], counts[i]);
            chunk->remainders[i] = counts[i] ? values[i] - (chunk->means[column][i] * counts[i]) : 0;
        }
        put_codes(&streams[stream_of(column) + 1], chunk->remainders, chunk->rows);
        values = chunk->means[column];
    }
    guess(chunk, column);
    for (size_t i = 0; i < chunk->rows; i++)
        chunk->codes[i] = zigzag(values[i] - chunk->guess[i]);
    put_codes(&streams[stream_of(column)], chunk->codes, chunk->rows);
}

static void encode_chunk(struct encoder *encoder, const struct block_source *source, size_t first) {
    struct chunk *chunk = &encoder->chunk;
    chunk->rows = source->rows - first < CHUNK_ROWS ? source->rows - first : CHUNK_ROWS;
    for (size_t i = 0, row = first; i < chunk->rows; i++, row++)
        chunk->codes[i] = row ? source->stacks[row] - source->stacks[row - 1] - 1 : source->stacks[0];
    put_codes(&encoder->streams[0], chunk->codes, chunk->rows);
    FOR_EACH_COLUMN(column, source->columns) {
        chunk->values[column] = encoder->gathered[column];
        for (size_t i = 0; i < chunk->rows; i++)
            encoder->gathered[column][i] = source->values[column][source->order[first + i]];
        encode_column(chunk, column, encoder->streams);
    }
}

static bool has_stream(unsigned stream, column_set columns, column_set stored) {
    if (stream == 0)
        return true;
    unsigned column = (stream - 1) / 2;
    return (columns & FIELD_BIT(column)) && (stream == stream_of(column) || count_of(column, stored) != COLUMN_COUNT);
}

static void put_stream(ZSTD_CCtx *zstd, const struct buf *stream, struct buf *out) {
    size_t bound = ZSTD_compressBound(stream->len);
    uint8_t *room = buf_room(out, VARINT_MAX_BYTES + bound);
    size_t len =
        room ? ZSTD_compressCCtx(zstd, room + VARINT_MAX_BYTES, bound, stream->data, stream->len, ZSTD_LEVEL) : 0;
    if (!room || stream->failed || ZSTD_isError(len)) {
        out->failed = true;
        return;
    }
    uint8_t *frame = varint_put(room, len);
    memmove(frame, room + VARINT_MAX_BYTES, len);
    out->len = (size_t)(frame + len - out->data);
}

bool block_encode(const struct block_source *source, struct buf *out, struct err *err) {
    SCOPED(free_scoped) struct encoder *encoder = calloc(1, sizeof *encoder);
    ZSTD_CCtx *zstd = encoder ? ZSTD_createCCtx() : NULL;
    if (!zstd)
        return err_nomem(err);
    encoder->chunk.stored = source->columns;
    for (size_t first = 0; first < source->rows; first += CHUNK_ROWS)
        encode_chunk(encoder, source, first);
    size_t start = out->len;
    buf_varint(out, source->rows);
    buf_varint(out, source->columns);
    for (unsigned stream = 0; stream < STREAM_COUNT; stream++) {
        if (has_stream(stream, source->columns, source->columns))
            put_stream(zstd, &encoder->streams[stream], out);
        buf_deinit(&encoder->streams[stream]);
    }
    ZSTD_freeCCtx(zstd);
    if (!out->failed)
        buf_u64le(out, hash64(out->data + start, out->len - start, 0));
    return buf_ok(out, err);
}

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

static bool inflate_stream(struct block *block, struct bytes frame, struct buf *stream, struct err *err) {
    unsigned long long len = ZSTD_getFrameContentSize(frame.data, frame.len);
    if (len < block->rows || len > block->rows * VARINT_MAX_BYTES)
        return unreadable(err);
    stream->len = 0;
    if (!buf_room(stream, len + 1))
        return err_nomem(err);
    stream->len = len;
    return ZSTD_decompressDCtx(block->zstd, stream->data, len, frame.data, frame.len) == len || unreadable(err);
}

/* Inflates the streams of the columns that block->columns need, and says which columns there are and which those. */
static bool open_block(struct block *block, struct bytes data, column_set wanted, column_set *stored,
                       column_set *needed, struct err *err) {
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
    *stored = (column_set)columns;
    block->rows = rows;
    block->columns = wanted & *stored;
    *needed = with_sources(block->columns, *stored);
    for (unsigned stream = 0; stream < STREAM_COUNT; stream++) {
        struct bytes frame;
        uint64_t frame_len;
        if (!has_stream(stream, *stored, *stored))
            continue;
        if (!cursor_varint(&c, "length", &frame_len, err) || !cursor_take(&c, "frame", frame_len, &frame.data, err))
            return unreadable(err);
        frame.len = frame_len;
        if (has_stream(stream, *needed, *stored) && !inflate_stream(block, frame, &block->streams[stream], err))
            return false;
    }
    return true;
}

static bool take_codes(struct cursor *stream, uint64_t *codes, size_t count) {
    enum { WORD = sizeof(uint64_t), MORE = 0x80, BITS = 7 };
    const uint8_t *at = stream->base + stream->pos;
    const uint8_t *end = stream->base + stream->len;
    for (size_t i = 0; i < count;) {
        if (count - i >= WORD && end - at >= WORD && !(load_u64le(at) & UINT64_C(0x8080808080808080))) {
            for (size_t k = 0; k < WORD; k++)
                codes[i + k] = at[k];
            i += WORD;
            at += WORD;
            continue;
        }
        uint64_t code = 0;
        for (unsigned shift = 0;; shift += BITS) {
            if (at == end || shift >= 64)
                return false;
            code |= (uint64_t)(*at & ~MORE) << shift;
            if (!(*at++ & MORE))
                break;
        }
        codes[i++] = code;
    }
    stream->pos = (size_t)(at - stream->base);
    return true;
}

static bool decode_column(struct chunk *chunk, unsigned column, struct cursor *streams) {
    unsigned count = count_of(column, chunk->stored);
    uint64_t *values = count == COLUMN_COUNT ? chunk->values[column] : chunk->means[column];
    if (!take_codes(&streams[stream_of(column)], chunk->codes, chunk->rows))
        return false;
    guess(chunk, column);
    for (size_t i = 0; i < chunk->rows; i++)
        values[i] = chunk->guess[i] + unzigzag(chunk->codes[i]);
    if (count == COLUMN_COUNT)
        return true;
    if (!take_codes(&streams[stream_of(column) + 1], chunk->remainders, chunk->rows))
        return false;
    const uint64_t *counts = chunk->values[count];
    for (size_t i = 0; i < chunk->rows; i++)
        chunk->values[column][i] = (values[i] * (counts[i] ? counts[i] : 1)) + chunk->remainders[i];
    return true;
}

static bool decode_chunk(struct block *block, struct chunk *chunk, column_set needed, struct cursor *streams,
                         size_t first) {
    chunk->rows = block->rows - first < CHUNK_ROWS ? block->rows - first : CHUNK_ROWS;
    if (!take_codes(&streams[0], chunk->codes, chunk->rows))
        return false;
    uint64_t next = first ? (uint64_t)block->stacks.at[first - 1] + 1 : 0;
    uint64_t bits = 0;
    for (size_t i = 0; i < chunk->rows; i++) {
        next += chunk->codes[i];
        bits |= next | chunk->codes[i];
        block->stacks.at[first + i] = (uint32_t)next++;
    }
    FOR_EACH_COLUMN(column, needed) {
        chunk->values[column] = block->values[column].at + first;
        if (!decode_column(chunk, column, streams))
            return false;
    }
    return bits <= UINT32_MAX;
}

bool block_decode(struct block *block, struct bytes data, field_set wanted, struct err *err) {
    struct chunk chunk;
    column_set needed;
    FOR_EACH_FIELD (field, wanted & FIELDS_INUSE)
        wanted |= FIELD_BIT(column_high(field));
    if (!open_block(block, data, wanted, &chunk.stored, &needed, err))
        return false;
    if (!vec_reserve(&block->stacks, block->rows))
        return err_nomem(err);
    FOR_EACH_COLUMN(column, needed)
    if (!vec_reserve(&block->values[column], block->rows))
        return err_nomem(err);
    struct cursor streams[STREAM_COUNT];
    for (unsigned stream = 0; stream < STREAM_COUNT; stream++)
        streams[stream] = cursor_over(buf_bytes(&block->streams[stream]));
    for (size_t first = 0; first < block->rows; first += CHUNK_ROWS)
        if (!decode_chunk(block, &chunk, needed, streams, first))
            return unreadable(err);
    return true;
}

void block_subtract(struct block *block, const struct block *base) {
    FOR_EACH_FIELD (field, block->columns & base->columns & FIELDS_SUMMED & ~FIELDS_INUSE) {
        uint64_t *values = block->values[field].at;
        const uint64_t *before = base->values[field].at;
        size_t at = 0;
        for (size_t row = 0; row < block->rows; row++) {
            while (at < base->rows && base->stacks.at[at] < block->stacks.at[row])
                at++;
            if (at < base->rows && base->stacks.at[at] == block->stacks.at[row])
                values[row] = values[row] > before[at] ? values[row] - before[at] : 0;
        }
    }
}
