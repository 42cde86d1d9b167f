/* A daemon inside the test's process, spoken to through the socket protocol but without a socket. It does no
 * background work, so that a request is all that happens. Any failure of the rig itself ends the test. */
#pragma once

#include "daemon/daemon.h"
#include "lib/base/file.h"
#include "lib/base/times.h"

/* The time of every upload. */
#define RIG_TIME_MS (20000 * DAY_MS)

struct rig {
    struct daemon *daemon;
    char folder[PATH_MAX];
    struct buf output; /* of the last rig_talk() */
};

/* *rig starts zeroed, which gives it a new folder; or it is running, and is started again. */
void rig_start(struct rig *rig);
void rig_stop(struct rig *rig);
/* One connection: sends the bytes and waits until the daemon is quiet. It allocates nothing of its own. */
void rig_talk(struct rig *rig, struct bytes input);

/* What came back. */
struct heard {
    struct err err; /* cause 0 after a success; ERR_UNAVAILABLE if the connection was closed before Done */
    size_t receipts, repeats;
    struct buf file, json;
};

void heard_deinit(struct heard *heard);
/* Reads rig->output. */
struct heard rig_heard(const struct rig *rig);
/* Talks, frees the request, and reads. */
struct heard rig_ask(struct rig *rig, struct buf request);

/* Whole connections, from Hello on. The caller ends them. */
struct buf request_upload(const char *service, struct bytes dumps);
struct buf request_symbols(struct bytes file);
/* `params` end with a zeroed one. */
struct buf request_query(const char *command, const struct param *params);
