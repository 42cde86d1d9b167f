#include "lib/decode/decode.h"

#include "lib/decode/decompress.h"
#include "lib/decode/inherited.h"
#include "lib/decode/pprof_file.h"
#include "lib/decode/raw_memprof.h"

#define ROW(name) extern const struct decoder decoder_##name;
#include "decoders.inc"
#undef ROW

static const struct decoder *const decoders[] = {
#define ROW(name) &decoder_##name,
#include "decoders.inc"
#undef ROW
};

void decoded_deinit(struct decoded *decoded) {
    profile_deinit(&decoded->profile);
}

bool decode_is_raw_memprof(struct bytes head) {
    return head.len >= sizeof(uint64_t) && load_u64le(head.data) == RAW_MAGIC;
}

bool decode_measure(struct bytes head, bool follows, uint64_t max_bytes, uint64_t *dump_bytes, struct err *err) {
    struct cursor input = cursor_over(head);
    struct raw_head raw;
    if (!follows && !raw_may_start(head)) {
        static const uint8_t zeros[DECODE_HEAD_BYTES];
        if (head.len >= sizeof zeros && memcmp(head.data, zeros, sizeof zeros) == 0)
            return err_at(err, ERR_UNSUPPORTED, 0, "not a heap profile in a known format: it starts with zeros");
        *dump_bytes = DECODE_TO_THE_END;
        return true;
    }
    if (!raw_read_head(&input, max_bytes, &raw, err))
        return false;
    *dump_bytes = raw.size;
    return true;
}

/* Without a byte-order mark, it shows in the NUL beside each of the first letters. */
static bool is_utf16(struct bytes bytes) {
    enum { TELLING_BYTES = 16 };
    if (bytes.len >= 2 && (memcmp(bytes.data, "\xff\xfe", 2) == 0 || memcmp(bytes.data, "\xfe\xff", 2) == 0))
        return true;
    if (bytes.len < TELLING_BYTES)
        return false;
    for (size_t at = 1; at < TELLING_BYTES; at++)
        if (!bytes.data[at] == !bytes.data[at - 1])
            return false;
    return true;
}

/* Says what an input that no decoder takes is likely to be. */
static bool refuse_unknown(struct bytes bytes, struct err *err) {
    static const struct {
        const char *magic, *advice;
        size_t at;
    } others[] = {
        {"\177ELF", "this is a program, not a profile; give it with --binary or `symbols add`", 0},
        {"\x1f\x8b", "this file was compressed twice", 0},
        {"\x28\xb5\x2f\xfd", "this file was compressed twice", 0},
        {"\xfd\x37zXZ", "this is an xz file; only gzip and zstd are read", 0},
        {"BZh", "this is a bzip2 file; only gzip and zstd are read", 0},
        {"--- symbol", "no heap dump follows these names; `jeprof --raw` writes one only when it is given a URL", 0},
        {"ustar", "this is a tar file; unpack it first", 257},
        {"Recorded MIBs", "this is MemProf's report for people; run again without print_text in MEMPROF_OPTIONS", 0},
    };
    enum { SEARCHED_BYTES = 1 << 20 };
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (bytes.len >= others[i].at + strlen(others[i].magic) &&
            memcmp(bytes.data + others[i].at, others[i].magic, strlen(others[i].magic)) == 0)
            return err_at(err, ERR_UNSUPPORTED, 0, "%s", others[i].advice);
    if (is_utf16(bytes))
        return err_at(err, ERR_UNSUPPORTED, 0, "this is UTF-16 text; save it as UTF-8");
    uint64_t magic = htole64(RAW_MAGIC);
    const uint8_t *dump =
        memmem(bytes.data, bytes.len < SEARCHED_BYTES ? bytes.len : SEARCHED_BYTES, &magic, sizeof magic);
    if (dump)
        return err_at(err, ERR_MALFORMED, 0, "%td bytes of something else come before the MemProf dump; %s",
                      dump - bytes.data, RAW_STRAY_TEXT_ADVICE);
    return err_at(err, ERR_UNSUPPORTED, 0,
                  "not a heap profile in a known format: the magic or first line is not that of MemProf (raw, "
                  "indexed, YAML or compact), jemalloc, gperftools, Go, pprof or heaptrack");
}

