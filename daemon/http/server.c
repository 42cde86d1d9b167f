#include "daemon/http/server.h"

void http_server_finish(struct http_server *server) {
    uv_close((uv_handle_t *)&server->events, NULL);
    uv_close((uv_handle_t *)&server->timeout, NULL);
    uv_close((uv_handle_t *)&server->soon, NULL);
    MHD_stop_daemon(server->mhd);
    server->mhd = NULL;
}

static void on_timeout(uv_timer_t *timer) {
    http_server_wake(timer->data);
}

void http_server_run(struct http_server *server) {
    uv_idle_stop(&server->soon);
    uv_timer_stop(&server->timeout);
    MHD_run(server->mhd);
    MHD_UNSIGNED_LONG_LONG wait_ms;
    if (server->stopping && LIST_EMPTY(&server->peers)) {
        http_server_finish(server);
    } else if (MHD_get_timeout(server->mhd, &wait_ms) == MHD_YES) {
        /* A timer of 0 that restarts itself would keep the loop from its other work. */
        if (wait_ms == 0)
            http_server_wake(server);
        else
            uv_timer_start(&server->timeout, on_timeout, wait_ms, 0);
    }
}

static void on_soon(uv_idle_t *idle) {
    http_server_run(idle->data);
}

static void on_events(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    http_server_run(poll->data);
}

void http_server_wake(struct http_server *server) {
    if (!uv_is_closing((uv_handle_t *)&server->soon))
        uv_idle_start(&server->soon, on_soon);
}

bool http_server_join_loop(struct http_server *server, struct err *err) {
    uv_loop_t *loop = &server->daemon->loop;
    int status =
        uv_poll_init(loop, &server->events, MHD_get_daemon_info(server->mhd, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    if (status < 0) {
        MHD_stop_daemon(server->mhd);
        server->mhd = NULL;
        return err_set(err, ERR_IO, "cannot start the HTTP server: %s", uv_strerror(status));
    }
    uv_timer_init(loop, &server->timeout);
    uv_idle_init(loop, &server->soon);
    server->events.data = server->timeout.data = server->soon.data = server;
    uv_poll_start(&server->events, UV_READABLE, on_events);
    http_server_wake(server);
    return true;
}
