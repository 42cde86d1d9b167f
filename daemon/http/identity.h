/* The server's TLS certificate and key. Each connection retains those that it began with, so that a reload can bring
 * in a renewed certificate. Thread: the loop's. */
#pragma once

#include "lib/base/cursor.h"

#include <sys/types.h>

struct http_identity {
    struct gnutls_certificate_credentials_st *credentials;
    char *certificate_pem, *key_pem;
    unsigned references;
};

/* *out is NULL if both paths are. */
bool identity_load(const char *certificate_path, const char *key_path, struct http_identity **out, struct err *err);
struct http_identity *identity_retain(struct http_identity *identity);
/* Takes the address of the pointer, which may be NULL, so that it serves SCOPED. */
void identity_release(struct http_identity **identity);

/* These take a gnutls_session_t. (GnuTLS's header has a tag `params` too, so it stays out of ours.) */
bool identity_present(const struct http_identity *identity, void *session);
/* How many bytes went out, or a negative number. */
ssize_t identity_send(void *session, struct bytes bytes);
