/* Starts and stops the HTTP server, with its address, tokens and certificate. */
#include "daemon/http/callbacks.h"
#include "daemon/http/peer.h"
#include "daemon/log.h"

#include <unistd.h>

/* It holds a request's headers, and then its body piece by piece. */
#define CONNECTION_MEMORY_BYTES ((size_t)64 << 10)
#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

static bool load_secrets(struct http_server *server, const struct settings *settings, struct err *err) {
    SCOPED(tokens_deinit) struct tokens tokens = {0};
    SCOPED(identity_release) struct http_identity *identity = NULL;
    SCOPED(access_deinit) struct access access = {0};
    if (!settings->token_file && !address_is_loopback(&server->address))
        return err_set(err, ERR_USAGE,
                       "--listen %s reaches beyond loopback, which needs tokens: give --token-file, or listen on "
                       "127.0.0.1",
                       settings->listen);
    if ((settings->token_file && !tokens_load(settings->token_file, &tokens, err)) ||
        !access_init(&access, settings, err) || !identity_load(settings->tls_cert, settings->tls_key, &identity, err))
        return false;
    if (server->mhd && !identity != !server->identity)
        return err_set(err, ERR_USAGE, "only a restart turns TLS on or off");
    tokens_deinit(&server->tokens);
    server->tokens = tokens;
    tokens = (struct tokens){0};
    access_deinit(&server->access);
    server->access = access;
    access = (struct access){0};
    identity_release(&server->identity);
    server->identity = identity;
    identity = NULL;
    return true;
}

static bool configure(struct http_server *server, const struct settings *settings, struct err *err) {
    return address_resolve(settings->listen, &server->address, err) && load_secrets(server, settings, err);
}

static void server_deinit(struct http_server *server) {
    tokens_deinit(&server->tokens);
    access_deinit(&server->access);
    identity_release(&server->identity);
    buf_deinit(&server->url);
}

static bool check(const struct settings *settings, struct err *err) {
    SCOPED(server_deinit) struct http_server trial = {0};
    return !settings->listen || configure(&trial, settings, err);
}

static struct MHD_Daemon *start_mhd(struct http_server *server, int listener) {
    struct MHD_OptionItem tls[4] = {0};
    if (server->identity) {
        tls[0] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, server->identity->certificate_pem};
        tls[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, server->identity->key_pem};
        tls[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES};
    }
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (server->identity ? MHD_USE_TLS : 0);
    // clang-format off
    return MHD_start_daemon(flags, 0, NULL, NULL, http_on_request, server,
                            MHD_OPTION_LISTEN_SOCKET, listener,
                            MHD_OPTION_CONNECTION_LIMIT, (unsigned)INT_MAX,
                            MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY_BYTES,
                            MHD_OPTION_NOTIFY_CONNECTION, http_on_connection, server,
                            MHD_OPTION_URI_LOG_CALLBACK, http_on_target, server,
                            MHD_OPTION_NOTIFY_COMPLETED, http_on_completed, server,
                            MHD_OPTION_ARRAY, tls,
                            MHD_OPTION_END);
    // clang-format on
}

static bool announce(struct http_server *server, struct err *err) {
    const char *host = *server->address.host ? server->address.host : "0.0.0.0";
    bool bracketed = strchr(host, ':') != NULL;
    buf_printf(&server->url, "%s://%s%s%s:%u", server->identity ? "https" : "http", bracketed ? "[" : "", host,
               bracketed ? "]" : "", address_port(&server->address));
    if (!buf_ok(&server->url, err))
        return false;
    log_event(LEVEL_INFO, "serving HTTP", "url", (const char *)server->url.data);
    if (!server->identity && !address_is_loopback(&server->address))
        log_event(LEVEL_WARNING, "tokens and profiles cross the network unencrypted", "fix",
                  "set tls-cert and tls-key");
    return true;
}

static bool start(struct daemon *daemon, void **self, struct err *err) {
    if (!daemon->settings->listen)
        return true;
    struct http_server *server = calloc(1, sizeof *server);
    if (!server)
        return err_nomem(err);
    *self = server;
    server->daemon = daemon;
    int listener;
    if (!configure(server, daemon->settings, err) || !address_listen(&server->address, &listener, err))
        return false;
    server->mhd = start_mhd(server, listener);
    if (!server->mhd)
        return err_set(err, ERR_IO, "cannot start the HTTP server");
    return http_server_join_loop(server, err) && announce(server, err);
}

static void reload(void *self) {
    struct http_server *server = self;
    struct err err;
    if (!load_secrets(server, server->daemon->settings, &err))
        log_event(LEVEL_ERROR, "tokens and certificate not reloaded", "error", err.msg);
}

static bool status(void *self, json_t *answer, struct err *err) {
    const struct http_server *server = self;
    return json_put(answer, "url", json_of_text((const char *)server->url.data), err);
}

static void stop(void *self, bool now) {
    struct http_server *server = self;
    if (!server->mhd)
        return;
    if (!server->stopping)
        close(MHD_quiesce_daemon(server->mhd));
    server->stopping = true;
    struct http_peer *peer;
    LIST_FOREACH (peer, &server->peers, link) {
        if (now || peer->phase == PEER_IDLE)
            peer_cut(peer);
    }
    /* libmicrohttpd must see every resumed connection before it stops, or it aborts. */
    http_server_run(server);
    if (now && server->mhd)
        http_server_finish(server);
}

static void destroy(void *self) {
    server_deinit(self);
    free(self);
}

const struct daemon_part part_http = {
    .check = check, .start = start, .reload = reload, .status = status, .stop = stop, .destroy = destroy};