bool decode_too_large(uint64_t offset, uint64_t max_bytes, struct err *err) {
    return err_at(err, ERR_LIMIT, offset, "the dump is larger than max-dump-size, %s",
                  text_of_bytes((double)max_bytes).s);
}

static const struct decoder *find_decoder(struct bytes bytes) {
    for (size_t i = 0; i < COUNT_OF(decoders); i++)
        if (decoders[i]->recognizes(bytes))
            return decoders[i];
    return NULL;
}

static bool decode_plain(const struct decode_input *input, struct decoded *out, struct err *err) {
    out->time_ms = TIME_NONE;
    if (input->bytes.len == 0)
        return err_at(err, ERR_TRUNCATED, 0, "the file is empty");
    if (raw_may_start(input->bytes))
        return decoder_memprof_raw.decode(input, out, err);
    if (input->envelope && input->envelope->paired)
        return err_at(err, ERR_MALFORMED, 0, "only raw MemProf dumps can be sent as a pair");
    if (input->bytes.len > input->max_bytes)
        return decode_too_large(0, input->max_bytes, err);
    const struct decoder *decoder = find_decoder(input->bytes);
    return decoder ? decoder->decode(input, out, err) : refuse_unknown(input->bytes, err);
}

/* Decompresses all of a known format, and of anything else only enough to refuse it. */
static bool decompress_known(struct bytes packed, uint64_t max_bytes, struct buf *out, struct err *err) {
    if (max_bytes > DECODE_FORMAT_BYTES) {
        if (decompress(packed, DECODE_FORMAT_BYTES, out, err))
            return true;
        if (err->cause != ERR_LIMIT)
            return false;
        if (!find_decoder(buf_bytes(out)))
            return true;
        out->len = 0;
    }
    return decompress(packed, max_bytes, out, err);
}

bool decode_unpack(struct bytes file, uint64_t max_bytes, struct buf *out) {
    enum { FIELDS_BYTES = 256 };
    struct err ignored;
    if (!decompress_recognizes(file))
        return false;
    (void)decompress(file, FIELDS_BYTES, out, &ignored);
    bool is_pprof = pprof_file_recognizes(buf_bytes(out));
    out->len = 0;
    return !is_pprof && decompress_known(file, max_bytes, out, &ignored) && find_decoder(buf_bytes(out));
}

static bool decode_own(const struct decode_input *input, struct decoded *out, struct err *err) {
    SCOPED(buf_deinit) struct buf plain = {0};
    if (!decompress_recognizes(input->bytes))
        return decode_plain(input, out, err);
    if (!decompress_known(input->bytes, input->max_bytes, &plain, err))
        return false;
    if (decode_plain(&(struct decode_input){buf_bytes(&plain), input->envelope, .max_bytes = input->max_bytes}, out,
                     err))
        return true;
    if (err->offset == ERR_NO_OFFSET)
        return false;
    err_spell_offset(err);
    return err_prefix(err, "once decompressed");
}

static bool decode_forked(const struct decode_input *input, struct decoded *out, struct err *err) {
    uint64_t inherited_bytes = input->envelope->inherited_bytes;
    if (inherited_bytes >= input->bytes.len)
        return err_at(err, ERR_TRUNCATED, input->bytes.len, "the upload is no longer than its inherited dump");
    size_t split = input->bytes.len - inherited_bytes;
    struct decode_input own = {{input->bytes.data, split}, input->envelope, .max_bytes = input->max_bytes};
    struct decode_input at_fork = {
        {input->bytes.data + split, inherited_bytes}, input->envelope, .max_bytes = input->max_bytes};
    SCOPED(decoded_deinit) struct decoded inherited = {0};
    if (!decode_own(&own, out, err))
        return false;
    if (!decode_own(&at_fork, &inherited, err)) {
        err->offset += err->offset == ERR_NO_OFFSET ? 0 : split;
        return err_prefix(err, "in the inherited dump");
    }
    return inherited_subtract(&out->profile, &inherited.profile, err);
}

bool decode(const struct decode_input *input, struct decoded *out, struct err *err) {
    return input->envelope && input->envelope->inherited_bytes ? decode_forked(input, out, err)
                                                               : decode_own(input, out, err);
}

bool decode_is_other_kind(const struct decode_input *input) {
    SCOPED(decoded_deinit) struct decoded decoded = {0};
    struct err refusal;
    return !decode(input, &decoded, &refusal) && decoded.is_other_kind;
}
