/* The process around the daemon: command line, signals, and what systemd is told. */
#include "daemon/config/flags.h"
#include "daemon/config/load.h"
#include "daemon/daemon.h"
#include "daemon/idle.h"
#include "daemon/log.h"
#include "daemon/signals.h"
#include "lib/base/file.h"
#include "lib/base/times.h"

#include <sys/resource.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, MICROSECONDS_PER_MS = 1000 };

struct daemon_process {
    const struct params *flags;
    struct daemon *daemon;
    struct signals signals;
    uv_timer_t watchdog;
};

static void reload(struct daemon_process *process) {
    struct settings *settings = NULL;
    struct err err;
    sd_notify(0, "RELOADING=1");
    if (settings_load(process->flags, process->daemon->settings, &settings, &err) && daemon_check(settings, &err)) {
        log_configure(settings);
        daemon_reload(process->daemon, settings);
        log_event(LEVEL_INFO, "settings reloaded");
    } else {
        log_event(LEVEL_ERROR, "settings not reloaded", "error", err.msg);
    }
    settings_release(settings);
    sd_notify(0, "READY=1");
}

static void on_signal(void *context, int number) {
    struct daemon_process *process = context;
    if (number != SIGHUP) {
        sd_notify(0, "STOPPING=1");
        daemon_stop(process->daemon, process->daemon->stopping);
    } else if (!process->daemon->stopping) {
        reload(process);
    }
}

static void pet_watchdog(uv_timer_t *timer) {
    (void)timer;
    sd_notify(0, "WATCHDOG=1");
}

static void start_watchdog(struct daemon_process *process) {
    uint64_t watchdog_us;
    if (sd_watchdog_enabled(0, &watchdog_us) > 0) {
        uv_timer_init(&process->daemon->loop, &process->watchdog);
        uv_timer_start(&process->watchdog, pet_watchdog, 0, (watchdog_us / MICROSECONDS_PER_MS / 2) + 1);
        uv_unref((uv_handle_t *)&process->watchdog);
    }
}

static void prepare_process(void) {
    /* A write that fails is an error to report, not the end of the daemon. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
    idle_tune_allocator();
    json_object_seed(0); /* before there are threads to race for it */
}

static int complain(const struct err *err) {
    fputs("memprofd: ", stderr);
    text_put_escaped(err->msg, stderr);
    fputc('\n', stderr);
    return err->cause == ERR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}

static int run(struct daemon_process *process, struct settings *settings) {
    struct err err;
    log_configure(settings);
    prepare_process();
    bool started = daemon_create(settings, &process->daemon, &err) &&
                   signals_watch(&process->signals, &process->daemon->loop, &err);
    if (started) {
        start_watchdog(process);
        log_event(LEVEL_INFO, "ready", "version", MEMPROFD_VERSION, "state", settings->state_dir, "snapshots",
                  settings->snapshot_dir);
        sd_notify(0, "READY=1");
        uv_run(&process->daemon->loop, UV_RUN_DEFAULT);
    } else {
        log_event(LEVEL_ERROR, "cannot start", "error", err.msg);
    }
    daemon_destroy(process->daemon);
    if (started)
        log_event(LEVEL_INFO, "stopped");
    return started ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int serve(const struct params *flags, struct settings *settings) {
    struct daemon_process process = {.flags = flags, .signals = {.on_signal = on_signal, .context = &process}};
    struct err err;
    /* In this order, since libnats starts its threads when it checks a setting. */
    bool ready = signals_init(&process.signals, &err) && daemon_check(settings, &err);
    int status = ready ? run(&process, settings) : complain(&err);
    signals_deinit(&process.signals);
    return status;
}

static int check_config(const struct settings *settings) {
    struct err err;
    if (!daemon_check(settings, &err))
        return complain(&err);
    puts("The settings are valid.");
    return EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    SCOPED(params_deinit) struct params flags = {0};
    struct settings *settings = NULL;
    struct err err;
    int status = EXIT_SUCCESS;
    fd_reserve_standard();
    if (argc > 0 && !flags_read(argv, &flags, &err))
        return complain(&err);
    if (params_switch(&flags, "help"))
        flags_print_help(stdout);
    else if (params_switch(&flags, "version"))
        puts("memprofd " MEMPROFD_VERSION);
    else if (!settings_load(&flags, NULL, &settings, &err))
        status = complain(&err);
    else if (params_switch(&flags, "check-config"))
        status = check_config(settings);
    else
        status = serve(&flags, settings);
    settings_release(settings);
    return status;
}
