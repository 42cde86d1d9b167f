#include "daemon/signals.h"

#include "lib/base/file.h"

#include <errno.h>
#include <sys/signalfd.h>
#include <unistd.h>

bool signals_init(struct signals *signals, struct err *err) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    signals->fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    return signals->fd >= 0 || err_errno(err, "cannot handle signals");
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    const struct signals *signals = poll->data;
    struct signalfd_siginfo info;
    if (read(signals->fd, &info, sizeof info) == sizeof info)
        signals->on_signal(signals->context, (int)info.ssi_signo);
}

bool signals_watch(struct signals *signals, uv_loop_t *loop, struct err *err) {
    if ((errno = -uv_poll_init(loop, &signals->poll, signals->fd)) ||
        (errno = -uv_poll_start(&signals->poll, UV_READABLE, on_readable)))
        return err_errno(err, "cannot handle signals");
    signals->poll.data = signals;
    uv_unref((uv_handle_t *)&signals->poll);
    return true;
}

void signals_deinit(struct signals *signals) {
    fd_scoped(&signals->fd);
}
