/* The ways to end a request. Every response carries the headers that keep other sites out. If memory is too short for
 * one, the connection is dropped. */
#pragma once

#include "daemon/http/request.h"

#define JSON_TYPE "application/json"

/* A body that is the start of a file and then `tail`, which is copied. The descriptor is taken over. */
struct file_response {
    const char *type;
    const char *header, *value; /* one more header */
    int fd;
    uint64_t file_bytes;
    struct bytes tail;
};

/* Copies the body. */
void respond_bytes(struct request *request, const char *type, struct bytes body);
void respond_json(struct request *request, const json_t *answer);
void respond_file(struct request *request, const struct file_response *file);
/* {"error": ...} with the status that suits the cause. Unlike the others, these two may be called in mid-body. */
void respond_error(struct request *request, const struct err *err);
/* A status of 0 is the cause's. `extra`, which may be NULL, has more members for the answer. */
void respond_error_as(struct request *request, unsigned status, const struct err *err, json_t *extra);
