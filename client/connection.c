#include "client/connection.h"

#include "client/fleet_connection.h"
#include "client/http_connection.h"
#include "client/socket_connection.h"
#include "lib/wire/wire.h"

#include <unistd.h>

static const char *from_environment(const char *name) {
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

static bool open_default_socket(struct connection **out, struct err *err) {
    char own[PATH_MAX];
    bool has_own = wire_user_socket(own, err) && (access(own, F_OK) == 0 || access(WIRE_SYSTEM_SOCKET, F_OK) != 0);
    return socket_connection_create(has_own ? own : WIRE_SYSTEM_SOCKET, out, err);
}

/* `first` is the first --server, or else the variable's value. */
static bool open_servers(const char *first, const struct params *options, struct connection **out, struct err *err) {
    SCOPED(server_list_deinit) struct server_list servers = {0};
    size_t at = 0;
    for (const char *urls = first; urls; urls = params_next(options, "server", &at))
        if (!server_list_add(&servers, urls, err))
            return false;
    if (servers.urls.items.len > 1)
        return fleet_connection_open(&servers, options, out, err);
    return http_connection_open(servers.urls.items.len ? servers.urls.items.at[0].text : first, options, NULL, out,
                                err);
}

bool connection_open(const struct params *options, struct connection **out, struct err *err) {
    const char *socket = params_get(options, "socket");
    const char *server = params_get(options, "server");
    if (socket && server)
        return err_set(err, ERR_USAGE, "give --socket or --server, not both");
    if (!socket && !server) {
        socket = from_environment("MEMPROFD_SOCKET");
        server = from_environment("MEMPROFD_SERVER");
    }
    if (server)
        return open_servers(server, options, out, err);
    return socket ? socket_connection_create(socket, out, err) : open_default_socket(out, err);
}
