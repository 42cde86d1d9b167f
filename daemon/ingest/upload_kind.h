/* What the two kinds of upload share. Each kind's struct starts with a struct upload. */
#pragma once

#include "daemon/upload.h"

struct upload_kind {
    /* These three are called only while the upload is open. An empty room is a pause, which upload_wake() ends. */
    bool (*room)(struct upload *upload, struct room *out, struct err *err);
    bool (*wrote)(struct upload *upload, size_t len, struct err *err);
    bool (*end)(struct upload *upload, struct err *err);
    /* Moves the work on, from the loop. Returns whether a worker still has some, after which upload_wake() is due. */
    bool (*advance)(struct upload *upload);
    /* Logs and counts how it went, and frees it. */
    void (*destroy)(struct upload *upload);
};

struct upload {
    const struct upload_kind *kind;
    struct daemon *daemon;
    const struct upload_events *events;
    void *context;
    uint64_t size, received;
    uint64_t whole; /* how many of the received bytes belong to whole dumps */
    bool paused, ended, failed, reported, released, woken;
    struct err err;
    json_t *answer;
    struct work_item turn;
};

/* Allocates `struct_bytes` of zeroes, and fills the struct upload at their start from `from`. */
void *upload_create(size_t struct_bytes, const struct upload *from, struct err *err);
/* Has the loop call `advance` and deliver events. */
void upload_wake(struct upload *upload);
/* Takes no more bytes, and ends with upload->err once the work in flight is done. */
void upload_fail(struct upload *upload);

static inline bool upload_is_open(const struct upload *upload) {
    return !upload->ended && !upload->failed && !upload->released;
}
