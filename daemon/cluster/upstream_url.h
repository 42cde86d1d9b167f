/* The values of forward-to and consume-from: one HTTP address, or NATS servers separated by commas or spaces. */
#pragma once

#include "lib/base/intern.h"

enum scheme { SCHEME_HTTP, SCHEME_HTTPS, SCHEME_NATS, SCHEME_TLS };

/* A zeroed one is empty. */
struct upstream_urls {
    enum scheme scheme;
    struct string_set each;
};

/* The caller ends *out even after a failure. */
bool upstream_urls_read(const char *text, struct upstream_urls *out, struct err *err);
void upstream_urls_deinit(struct upstream_urls *urls);

bool upstream_url_check(const char *text, struct err *err);
bool upstream_url_check_broker(const char *text, struct err *err);

/* The value of peers: HTTP addresses, separated in the same way. The caller ends *out even after a failure. */
bool peer_urls_read(const char *text, struct string_set *out, struct err *err);
bool peer_urls_check(const char *text, struct err *err);

static inline bool scheme_is_broker(enum scheme scheme) {
    return scheme == SCHEME_NATS || scheme == SCHEME_TLS;
}
