#include "daemon/http/identity.h"

#include "lib/base/file.h"
#include "lib/base/vec.h"

#include <gnutls/gnutls.h>

static bool load_pem(const char *flag, const char *path, char **out, struct err *err) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    if (!file_load(path, &content, err))
        return err_prefix(err, "%s", flag);
    *out = strndup(content.bytes.len ? (const char *)content.bytes.data : "", content.bytes.len);
    return *out || err_nomem(err);
}

static gnutls_datum_t datum_of(char *text) {
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

bool identity_load(const char *certificate_path, const char *key_path, struct http_identity **out, struct err *err) {
    *out = NULL;
    if (!certificate_path && !key_path)
        return true;
    if (!certificate_path || !key_path)
        return err_set(err, ERR_USAGE, "TLS needs both --tls-cert and --tls-key");
    SCOPED(identity_release) struct http_identity *identity = calloc(1, sizeof *identity);
    if (!identity)
        return err_nomem(err);
    identity->references = 1;
    if (!load_pem("--tls-cert", certificate_path, &identity->certificate_pem, err) ||
        !load_pem("--tls-key", key_path, &identity->key_pem, err))
        return false;
    gnutls_datum_t certificate = datum_of(identity->certificate_pem), key = datum_of(identity->key_pem);
    int status = gnutls_certificate_allocate_credentials(&identity->credentials);
    if (status >= 0)
        status = gnutls_certificate_set_x509_key_mem(identity->credentials, &certificate, &key, GNUTLS_X509_FMT_PEM);
    if (status < 0)
        return err_set(err, ERR_MALFORMED, "--tls-cert %s and --tls-key %s are not a PEM certificate and its key: %s",
                       certificate_path, key_path, gnutls_strerror(status));
    *out = identity_retain(identity);
    return true;
}

struct http_identity *identity_retain(struct http_identity *identity) {
    identity->references++;
    return identity;
}

void identity_release(struct http_identity **identity) {
    struct http_identity *released = *identity;
    *identity = NULL;
    if (!released || --released->references > 0)
        return;
    if (released->credentials)
        gnutls_certificate_free_credentials(released->credentials);
    free(released->certificate_pem);
    free(released->key_pem);
    free(released);
}

bool identity_present(const struct http_identity *identity, void *session) {
    return gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, identity->credentials) >= 0;
}

ssize_t identity_send(void *session, struct bytes bytes) {
    return gnutls_record_send(session, bytes.data, bytes.len);
}
