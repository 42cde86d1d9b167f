#include "daemon/cluster/upstream_url.h"

#include "lib/base/authority.h"
#include "lib/base/text.h"
#include "lib/fleet/peers.h"

#include <strings.h>

static const char *const prefixes[] = {
    [SCHEME_HTTP] = "http://", [SCHEME_HTTPS] = "https://", [SCHEME_NATS] = "nats://", [SCHEME_TLS] = "tls://"};

static bool is_authority(const char *text, size_t len) {
    struct authority parts;
    return authority_parse(text, len, &parts) && *parts.host && (!parts.has_port || parts.port > 0);
}

static bool add_url(char *url, struct upstream_urls *out, struct err *err) {
    enum scheme scheme = 0;
    while (scheme < COUNT_OF(prefixes) && strncasecmp(url, prefixes[scheme], strlen(prefixes[scheme])) != 0)
        scheme++;
    /* Without the address, as it would be shown wherever the address is. */
    if (strchr(url, '@'))
        return err_set(err, ERR_USAGE, "a user, password or token belongs in the file that upstream-credentials names");
    if (scheme == COUNT_OF(prefixes))
        return err_set(err, ERR_USAGE, "\"%s\" does not start with http://, https://, nats:// or tls://", url);
    memcpy(url, prefixes[scheme], strlen(prefixes[scheme]));
    char *authority = url + strlen(prefixes[scheme]), *path = strchrnul(authority, '/');
    if (!is_authority(authority, (size_t)(path - authority)) || (scheme_is_broker(scheme) && *path && path[1]))
        return err_set(err, ERR_USAGE, "\"%s\" is not an address such as %sHOST:PORT", url, prefixes[scheme]);
    if (scheme_is_broker(scheme))
        *path = '\0';
    if (out->each.items.len > 0 && (scheme != out->scheme || !scheme_is_broker(scheme)))
        return err_set(err, ERR_USAGE, "several addresses must be all nats:// or all tls://");
    out->scheme = scheme;
    return string_set_keep(&out->each, (const char **)&url, err);
}

bool upstream_urls_read(const char *text, struct upstream_urls *out, struct err *err) {
    SCOPED(free_scoped) char *copy = strdup(text);
    if (!copy)
        return err_nomem(err);
    char *rest = NULL;
    for (char *url = strtok_r(copy, ", ", &rest); url; url = strtok_r(NULL, ", ", &rest))
        if (!add_url(url, out, err))
            return false;
    return out->each.items.len > 0 || err_set(err, ERR_USAGE, "there is no address");
}

void upstream_urls_deinit(struct upstream_urls *urls) {
    string_set_deinit(&urls->each);
}

static bool check(const char *text, bool needs_broker, struct err *err) {
    SCOPED(upstream_urls_deinit) struct upstream_urls urls = {0};
    if (!upstream_urls_read(text, &urls, err))
        return false;
    if (scheme_is_broker(urls.scheme))
        return MEMPROFD_NATS ||
               err_set(err, ERR_USAGE, "this memprofd was built without libnats, so it cannot use NATS");
    return !needs_broker || err_set(err, ERR_USAGE, "it takes nats:// or tls://; to receive over HTTP, set listen");
}

bool upstream_url_check(const char *text, struct err *err) {
    return check(text, false, err);
}

bool upstream_url_check_broker(const char *text, struct err *err) {
    return check(text, true, err);
}

static bool add_peer(char *url, struct string_set *out, struct err *err) {
    SCOPED(upstream_urls_deinit) struct upstream_urls one = {0};
    if (strchr(url, '@'))
        return err_set(err, ERR_USAGE, "a token belongs in the file that peer-token-file names");
    if (strncasecmp(url, prefixes[SCHEME_HTTP], strlen(prefixes[SCHEME_HTTP])) != 0 &&
        strncasecmp(url, prefixes[SCHEME_HTTPS], strlen(prefixes[SCHEME_HTTPS])) != 0)
        return err_set(err, ERR_USAGE, "\"%s\" does not start with http:// or https://", url);
    return add_url(url, &one, err) && string_set_keep(out, (const char **)&url, err) &&
           (out->items.len <= PEERS_MAX || err_set(err, ERR_USAGE, "there can be at most %d peers", PEERS_MAX));
}

bool peer_urls_read(const char *text, struct string_set *out, struct err *err) {
    SCOPED(free_scoped) char *copy = strdup(text);
    if (!copy)
        return err_nomem(err);
    char *rest = NULL;
    for (char *url = strtok_r(copy, ", ", &rest); url; url = strtok_r(NULL, ", ", &rest))
        if (!add_peer(url, out, err))
            return false;
    return out->items.len > 0 || err_set(err, ERR_USAGE, "there is no address");
}

bool peer_urls_check(const char *text, struct err *err) {
    SCOPED(string_set_deinit) struct string_set urls = {0};
    return peer_urls_read(text, &urls, err);
}
