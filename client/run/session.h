/* A `run` that reads the samplers' tables itself, in a scratch folder. */
#pragma once

#include "client/run/recording.h"
#include "client/run/relay.h"
#include "lib/scrape/scraper.h"

/* Start from SESSION_INIT, and end it even after a failure. */
struct run_session {
    char scratch[PATH_MAX];
    char socket[PATH_MAX]; /* for the samplers' MEMPROFD_SOCKET */
    struct scraper *scraper;
    struct recording recording;
    struct relay relay;
    const char *last_warning;
    size_t left_running; /* processes, when the command had ended */
};

#define SESSION_INIT {.recording = RECORDING_INIT}

/* `daemon_socket` is as in struct relay. */
bool session_open(struct run_session *session, const struct params *options, const char *daemon_socket,
                  struct err *err);
void session_deinit(struct run_session *session);
/* Reads until the command has ended, and then takes a last report of any process that it has left running. */
void session_follow(struct run_session *session, int exit_timeout_ms);
