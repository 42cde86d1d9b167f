/* Connect's unary calls: a POST of one protobuf message, in binary or as JSON and perhaps gzipped, which one message
 * answers. Messages are read and written on workers. Thread: the loop's. */
#pragma once

#include "daemon/http/request.h"

#include <protobuf-c/protobuf-c.h>

struct connect_call;

struct connect_method {
    const ProtobufCMessageDescriptor *request, *response;
    uint64_t max_bytes;  /* of a request, also once it is inflated */
    enum pool_kind pool; /* whose workers read and write the messages */
    /* On a worker, once the message is unpacked. May be NULL. */
    bool (*read)(struct connect_call *call, struct err *err);
    /* The message has been read. The call ends with connect_respond() or respond_error(), or by failing here. */
    bool (*start)(struct connect_call *call, struct err *err);
    /* On a worker: appends the response in binary. NULL if that is always empty. */
    bool (*write)(struct connect_call *call, struct buf *out, struct err *err);
    /* The request has gone: no event may follow. May be called again. */
    void (*cancel)(struct connect_call *call);
    /* Frees what the route keeps beside the call. No worker has it. */
    void (*deinit)(struct connect_call *call);
};

/* A route's own struct starts with this. */
struct connect_call {
    struct request *request; /* NULL once it has gone */
    struct daemon *daemon;
    struct connect_method method;
    ProtobufCMessage *message;

    struct buf body; /* the request's, and later the response's */
    uint64_t charged_bytes;
    bool is_json, is_packed, has_ended, is_on_worker, failed;
    struct work_item work;
    struct err err;
};

/* For route->begin: makes `struct_bytes` of zeroes, which start with the call, the request's state. It may refuse the
 * request itself, and then leaves no state. */
bool connect_begin(struct request *request, size_t struct_bytes, const struct connect_method *method, struct err *err);
void connect_respond(struct connect_call *call);

size_t connect_body(struct request *request, struct bytes piece);
void connect_end(struct request *request);
void connect_destroy(void *state);

/* The members that every such route has. */
#define CONNECT_ROUTE                                                                                                  \
    .takes_post = true, .is_connect = true, .body = connect_body, .end = connect_end, .destroy = connect_destroy
