/* One HTTP request, as a route sees it. Thread: the loop's. */
#pragma once

#include "daemon/http/peer.h"

struct request;

/* A route ends each request with one call of respond.h, at once or from a later event. */
struct route {
    const char *path; /* one that ends in a slash takes everything under it */
    bool takes_get, takes_post;
    bool is_public;        /* it holds no data: it needs no token, and other sites may link to it */
    bool is_connect;       /* its errors are in the form of the Connect protocol */
    unsigned right;        /* the enum right that it needs, or 0 if it looks at request->rights itself */
    bool ends_with_client; /* waiting for its response is pointless once the client has hung up */
    /* Whether the request is served even when max-connections are busy. NULL for never. */
    bool (*may_use_reserve)(const struct request *request);
    /* The headers have come. Failing refuses the request. May be NULL. */
    bool (*begin)(struct request *request, struct err *err);
    /* Returns how much of the piece it took; less than all only after request_pause(). NULL if it takes no body. */
    size_t (*body)(struct request *request, struct bytes piece);
    /* All has come. Unless it responds, it is called again after each request_resume(). */
    void (*end)(struct request *request);
    /* Frees request->state, at any moment, and makes sure that no event follows. May be NULL. */
    void (*destroy)(void *state);
};

struct request {
    struct http_peer *peer;
    struct daemon *daemon;
    const char *method, *path;
    char *query;          /* "" or "?" and what follows, still escaped */
    struct params params; /* the query's */
    unsigned rights;      /* a sum of enum right */
    const struct route *route;
    void *state; /* the route's own */
};

void request_deinit(struct request *request);
/* NULL if it is absent. */
const char *request_header(const struct request *request, const char *name);
/* Whether the header starts with that media type or coding. */
bool request_header_is(const struct request *request, const char *name, const char *value);
bool request_is_post(const struct request *request);
/* The declared size of the body; 0 if there is none or it comes in chunks. */
uint64_t request_size(const struct request *request);
bool request_has_body(const struct request *request);
/* The client's IP address. */
void request_client(const struct request *request, char out[static NI_MAXHOST]);

/* Stops the body, from inside route->body. The time until it is resumed is not held against the client. */
void request_pause(struct request *request);
void request_resume(struct request *request);
