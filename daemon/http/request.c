#include "daemon/http/request.h"

#include "lib/base/text.h"

void request_deinit(struct request *request) {
    if (request->state)
        request->route->destroy(request->state);
    params_deinit(&request->params);
    free(request->query);
}

const char *request_header(const struct request *request, const char *name) {
    return MHD_lookup_connection_value(request->peer->connection, MHD_HEADER_KIND, name);
}

bool request_header_is(const struct request *request, const char *name, const char *value) {
    const char *header = request_header(request, name);
    size_t len = strlen(value);
    return header && strcspn(header, "; ") == len && strncasecmp(header, value, len) == 0;
}

bool request_is_post(const struct request *request) {
    return strcmp(request->method, MHD_HTTP_METHOD_POST) == 0;
}

uint64_t request_size(const struct request *request) {
    const char *length = request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (!length || request_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING))
        return 0;
    return strtoull(length, NULL, 10); /* libmicrohttpd has checked it */
}

bool request_has_body(const struct request *request) {
    return request_size(request) > 0 || request_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING);
}

void request_client(const struct request *request, char out[static NI_MAXHOST]) {
    const struct sockaddr *address =
        MHD_get_connection_info(request->peer->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    if (uv_ip_name(address, out, NI_MAXHOST) != 0)
        *out = 0;
}

void request_pause(struct request *request) {
    peer_suspend(request->peer);
}

void request_resume(struct request *request) {
    peer_resume(request->peer);
}
