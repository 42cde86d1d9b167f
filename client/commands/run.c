#include "client/command.h"
#include "client/run/child.h"
#include "client/run/environment.h"
#include "client/run/local_daemon.h"
#include "client/run/program.h"
#include "client/run/session.h"
#include "client/run/summary.h"
#include "lib/base/wire_socket.h"
#include "lib/local/output.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

static const struct param_spec run_params[] = {
    {.name = "profile",
     .value = "WHICH",
     .choices = CHOICES("all", "peak"),
     .help = "what -o gets: all (the default), or the peak of the largest process"},
    {0},
};

struct run {
    const struct params *options;
    char *const *argv;
    struct params export_options;
    const struct exporter *exporter; /* NULL without -o */
    bool exports_peak;
    struct output output;
    char daemon_socket[PATH_MAX]; /* "" if the daemon is reached over HTTP */
    struct run_session session;
    struct symbols *symbols;
};

static void run_deinit(struct run *run) {
    symbols_close(run->symbols);
    session_deinit(&run->session);
    output_deinit(&run->output);
    params_deinit(&run->export_options);
}

static bool read_export_options(struct run *run, struct err *err) {
    const char *path = params_get(run->options, "output");
    struct params *own = &run->export_options;
    size_t which = 0;
    field_set needed;
    for (size_t i = 0; i < run->options->items.len; i++) {
        const struct param *option = &run->options->items.at[i];
        if (!path && param_spec_find((const struct param_spec *[PARAM_LISTS]){export_params, run_params}, option->name))
            return err_set(err, ERR_USAGE, "--%s needs -o FILE", option->name);
        if (!params_add(own, option->name, option->value, err))
            return false;
    }
    if (!path)
        return true;
    if (!params_choice(own, "profile", run_params[0].choices, &which, err) ||
        !exporter_choose(own, &run->exporter, err) ||
        (!params_get(own, "format") && !exporter_of_path(path, &run->exporter, err)))
        return false;
    run->exports_peak = which;
    if (run->exporter->mode == SELECT_FOR_COMPILER && (run->exports_peak || !params_switch(own, "touch")))
        return err_set(err, ERR_USAGE, "a profile for the compiler needs --touch, and is of the whole run");
    /* Most programs have released nearly everything by their end. */
    return (params_get(own, "metric") || run->exports_peak || params_add(own, "metric", "alloc_bytes", err)) &&
           hint_cold_lifetime_read(own, &run->session.recording.last_reports.long_run_ms, err) &&
           run->exporter->needs(own, FIELDS_ALL, &needed, err) && output_open(&run->output, path, err);
}

static bool write_output(struct run *run, struct err *err) {
    const struct recording *recording = &run->session.recording;
    json_auto_t *report = NULL;
    if (!local_sum_export(run->exports_peak ? &recording->peak : &recording->all, run->exporter, &run->export_options,
                          run->symbols, "run", run->output.stream, &report, err))
        return false;
    command_warn(report);
    return output_commit(&run->output, err);
}

/* Only for a person: a log or a pipe gets nothing but what the command has written. */
static bool point_to_daemon(void) {
    SCOPED(buf_deinit) struct buf word = {0};
    const char *service = getenv("MEMPROFD_SERVICE");
    buf_shell_word(&word, service ? service : "");
    if (!word.failed && isatty(STDERR_FILENO))
        command_say("the profiles went to the daemon; see: memprofctl top --service %s", word.data);
    return true;
}

static bool show_recording(struct run *run, struct err *err) {
    struct recording *recording = &run->session.recording;
    if (!run->exporter && relay_has_delivered_all(&run->session.relay))
        return point_to_daemon();
    if (!recording_finish(recording, run->session.scratch, &run->symbols, err))
        return false;
    if (!recording->all.coverage.profiles)
        return !run->exporter ||
               err_set(err, ERR_NOT_FOUND, "no process was sampled, so %s was not written", run->output.path);
    return run->exporter ? write_output(run, err) : summary_print(recording, run->symbols, err);
}

