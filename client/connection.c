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

bool connection_find_socket(const struct params *options, char out[static PATH_MAX], struct err *err) {
    const char *socket = params_get(options, "socket");
    bool has_server = params_get(options, "server");
    if (socket && has_server)
        return err_set(err, ERR_USAGE, "give --socket or --server, not both");
    if (has_server || (!socket && from_environment("MEMPROFD_SERVER")))
        socket = "";
    else if (!socket && !(socket = from_environment("MEMPROFD_SOCKET"))) {
        if (wire_user_socket(out, err) && (access(out, F_OK) == 0 || access(WIRE_SYSTEM_SOCKET, F_OK) != 0))
            return true;
        socket = WIRE_SYSTEM_SOCKET;
    }
    return path_format(out, err, "%s", socket);
}

bool connection_open(const struct params *options, struct connection **out, struct err *err) {
    char socket[PATH_MAX];
    const char *server = params_get(options, "server");
    if (!connection_find_socket(options, socket, err))
        return false;
    server = server || params_get(options, "socket") ? server : from_environment("MEMPROFD_SERVER");
    return server ? open_servers(server, options, out, err) : socket_connection_create(socket, out, err);
}
