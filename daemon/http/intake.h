/* Carries a request's body into an upload (daemon/upload.h), and responds when that is done. It inflates a zstd body,
 * and pauses the client while the upload has no room. */
#pragma once

#include "daemon/http/request.h"
#include "daemon/upload.h"
#include "lib/commands/common/query.h"

struct intake;

/* For a body that holds more than the file. It gets each inflated piece, and gives the file's to intake_put(). */
struct wrapping {
    bool (*unwrap)(struct intake *intake, void *self, struct bytes piece, struct err *err);
    /* Says whether the body was complete. */
    bool (*finish)(void *self, struct err *err);
    void (*destroy)(void *self);
};

/* *out becomes the request's state. */
bool intake_create(struct request *request, struct intake **out, struct err *err);
/* Takes over `self`. */
void intake_wrap(struct intake *intake, const struct wrapping *wrapping, void *self);
/* The file's size if the headers tell it, and else 0. */
uint64_t intake_size(const struct intake *intake);
/* One of these two comes before the first byte of the file. A size of 0 is not known. */
bool intake_open_dumps(struct intake *intake, const struct envelope *envelope, uint64_t size, struct err *err);
bool intake_open_symbols(struct intake *intake, const char *name, const struct build_id *part_of, uint64_t size,
                         struct err *err);
/* After intake_open_dumps(): see upload_pass_over_others(). */
void intake_pass_over_others(struct intake *intake);
bool intake_put(struct intake *intake, struct bytes piece, struct err *err);

size_t intake_body(struct request *request, struct bytes piece);
void intake_end(struct request *request);
void intake_destroy(void *state);

/* The members of a route whose `begin` calls intake_create(). */
#define INTAKE_ROUTE                                                                                                   \
    .takes_post = true, .right = RIGHT_SEND, .body = intake_body, .end = intake_end, .destroy = intake_destroy