/* Whoever reads the command's output, or writes its input, must see it closed when the command closes it. From here on
 * our own standard output is standard error. */
static void leave_streams_to_command(const struct run *run) {
    SCOPED(fd_scoped) int nothing = open("/", O_PATH | O_CLOEXEC);
    if (nothing >= 0)
        dup2(nothing, STDIN_FILENO);
    if (!run->exporter || !output_is_standard(run->output.path))
        dup2(STDERR_FILENO, STDOUT_FILENO);
}

/* The command keeps the limit that it was given. */
static void raise_descriptor_limit(void) {
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors.rlim_max, descriptors.rlim_max});
}

/* False only before the command has started. *shown says whether all went well afterwards. */
static bool profile_command(struct run *run, bool *shown, struct err *err) {
    struct program_verdict verdict;
    int exit_timeout_ms;
    if (!environment_exit_timeout(&exit_timeout_ms, err) || !read_export_options(run, err) ||
        !connection_find_socket(run->options, run->daemon_socket, err))
        return false;
    const char *daemon_socket = run->daemon_socket[0] ? run->daemon_socket : NULL;
    bool daemon_reads = daemon_socket && !run->exporter && local_daemon_is_there(daemon_socket);
    program_examine(run->argv[0], &verdict);
    bool uses_agent = verdict.is_memprof && daemon_reads;
    if ((!daemon_reads && !session_open(&run->session, run->options, daemon_socket, err)) ||
        !environment_prepare(run->options, run->argv[0], daemon_reads ? daemon_socket : run->session.socket,
                             uses_agent ? "libmemprofd-agent.so" : "libmemprofd-sampler.so", err))
        return false;
    if (verdict.obstacle && !uses_agent)
        command_say("warning: %s %s", verdict.path, verdict.obstacle);
    if (!child_start(run->argv, err))
        return false;
    environment_drop_preload();
    leave_streams_to_command(run);
    raise_descriptor_limit();
    if (daemon_reads) {
        while (child_wait(-1, TIME_NONE))
            ;
        if (!local_daemon_flush(daemon_socket, exit_timeout_ms))
            command_say("warning: the daemon has not stored the last reports yet, so its answers may lack them");
        return point_to_daemon();
    }
    session_follow(&run->session, exit_timeout_ms);
    if (!(*shown = show_recording(run, err)))
        command_say("%s", err->msg);
    return true;
}

static bool run_run(const struct command *command, const struct invocation *invocation, struct err *err) {
    (void)command;
    size_t count = invocation->operands.len;
    if (!count)
        return err_set(err, ERR_USAGE, "name the command to run, as in: memprofctl run -- ./shop");
    char **argv = calloc(count + 1, sizeof *argv);
    if (!argv)
        return err_nomem(err);
    struct run run = {&invocation->options, memcpy(argv, invocation->operands.at, count * sizeof *argv),
                      .session = SESSION_INIT};
    bool shown = true, started = profile_command(&run, &shown, err);
    run_deinit(&run);
    free(argv);
    if (!started)
        return false;
    if (!shown && child_has_succeeded())
        exit(EXIT_FAILURE);
    child_imitate_end();
}

const struct command command_run = {
    .name = "run",
    .group = GROUP_SEND,
    .summary = "run any program, and profile its heap",
    .details = "It preloads the sampler into the command and its children, passes signals on, and ends with the "
               "command's status. The profiles go to the daemon if there is one. Otherwise the top functions are "
               "printed on standard error at the end. -o writes a file in either case; without --format, its suffix "
               "decides, and without --metric it shows what was allocated.",
    .operands = "[--] COMMAND [ARG...]",
    .runs_operands = true,
    .example = "memprofctl run -o heap.html -- ./shop --port 8080",
    .options = {environment_params, output_params, run_params, export_params},
    .run = run_run,
};
