/* A dump packed for travel: one zstd frame that holds the socket protocol's Upload message after its length, and then
 * the dump. That is also a request body of HTTP_UPLOAD_TYPE. Thread: any. */
#pragma once

#include "lib/base/buf.h"
#include "lib/profile/envelope.h"

/* Appends it to *out. */
bool packed_dump_write(const struct envelope *envelope, struct bytes dump, struct buf *out, struct err *err);

/* Start from PACKED_DUMP_INIT. */
struct packed_dump {
    struct envelope envelope;
    struct bytes dump; /* within `memory` */
    void *memory;
};

#define PACKED_DUMP_INIT {.envelope = ENVELOPE_INIT}

/* The size that the frame which starts with these bytes declares, or 0 if it declares none. */
uint64_t packed_dump_content_bytes(struct bytes packed);
/* The caller ends *out even after a failure. */
bool packed_dump_read(struct bytes packed, uint64_t max_dump_bytes, struct packed_dump *out, struct err *err);
void packed_dump_deinit(struct packed_dump *unpacked);
