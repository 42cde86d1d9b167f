#define ZSTD_STATIC_LINKING_ONLY /* for the name of one parameter */

#include "lib/store/db/block_model.h"

#include <sys/param.h>

struct encoder {
    strip_column gathered[COLUMN_COUNT], picked[FIELD_COUNT];
    struct parting parting;
    struct strip all, mixed; /* the latter has MemProf's columns, for the rows that are not uniform */
    struct buf streams[STREAM_COUNT];
};

static inline uint64_t zigzag(uint64_t difference) {
    return (difference << 1) ^ -(difference >> 63);
}

static void put_codes(struct buf *stream, const uint64_t *codes, size_t count) {
    enum { SECOND_BYTE = (VARINT_MORE - 1) << VARINT_BITS }; /* the bits of a code that go there */
    uint8_t *at = buf_room(stream, count * VARINT_MAX_BYTES);
    if (!at)
        return;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        uint64_t code = codes[i];
        if (__builtin_expect(code > (SECOND_BYTE | (VARINT_MORE - 1)), false)) {
            at = varint_put(at, code);
            continue;
        }
        /* One byte or two, in no pattern that a branch could learn. */
        uint64_t two = (code + SECOND_BYTE) >> (2 * VARINT_BITS);
        uint16_t bytes = htole16((uint16_t)(code + (code & SECOND_BYTE) + (two << VARINT_BITS)));
        memcpy(at, &bytes, sizeof bytes);
        at += 1 + two;
    }
    stream->len = (size_t)(at - stream->data);
}

static void encode_column(struct strip *strip, unsigned column, struct buf *streams) {
    const uint64_t *values = strip->values[column];
    size_t rows = strip->rows;
    unsigned count = column_count_of(column, strip->stored);
    if (count != COLUMN_COUNT) {
        const uint64_t *counts = strip->values[count];
        for (size_t i = 0; i < rows; i++) {
            uint64_t mean = strip->means[column][i] = divide(values[i], counts[i]);
            strip->remainders[i] = values[i] - (mean * (counts[i] + !counts[i]));
        }
        put_codes(&streams[stream_of(column, STREAM_REMAINDERS)], strip->remainders, rows);
        values = strip->means[column];
    }
    strip_guess(strip, column);
    for (size_t i = 0; i < rows; i++)
        strip->codes[i] = zigzag(values[i] - strip->guess[i]);
    put_codes(&streams[stream_of(column, STREAM_DIFFERENCES)], strip->codes, rows);
}

/* Without branches, since uniform rows come in no pattern. */
static inline bool is_uniform(strip_column *values, size_t row) {
    uint64_t count = values[FIELD_ALLOC_OBJECTS][row], density = values[FIELD_MIN_DENSITY][row];
    uint64_t wrong = density ^ divide(values[FIELD_MIN_ACCESSES][row] * DENSITY_SCALE, values[FIELD_MIN_SIZE][row]);
    wrong |=
        values[FIELD_MIN_LIFETIME_DENSITY][row] ^ divide(density * MS_PER_SECOND, values[FIELD_MIN_LIFETIME_MS][row]);
#pragma GCC unroll 8
    for (enum field least = FIELD_MIN_ACCESSES; least < FIELD_MAX_ACCESSES; least++) {
        uint64_t each = values[least][row];
        wrong |= values[least + (FIELD_MAX_ACCESSES - FIELD_MIN_ACCESSES)][row] ^ each;
        wrong |= values[total_of(least)][row] ^ (each * count);
    }
    return !wrong;
}

static void pick(const uint64_t *values, const uint8_t *rows, size_t count, uint64_t *out) {
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        out[i] = values[rows[i]];
}

static void encode_memprof(struct encoder *encoder) {
    static const enum field of_uniform[] = {FIELD_ALLOC_OBJECTS, FIELD_MIN_ACCESSES, FIELD_MIN_SIZE,
                                            FIELD_MIN_LIFETIME_MS};
    const struct parting *parting = &encoder->parting;
    struct strip *mixed = &encoder->mixed;
    for (size_t i = 0; i < COUNT_OF(of_uniform); i++) {
        pick(encoder->gathered[of_uniform[i]], parting->uniform, parting->uniform_count, mixed->codes);
        put_codes(&encoder->streams[stream_of(total_of(of_uniform[i]), STREAM_UNIFORM)], mixed->codes,
                  parting->uniform_count);
    }
    mixed->rows = parting->mixed_count;
    FOR_EACH_COLUMN (column, mixed->stored) {
        mixed->values[column] = encoder->picked[column];
        pick(encoder->gathered[column], parting->mixed, mixed->rows, mixed->values[column]);
        encode_column(mixed, column, encoder->streams);
    }
}

