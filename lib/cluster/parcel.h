/* A dump packed for travel: one zstd frame that holds the socket protocol's Upload message after its length, and then
 * the dump. That is also a request body of HTTP_UPLOAD_TYPE. Thread: any. */
#pragma once

#include "lib/base/buf.h"
#include "lib/profile/envelope.h"

/* Appends it to *out. */
bool parcel_pack(const struct envelope *envelope, struct bytes dump, struct buf *out, struct err *err);

/* Start from PARCEL_INIT. */
struct parcel {
    struct envelope envelope;
    struct bytes dump; /* within `memory` */
    void *memory;
};

#define PARCEL_INIT {.envelope = ENVELOPE_INIT}

/* The size that the frame which starts with these bytes declares, or 0 if it declares none. */
uint64_t parcel_unpacked_bytes(struct bytes packed);
/* The caller ends *out even after a failure. */
bool parcel_unpack(struct bytes packed, uint64_t max_dump_bytes, struct parcel *out, struct err *err);
void parcel_deinit(struct parcel *parcel);
