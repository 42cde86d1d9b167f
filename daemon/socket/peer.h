/* Who is at the other end of a Unix socket, and what they may do. */
#pragma once

#include "daemon/settings.h"
#include "lib/profile/envelope.h"

#include <sys/types.h>

struct peer {
    pid_t pid;
    uid_t uid;
    VEC(gid_t) groups; /* the primary one too */
    /* What stands in for the envelope of bare dumps. Both are "" until peer_identify(). */
    char program[SERVICE_MAX_BYTES + 1], process[PROCESS_MAX_BYTES + 1];
};

/* *out starts zeroed, and the caller ends it even after a failure. */
bool peer_init(struct peer *out, int socket, struct err *err);
/* Adds the groups that the user database gives its user. It may wait for a directory service. */
bool peer_add_users_groups(struct peer *peer, struct err *err);
void peer_deinit(struct peer *peer);
/* Looks the process up, so call it while that still lives. One that is gone is the program "unknown". */
void peer_identify(struct peer *peer);

struct access_rule {
    unsigned right;
    enum { ACCESS_ANYONE, ACCESS_USER, ACCESS_GROUP } kind;
    id_t id;
};

/* allow-send, allow-read and allow-admin, with their names looked up. A zeroed one admits root and ourselves. */
struct access {
    VEC(struct access_rule) rules;
};

/* *out starts zeroed, and the caller ends it even after a failure. */
bool access_init(struct access *out, const struct settings *settings, struct err *err);
void access_deinit(struct access *access);
/* A sum of enum right. */
unsigned access_rights(const struct access *access, const struct peer *peer);