static void encode_strip(struct encoder *encoder, const struct block_source *source, size_t first) {
    struct strip *all = &encoder->all;
    size_t rows = all->rows = MIN(source->rows - first, STRIP_ROWS);
    bool has_memprof = encoder->mixed.stored;
    source->gather(source->context, first, rows, encoder->gathered);
    uint64_t next = first ? (uint64_t)source->stacks[first - 1] + 1 : 0;
    for (size_t i = 0; i < rows; i++) {
        bool uniform = has_memprof && is_uniform(encoder->gathered, i);
        uint64_t stack = source->stacks[first + i];
        all->codes[i] = ((stack - next) << 1) | uniform;
        next = stack + 1;
    }
    parting_init(&encoder->parting, all->codes, rows);
    put_codes(&encoder->streams[0], all->codes, rows);
    FOR_EACH_COLUMN (column, all->stored) {
        all->values[column] = encoder->gathered[column];
        encode_column(all, column, encoder->streams);
    }
    if (has_memprof)
        encode_memprof(encoder);
}

static void put_stream(ZSTD_CCtx *zstd, const struct buf *stream, struct buf *out) {
    if (!zstd) {
        buf_varint(out, stream->len);
        buf_append(out, stream->data, stream->len);
        out->failed |= stream->failed;
        return;
    }
    size_t bound = ZSTD_compressBound(stream->len), len = 0;
    uint8_t *room = buf_room(out, VARINT_MAX_BYTES + bound);
    if (room && stream->len)
        len = ZSTD_compress2(zstd, room + VARINT_MAX_BYTES, bound, stream->data, stream->len);
    if (!room || stream->failed || ZSTD_isError(len)) {
        out->failed = true;
        return;
    }
    uint8_t *frame = varint_put(room, len);
    memmove(frame, room + VARINT_MAX_BYTES, len);
    out->len = (size_t)(frame + len - out->data);
}

/* Little but Huffman coding. Short matches save under a tenth, and finding them takes three times as long. */
static void tune(ZSTD_CCtx *zstd) {
    enum { LEVEL = 1, MATCH_BYTES = 7, HASH_BITS = 10, STEP_BYTES = 256 };
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_minMatch, MATCH_BYTES);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_hashLog, HASH_BITS);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_targetLength, STEP_BYTES);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
}

bool block_encode(const struct block_source *source, struct buf *out, struct err *err) {
    bool plain = source->rows <= STRIP_ROWS; /* zstd would save little, and take most of the time */
    SCOPED(free_scoped) struct encoder *encoder = malloc(sizeof *encoder);
    ZSTD_CCtx *zstd = encoder && !plain ? ZSTD_createCCtx() : NULL;
    if (!encoder || (!plain && !zstd))
        return err_nomem(err);
    if (zstd)
        tune(zstd);
    memset(encoder->streams, 0, sizeof encoder->streams);
    encoder->mixed.stored = memprof_columns(source->columns);
    encoder->all.stored = source->columns & ~encoder->mixed.stored;
    for (size_t first = 0; first < source->rows; first += STRIP_ROWS)
        encode_strip(encoder, source, first);
    size_t start = out->len;
    buf_varint(out, source->rows);
    buf_varint(out, COLUMNS_TO_STORED(source->columns) | (plain ? STORED_PLAIN : 0));
    uint8_t streams[STREAM_COUNT];
    for (size_t i = 0, count = streams_list(source->columns, streams); i < count; i++) {
        put_stream(zstd, &encoder->streams[streams[i]], out);
        buf_deinit(&encoder->streams[streams[i]]);
    }
    ZSTD_freeCCtx(zstd);
    if (!out->failed)
        buf_u64le(out, hash64(out->data + start, out->len - start, 0));
    return buf_ok(out, err);
}
