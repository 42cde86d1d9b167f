/* peers: the connections to the other daemons, which queries take in turn. */
#include "daemon/cluster/upstream_url.h"
#include "daemon/daemon.h"
#include "lib/fleet/peers.h"
#include "lib/remote/remote.h"

enum { IDLE_PER_PEER = 2 };

struct peer_links {
    struct peers base;
    struct settings *settings;
    struct string_set urls;
    pthread_mutex_t lock;
    struct {
        struct remote *remotes[IDLE_PER_PEER];
        size_t count;
    } idle[PEERS_MAX];
};

static bool open_remote(const struct settings *settings, const char *url, struct remote **out, struct err *err) {
    const struct remote_options options = {
        .url = url, .token_file = settings->peer_token_file, .ca_file = settings->peer_ca, .ca_setting = "peer-ca"};
    return remote_open(&options, out, err);
}

static struct remote *take_idle(struct peer_links *links, size_t peer) {
    pthread_mutex_lock(&links->lock);
    struct remote *remote = links->idle[peer].count ? links->idle[peer].remotes[--links->idle[peer].count] : NULL;
    pthread_mutex_unlock(&links->lock);
    return remote;
}

static void put_back(struct peer_links *links, size_t peer, struct remote *remote) {
    pthread_mutex_lock(&links->lock);
    bool has_room = links->idle[peer].count < IDLE_PER_PEER;
    if (has_room)
        links->idle[peer].remotes[links->idle[peer].count++] = remote;
    pthread_mutex_unlock(&links->lock);
    if (!has_room)
        remote_close(remote);
}

/* The peer's words are for a user of memprofctl, and would be read as being about this daemon. */
static void explain_token(const struct settings *settings, const char *url, struct err *err) {
    if (settings->peer_token_file)
        err_fill(err, ERR_DENIED, ERR_NO_OFFSET, "%s does not know the token in peer-token-file", url);
    else
        err_fill(err, ERR_DENIED, ERR_NO_OFFSET, "%s needs a token: set peer-token-file", url);
}

/* A connection that has failed is dropped, so that the next one reads the token's file again. */
static bool ask(struct peers *peers, const struct peer_request *request, json_t **answer, struct err *err) {
    struct peer_links *links = (struct peer_links *)peers;
    const char *url = peers->urls[request->peer];
    struct remote *remote = take_idle(links, request->peer);
    bool was_idle = remote != NULL;
    if (!remote && !open_remote(links->settings, url, &remote, err)) {
        err->cause = ERR_UNAVAILABLE;
        return false;
    }
    if (remote_limit(remote, request->cancelled, request->timeout_ms, err) &&
        remote_query(remote, request->command, request->params, request->body, answer, err)) {
        put_back(links, request->peer, remote);
        return true;
    }
    bool lacks_token = remote_lacks_token(remote);
    remote_close(remote);
    if (lacks_token && was_idle)
        return ask(peers, request, answer, err);
    if (lacks_token)
        explain_token(links->settings, url, err);
    return false;
}

static bool peers_check(const struct settings *settings, struct err *err) {
    SCOPED(string_set_deinit) struct string_set urls = {0};
    struct remote *remote;
    if (!settings->peers)
        return true;
    if (!peer_urls_read(settings->peers, &urls, err) || !open_remote(settings, urls.items.at[0].text, &remote, err))
        return err_blame_user(err);
    remote_close(remote);
    return true;
}

static bool peers_start(struct daemon *daemon, void **self, struct err *err) {
    if (!daemon->settings->peers)
        return true;
    struct peer_links *links = *self = calloc(1, sizeof *links);
    if (!links)
        return err_nomem(err);
    links->settings = settings_retain(daemon->settings);
    links->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    links->base.timeout_ms = links->settings->peer_timeout_ms;
    links->base.ask = ask;
    if (!peer_urls_read(links->settings->peers, &links->urls, err))
        return false;
    for (; links->base.count < links->urls.items.len; links->base.count++)
        links->base.urls[links->base.count] = links->urls.items.at[links->base.count].text;
    daemon->peers = &links->base;
    return true;
}

static void peers_destroy(void *self) {
    struct peer_links *links = self;
    for (size_t peer = 0; peer < links->base.count; peer++)
        for (struct remote *remote; (remote = take_idle(links, peer));)
            remote_close(remote);
    string_set_deinit(&links->urls);
    settings_release(links->settings);
    free(links);
}

const struct daemon_part part_peers = {.check = peers_check, .start = peers_start, .destroy = peers_destroy};
