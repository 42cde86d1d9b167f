#include "lib/decode/identify.h"

#include "lib/base/buf.h"
#include "lib/decode/dump_name.h"

#include <inttypes.h>

/* A time that the dump states of itself is part of its content. */
static bool hash_dump(const struct envelope *envelope, const char *process, struct hash128 content, struct hash128 *out,
                      struct err *err) {
    SCOPED(buf_deinit) struct buf parts = {0};
    buf_append(&parts, envelope->service, strlen(envelope->service) + 1);
    buf_append(&parts, process, strlen(process) + 1);
    buf_u64le(&parts, content.low);
    buf_u64le(&parts, content.high);
    buf_u64le(&parts, envelope->position);
    buf_u64le(&parts, (uint64_t)envelope->time_ms);
    if (envelope->has_sequence)
        buf_u64le(&parts, envelope->sequence);
    if (envelope->peak)
        buf_u8(&parts, 1);
    if (!buf_ok(&parts, err))
        return false;
    *out = hash128(parts.data, parts.len);
    return true;
}

/* "STEM/LIFE", where LIFE tells the lives that have one stem apart. */
static bool name_life(struct envelope *envelope, const char *stem, uint64_t life, struct err *err) {
    enum {
        LIFE_DIGITS = 12,
        LIFE_SHIFT = 64 - (4 * LIFE_DIGITS),
        STEM_MAX_BYTES = PROCESS_MAX_BYTES - LIFE_DIGITS - 1
    };
    char name[PROCESS_MAX_BYTES + 1];
    size_t len = strlen(stem);
    if (len > STEM_MAX_BYTES) {
        life = hash64(stem, len, life);
        stem = envelope->sender;
    }
    snprintf(name, sizeof name, "%s%s%0*" PRIx64, stem, *stem ? "/" : "", LIFE_DIGITS, life >> LIFE_SHIFT);
    return envelope_set_process(envelope, name, err);
}

bool dump_identify(struct envelope *envelope, struct bytes content, struct decoded *decoded, struct dump_identity *out,
                   struct err *err) {
    struct hash128 hash = hash128(content.data, content.len);
    char own_name[(2 * sizeof hash) + 1];
    snprintf(own_name, sizeof own_name, "%016" PRIx64 "%016" PRIx64, hash.high, hash.low);
    const char *stem = envelope->process;
    *out = (struct dump_identity){0};
    if (!hash_dump(envelope, *stem ? stem : own_name, hash, &out->hash, err))
        return false;

    envelope->peak |= decoded->peak;
    struct dump_name name = dump_name_parse(envelope->file_name, decoded->source == SOURCE_MEMPROF_RAW);
    bool misread = name.source != SOURCE_COUNT && !dump_name_is_profilers(&name, decoded->source);
    if (misread && name.has_sequence && name.sequence == envelope->sequence) {
        envelope->has_sequence = false;
        envelope->sequence = 0;
    }
    /* A sender such as curl passes the name on without reading it. */
    bool is_profilers = name.source != SOURCE_COUNT && !misread;
    if (is_profilers && name.has_sequence && !envelope->has_sequence) {
        envelope->has_sequence = true;
        envelope->sequence = name.sequence;
    }
    if (*stem && !envelope->inferred)
        return true;
    if (misread)
        stem = "";
    else if (name.pid && envelope->inferred)
        envelope->facts.pid = name.pid;

    if (decoded->layout && is_profilers && !*stem)
        return name_life(envelope, envelope->sender, hash64(name.process.data, name.process.len, decoded->layout), err);
    if (decoded->layout)
        return name_life(envelope, *stem ? stem : envelope->sender, decoded->layout, err);
    if (*stem)
        return !envelope->folder || name_life(envelope, stem, envelope->folder, err);
    out->anonymous = true;
    bool is_whole_run = decoded->source == SOURCE_HEAPTRACK;
    if (!decoded->dropped && !is_whole_run && (decoded->cumulative || decoded->profile.fields & FIELDS_GAUGE))
        decoded->dropped = "nothing in it tells its process, so it counts as a process of its own; `push --process` "
                           "joins dumps that come from one";
    return envelope_set_process(envelope, own_name, err);
}
