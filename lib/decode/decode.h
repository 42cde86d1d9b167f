/* Turns a dump of any supported format into a profile. The format is found from the content. Thread: any. */
#pragma once

#include "lib/base/buf.h"
#include "lib/profile/envelope.h"
#include "lib/profile/profile.h"

#define DECODE_DEFAULT_MAX_BYTES (UINT64_C(1) << 30)

struct decode_input {
    struct bytes bytes;              /* one dump; or the two of a pair */
    const struct envelope *envelope; /* for `paired`, `differenced` and `mapped_files`; may be NULL */
    uint64_t max_bytes;              /* the most that it may be, also after decompression: max-dump-size */
    field_set unwanted;              /* a decoder may leave these out, if that saves it time */
};

/* A dump and what it says of itself. */
struct decoded {
    struct profile profile;
    enum source source;
    bool cumulative;       /* the summed fields, in-use apart, count from the start of the process */
    int64_t time_ms;       /* or TIME_NONE */
    struct build_id build; /* of the main program, if known */
    uint64_t layout;       /* see layout.h; 0 if the dump shows none */
    bool cut;              /* its profiler left stacks out, whose sum is the row `remainder` */
    uint32_t remainder;
    bool peak;           /* it says itself that it is the heap at its highest */
    bool is_other_kind;  /* after a failure: it is a sound pprof profile of something else than the heap */
    const char *dropped; /* a constant sentence on what the profile lacks, for whoever sent it, or NULL */
};

void decoded_deinit(struct decoded *decoded);
/* *out starts zeroed, and the caller ends it even after a failure. An error's offset counts from input->bytes. */
bool decode(const struct decode_input *input, struct decoded *out, struct err *err);

/* Whether decode() refuses it as a pprof profile of something else than the heap, such as a CPU profile. */
bool decode_is_other_kind(const struct decode_input *input);

/* So much of a file's start tells its format. */
enum { DECODE_FORMAT_BYTES = 1 << 16 };
/* decode() reads gzip and zstd itself. Whoever has a file decompresses it first with this, into the empty *out, so as
 * to see its mapped files and its several dumps, and so that it is a repeat of its plain form. False for a file that is
 * to be used as it is: one that is plain, is a pprof profile, or that decode() will refuse with the cause. */
bool decode_unpack(struct bytes file, uint64_t max_bytes, struct buf *out);

/* Fails with the ERR_LIMIT of a dump that is larger than `max_bytes`. */
bool decode_too_large(uint64_t offset, uint64_t max_bytes, struct err *err);

/* Raw MemProf files hold dumps back to back; every other format is one dump to the end of the file. */
enum { DECODE_HEAD_BYTES = 24 };
#define DECODE_TO_THE_END UINT64_MAX
/* Whether the first eight bytes are raw MemProf's magic. */
bool decode_is_raw_memprof(struct bytes head);
/* Gives the size of the dump that starts with `head`, which holds DECODE_HEAD_BYTES unless the file ends first, or
 * DECODE_TO_THE_END. Refuses an oversized or unreadable dump at once. `follows` says that a raw dump came before
 * it in the file, so that nothing else may stand here. */
bool decode_measure(struct bytes head, bool follows, uint64_t max_bytes, uint64_t *dump_bytes, struct err *err);

/* A format is the file formats/NAME.c, which defines `decoder_NAME`. No two may recognize the same input. */
struct decoder {
    const char *description;
    bool (*recognizes)(struct bytes bytes);
    /* Gets *out zeroed, with time_ms TIME_NONE. */
    bool (*decode)(const struct decode_input *input, struct decoded *out, struct err *err);
};
