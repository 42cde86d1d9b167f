#include "lib/decode/raw_memprof.h"

#include "lib/base/text.h"

#include <inttypes.h>

enum { OLDEST_VERSION = 3, NEWEST_VERSION = 5, VERSION_AT = 8, SIZE_AT = 16 };

bool raw_may_start(struct bytes bytes) {
    uint64_t magic = htole64(RAW_MAGIC);
    return bytes.len > 0 && memcmp(bytes.data, &magic, bytes.len < sizeof magic ? bytes.len : sizeof magic) == 0;
}

static bool check_version(uint64_t version, size_t offset, struct err *err) {
    if (version > 0 && version < OLDEST_VERSION)
        return err_at(err, ERR_UNSUPPORTED, offset,
                      "raw MemProf version %" PRIu64 " comes from clang 16 or older and has no build ids; "
                      "build the program with clang 17 or newer (19 and 22 are tested)",
                      version);
    if (version == 0 || version > NEWEST_VERSION)
        return err_at(err, ERR_UNSUPPORTED, offset,
                      "raw MemProf version %" PRIu64 " is unknown; versions %d to %d (clang 17 to 22) are read",
                      version, OLDEST_VERSION, NEWEST_VERSION);
    return true;
}

bool raw_read_head(struct cursor *input, uint64_t max_bytes, struct raw_head *out, struct err *err) {
    size_t start = input->pos;
    uint64_t magic;
    struct raw_head head;
    if (cursor_left(input) && !raw_may_start((struct bytes){input->base + start, cursor_left(input)}))
        return err_at(err, ERR_MALFORMED, start, "what follows the last dump lacks MemProf's magic; %s",
                      RAW_STRAY_TEXT_ADVICE);
    if (!cursor_u64le(input, "the dump is cut short: its magic", &magic, err) ||
        !cursor_u64le(input, "the dump is cut short: its version", &head.version, err) ||
        !check_version(head.version, start + VERSION_AT, err) ||
        !cursor_u64le(input, "the dump is cut short: its size", &head.size, err))
        return false;
    if (head.size < RAW_HEADER_BYTES || head.size % 8)
        return err_at(err, ERR_MALFORMED, start + SIZE_AT,
                      "the dump's size, %" PRIu64 ", is smaller than its header or no multiple of 8", head.size);
    if (head.size > max_bytes)
        return err_at(err, ERR_LIMIT, start + SIZE_AT, "a dump of %s is larger than max-dump-size, %s",
                      text_of_bytes((double)head.size).s, text_of_bytes((double)max_bytes).s);
    *out = head;
    return true;
}

bool raw_read_segment(struct cursor *input, struct raw_segment *out, struct err *err) {
    enum { END_AT = 8, BIAS_AT = 16, ID_LEN_AT = 24, ID_AT = 32 };
    size_t start = input->pos;
    const uint8_t *entry;
    if (!cursor_take(input, "a segment", RAW_SEGMENT_BYTES, &entry, err))
        return false;
    uint64_t id_len = load_u64le(entry + ID_LEN_AT);
    if (id_len > BUILD_ID_MAX_BYTES)
        return err_at(err, ERR_MALFORMED, start + ID_LEN_AT, "a build id of %" PRIu64 " bytes is longer than %d",
                      id_len, BUILD_ID_MAX_BYTES);
    if (load_u64le(entry + END_AT) < load_u64le(entry))
        return err_at(err, ERR_MALFORMED, start, "a segment ends before it starts");
    *out = (struct raw_segment){load_u64le(entry), load_u64le(entry + END_AT), load_u64le(entry + BIAS_AT),
                                build_id_of(entry + ID_AT, id_len)};
    return true;
}

bool raw_main_build(struct bytes dump, struct build_id *out) {
    struct cursor input = cursor_over(dump);
    struct raw_segment first;
    struct err ignored;
    uint64_t count;
    if (!raw_may_start(dump) || !cursor_seek(&input, "the segments", RAW_HEADER_BYTES, &ignored) ||
        !cursor_u64le(&input, "their count", &count, &ignored) || count == 0 ||
        !raw_read_segment(&input, &first, &ignored))
        return false;
    *out = first.build_id;
    return true;
}
