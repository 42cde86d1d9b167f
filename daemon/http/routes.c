#include "daemon/http/routes.h"

#include "daemon/http/local_user.h"
#include "daemon/http/respond.h"
#include "lib/commands/common/query.h"
#include "lib/wire/http.h"

/* The first that fits is taken. */
static const struct route *const routes[] = {&route_dumps, &route_symbols, &route_query,   &route_pyroscope,
                                             &route_push,  &route_querier, &route_metrics, &route_health};

static const struct route *route_for(const char *path) {
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        size_t len = strlen(routes[i]->path);
        if (strncmp(path, routes[i]->path, len) == 0 && (!path[len] || path[len - 1] == '/'))
            return routes[i];
    }
    return &route_page;
}

/* A site can point its own name at 127.0.0.1, and the browser then takes the daemon for that site. With tokens this
 * gains it nothing, as a browser never sends one by itself. */
static bool check_host(const struct request *request, struct err *err) {
    const struct http_server *server = request->peer->server;
    const char *host = request_header(request, MHD_HTTP_HEADER_HOST);
    if (server->tokens.items.len > 0 || !host || address_is_own_host(&server->address, host))
        return true;
    return err_set(err, ERR_DENIED,
                   "without --token-file the daemon answers only to localhost and loopback addresses, not to \"%s\"",
                   host);
}

static bool is_from_another_site(const struct request *request) {
    const char *site = request_header(request, "Sec-Fetch-Site");
    if (site)
        return strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0;
    const char *origin = request_header(request, MHD_HTTP_HEADER_ORIGIN);
    if (!origin)
        return false;
    const char *authority = strstr(origin, "://"), *host = request_header(request, MHD_HTTP_HEADER_HOST);
    return !authority || !host || strcasecmp(authority + strlen("://"), host) != 0;
}

static bool check_site(const struct request *request, struct err *err) {
    return request->route->is_public || !is_from_another_site(request) ||
           err_set(err, ERR_DENIED, "the request comes from a page of another site");
}

/* The token is the password, or the user's name if there is no password. */
static bool read_basic(struct request *request, const struct tokens *tokens, struct err *err) {
    char *password = NULL, *user = MHD_basic_auth_get_username_password(request->peer->connection, &password);
    if (user)
        request->rights = tokens_rights(tokens, password[0] ? password : user);
    MHD_free(user);
    MHD_free(password);
    return request->rights || err_set(err, ERR_DENIED, "the password is no token that the daemon knows");
}

static bool check_user(struct request *request, struct err *err) {
    struct http_peer *peer = request->peer;
    const struct settings *settings = request->daemon->settings;
    if (peer->server->tokens.items.len > 0 || request->route->is_public)
        return true;
    if ((!peer->users_rights || peer->users_rights_reloads != settings->reloads) &&
        !local_user_rights(peer->fd, settings->socket, &peer->server->access, &peer->users_rights, err))
        return false;
    peer->users_rights_reloads = settings->reloads;
    request->rights = peer->users_rights;
    return true;
}

static bool authenticate(struct request *request, struct err *err) {
    const struct tokens *tokens = &request->peer->server->tokens;
    if (tokens->items.len == 0 || request->route->is_public)
        return true;
    if (request_header_is(request, MHD_HTTP_HEADER_AUTHORIZATION, "Basic"))
        return read_basic(request, tokens, err);
    if (!request_header_is(request, MHD_HTTP_HEADER_AUTHORIZATION, "Bearer"))
        return err_set(err, ERR_DENIED,
                       "the daemon needs a token: send \"Authorization: Bearer TOKEN\", or give memprofctl "
                       "--token-file or MEMPROFD_TOKEN");
    const char *token = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION) + strlen("Bearer");
    request->rights = tokens_rights(tokens, token + strspn(token, " "));
    return request->rights || err_set(err, ERR_DENIED, "the daemon does not know this token");
}

static bool check_right(const struct request *request, struct err *err) {
    unsigned right = request->route->right;
    return !right || (request->rights & right) ||
           err_set(err, ERR_DENIED, "this %s lacks the right \"%s\"",
                   request->peer->server->tokens.items.len ? "token" : "user", tokens_right_name(right));
}

static bool check_method(const struct request *request, struct err *err) {
    const struct route *route = request->route;
    bool is_get =
        strcmp(request->method, MHD_HTTP_METHOD_GET) == 0 || strcmp(request->method, MHD_HTTP_METHOD_HEAD) == 0;
    if (is_get ? route->takes_get : (route->takes_post && request_is_post(request)))
        return true;
    return err_set(err, ERR_USAGE, "%s takes %s, not %s", request->path, route->takes_post ? "POST" : "GET",
                   request->method);
}

static bool check_place(struct request *request, struct err *err) {
    const struct route *route = request->route;
    return (route->may_use_reserve && route->may_use_reserve(request)) ||
           connection_slot_require_regular(&request->peer->slot, err);
}

static bool begin(struct request *request, struct err *err) {
    const char *query = request->query + (*request->query == '?');
    if (request_has_body(request) && !request->route->body)
        return err_set(err, ERR_USAGE, "%s takes no body", request->path);
    return http_read_form((struct bytes){(const uint8_t *)query, strlen(query)}, &request->params, err) &&
           (!request->route->begin || request->route->begin(request, err));
}

void routes_dispatch(struct request *request) {
    struct err err;
    request->route = route_for(request->path);
    if (!check_host(request, &err) || !check_site(request, &err) || !check_user(request, &err))
        respond_error_as(request, MHD_HTTP_FORBIDDEN, &err, NULL);
    else if (!authenticate(request, &err))
        respond_error_as(request, MHD_HTTP_UNAUTHORIZED, &err, NULL);
    else if (!check_method(request, &err))
        respond_error_as(request, MHD_HTTP_METHOD_NOT_ALLOWED, &err, NULL);
    else if (!check_right(request, &err) || !check_place(request, &err) || !begin(request, &err))
        respond_error(request, &err);
}
