/* Sends a daemon what it lacks of one of the user's binaries. It takes only the right to send. Thread: any, each with
 * its own connection. */
#pragma once

#include "client/connection.h"
#include "lib/profile/frames.h"

struct symbol_upload {
    struct build_id build_id;
    enum symbol_quality quality; /* of what the daemon holds now */
    unsigned files_sent;
    uint64_t bytes_sent;
    bool changed;
};

/* The file is a program, a library or a separate debug file. Its debug file and the parts that its DWARF names go
 * along. A part that cannot be found is a warning on stderr and no failure. Errors name the file. */
bool symbol_upload(struct connection *connection, const char *path, struct symbol_upload *out, struct err *err);
