/* The frames of some addresses of one binary, as the symbolizer writes them and the cache keeps them.
 *
 *     u64 count of strings; for each: u64 GUID of it as a function's name, and the string with a NUL
 *     to the end, for each address: varints for the address, its enum frame_origin and its count of frames;
 *         for each frame, innermost first: varints for function, file and the file's MD5 (as string numbers), line,
 *         line offset and column
 */
#pragma once

#include "lib/base/buf.h"
#include "lib/profile/frames.h"

/* A zeroed one is empty and ready. */
struct batch_writer {
    VEC(struct string_entry) texts; /* borrowed, and distinct */
    struct id_index index;          /* of those */
    struct key_set pointers;        /* to the texts that were given: names are long, and come again and again */
    VEC(uint32_t) numbers;          /* by pointer */
    struct buf chains;
};

/* All frames of a chain have one origin. An address that nothing is known of has an empty chain. The frames'
 * texts must stay in place until the batch is written. */
bool batch_add(struct batch_writer *writer, uint64_t address, struct frame_chain chain, struct err *err);
bool batch_write(const struct batch_writer *writer, struct buf *out, struct err *err);
void batch_writer_deinit(struct batch_writer *writer);

struct batch_answer {
    bool known;
    uint32_t first, count; /* in answers.frames */
};

/* The addresses that are wanted, and what is known of them so far. A zeroed one is empty and ready. */
struct answers {
    struct key_set addresses;
    VEC(struct batch_answer) items; /* by address id */
    VEC(struct frame) frames;
};

void answers_deinit(struct answers *answers);
bool answers_want(struct answers *answers, uint64_t address, uint32_t *id, struct err *err);
/* Takes what a batch knows of the wanted addresses. The frames' strings are kept in `strings`. */
bool answers_read(struct answers *answers, struct bytes batch, struct string_set *strings, struct err *err);

/* The cache is a file of batches, each after its size and a checksum that starts from `stamp`. So a torn write, and
 * what was learned from other files than those now held, both end it. Calls for one path must take turns. */

/* Reads every good batch, and gives the offset at which they end. An absent file is an empty one. */
bool batch_cache_read(const char *path, uint64_t stamp, struct answers *answers, struct string_set *strings,
                      uint64_t *end, struct err *err);
/* Writes a batch at `end`. A failure, such as a full disk, costs only time later, and is ignored. */
void batch_cache_append(const char *path, uint64_t stamp, uint64_t end, struct bytes batch);
