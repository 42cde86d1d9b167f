#include "client/run/session.h"

#include "client/command.h"
#include "client/run/child.h"
#include "lib/base/folder.h"

#include <unistd.h>

static void complain(void *context, const char *who, const struct err *err) {
    (void)context;
    command_say("warning: %s: %s", who, err->msg);
}

/* A command may start many processes that are all alike. */
static void warn(void *context, const struct envelope *names, const char *text) {
    struct run_session *session = context;
    if (text != session->last_warning)
        command_say("warning: %.80s (pid %u): %s", names->facts.command, names->facts.pid, text);
    session->last_warning = text;
}

/* Tables are best kept in memory, where nothing writes them back. */
static bool make_scratch(char out[static PATH_MAX], struct err *err) {
    const char *const places[] = {"/dev/shm", getenv("TMPDIR"), P_tmpdir};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (places[i] && places[i][0] == '/' && path_format(out, err, "%s/memprofctl-XXXXXX", places[i]) &&
            mkdtemp(out))
            return chmod(out, S_IRWXU | S_IXGRP | S_IXOTH) == 0 || err_errno(err, "cannot set the mode of %s", out);
    out[0] = '\0';
    return err_errno(err, "cannot make a folder in " P_tmpdir);
}

bool session_open(struct run_session *session, const struct params *options, const char *daemon_socket,
                  struct err *err) {
    return relay_init(&session->relay, options, daemon_socket, session->scratch, err) &&
           make_scratch(session->scratch, err) && path_format(session->socket, err, "%s/run", session->scratch) &&
           scraper_open(&(struct scraper_options){session->socket, .socket_group = getegid(), .complain = complain,
                                                  .warn = warn, .context = session},
                        &session->scraper, err);
}

void session_deinit(struct run_session *session) {
    scraper_close(session->scraper);
    relay_deinit(&session->relay);
    recording_deinit(&session->recording);
    if (session->scratch[0])
        folder_remove(session->scratch);
}

static int64_t step(struct run_session *session, bool is_last) {
    struct scraped_list read = TAILQ_HEAD_INITIALIZER(read);
    int64_t delay_ms = scraper_step(session->scraper, &read);
    if (!TAILQ_EMPTY(&read))
        delay_ms = 0;
    for (struct scraped *scraped; (scraped = TAILQ_FIRST(&read));) {
        struct err err;
        bool is_report = scraped->file < 0;
        if (!(is_report ? recording_add(&session->recording, scraped, is_last, &err)
                        : binaries_keep(&session->recording.binaries, scraped, &err)))
            complain(NULL, is_report ? scraped->envelope.process : scraped->path, &err);
        else if (is_report)
            relay_add(&session->relay, scraped);
        session->left_running += is_last && is_report && !scraped->envelope.end && !scraped->envelope.peak;
        TAILQ_REMOVE(&read, scraped, link);
        scraper_release(session->scraper, scraped);
    }
    return delay_ms;
}

/* Reading comes first, as the tables that can wait for it are limited. */
static int64_t step_and_relay(struct run_session *session) {
    int64_t delay_ms = step(session, false);
    int64_t relay_ms = delay_ms ? relay_step(&session->relay, &session->recording.binaries) : TIME_NONE;
    return relay_ms != TIME_NONE && (delay_ms == TIME_NONE || relay_ms < delay_ms) ? relay_ms : delay_ms;
}

void session_follow(struct run_session *session, int exit_timeout_ms) {
    while (child_wait(scraper_fd(session->scraper), step_and_relay(session)))
        ;
    scraper_wind_up(session->scraper);
    while (step(session, true) != TIME_NONE)
        ;
    if (session->left_running)
        command_say("warning: the command has left %s running, which this profile follows no further. Keep a server "
                    "in the foreground, or start memprofd and leave out -o",
                    text_of_many(session->left_running, "process").s);
    relay_finish(&session->relay, &session->recording.binaries, exit_timeout_ms);
}
