#include "lib/decode/decode.h"

#include "lib/decode/inherited.h"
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
        *dump_bytes = DECODE_TO_THE_END;
        return true;
    }
    if (!raw_read_head(&input, max_bytes, &raw, err))
        return false;
    *dump_bytes = raw.size;
    return true;
}

/* Says what an input that no decoder takes is likely to be. */
static bool refuse_unknown(struct bytes bytes, struct err *err) {
    static const struct {
        const char *magic, *advice;
        size_t at;
    } others[] = {
        {"\177ELF", "this is a program, not a profile; give it with --binary or `symbols add`", 0},
        {"\x28\xb5\x2f\xfd", "this is a zstd file; decompress it first", 0},
        {"ustar", "this is a tar file; unpack it first", 257},
        {"Recorded MIBs", "this is MemProf's report for people; run again without print_text in MEMPROF_OPTIONS", 0},
        {"\xff\xfe", "this is UTF-16 text; save it as UTF-8", 0},
        {"\xfe\xff", "this is UTF-16 text; save it as UTF-8", 0},
    };
    enum { SEARCHED_BYTES = 1 << 20 };
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (bytes.len >= others[i].at + strlen(others[i].magic) &&
            memcmp(bytes.data + others[i].at, others[i].magic, strlen(others[i].magic)) == 0)
            return err_at(err, ERR_UNSUPPORTED, 0, "%s", others[i].advice);
    uint64_t magic = htole64(RAW_MAGIC);
    const uint8_t *dump =
        memmem(bytes.data, bytes.len < SEARCHED_BYTES ? bytes.len : SEARCHED_BYTES, &magic, sizeof magic);
    if (dump)
        return err_at(err, ERR_MALFORMED, 0, "%td bytes of something else come before the MemProf dump; %s",
                      dump - bytes.data, RAW_STRAY_TEXT_ADVICE);
    return err_at(err, ERR_UNSUPPORTED, 0,
                  "not a heap profile in a known format: the magic or first line is not that of MemProf (raw, "
                  "indexed, YAML or compact), jemalloc, gperftools, Go or pprof");
}

bool decode_too_large(uint64_t offset, uint64_t max_bytes, struct err *err) {
    return err_at(err, ERR_LIMIT, offset, "the dump is larger than max-dump-size, %s",
                  text_of_bytes((double)max_bytes).s);
}

bool decode(const struct decode_input *input, struct decoded *out, struct err *err) {
    out->time_ms = TIME_NONE;
    if (input->bytes.len == 0)
        return err_at(err, ERR_TRUNCATED, 0, "the file is empty");
    if (input->envelope && input->envelope->inherited_bytes)
        return inherited_decode(input, out, err);
    if (raw_may_start(input->bytes))
        return decoder_memprof_raw.decode(input, out, err);
    if (input->envelope && input->envelope->paired)
        return err_at(err, ERR_MALFORMED, 0, "only raw MemProf dumps can be sent as a pair");
    if (input->bytes.len > input->max_bytes)
        return decode_too_large(0, input->max_bytes, err);
    for (size_t i = 0; i < COUNT_OF(decoders); i++)
        if (decoders[i]->recognizes(input->bytes))
            return decoders[i]->decode(input, out, err);
    return refuse_unknown(input->bytes, err);
}
