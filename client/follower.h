/* Follows one file of a dump folder: sends what is complete and not yet acknowledged. It keeps nothing on disk, as
 * the daemon recognizes what it is sent twice. */
#pragma once

#include "client/command.h"
#include "client/sender.h"
#include "lib/base/hash.h"

#include <sys/stat.h>

/* What is known of one file. Start from zero. */
struct followed {
    struct stat seen;  /* at the last look */
    int64_t steady_ms; /* monotonic time since which it has not changed */
    bool finished;     /* there is nothing more to do until it changes */
    bool closed;       /* its writer was seen to close it, and has not written since */
    uint64_t acknowledged_bytes;
    uint64_t last_dump_start; /* the last acknowledged dump and its hash tell a file that grew from a new one */
    struct hash128 last_dump_hash;
};

struct follower {
    const struct invocation *invocation;
    struct sender *sender;
    struct connection *connection;
    bool delete_sent;
    bool has_leases; /* on that file system, they tell whether a file is open */
    dev_t lease_device;
};

/* Looks at the file once, and sets file->finished unless it is worth another look soon. It reports a refused file
 * itself, and fails only if the daemon cannot take anything now. */
bool follower_visit(struct follower *follower, const char *path, struct followed *file, struct err *err);
