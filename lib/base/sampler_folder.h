/* Where samplers and their reader meet: a folder with a random name inside SOCKET.tables. Only those who may connect
 * to the socket can list SOCKET.tables and so learn that name. Anyone who knows it can make a table there, which a
 * child needs after its parent has changed user, but cannot see the others. Nothing here allocates, and failures
 * are told by errno. */
#pragma once

#include "lib/base/build_id.h"
#include "lib/base/file.h"
#include "lib/base/times.h"

#include <sys/un.h>

#define SAMPLER_FOLDER_SUFFIX ".tables"
/* Holds the random name, for the programs that a command starts after it has changed user. */
#define SAMPLER_FOLDER_VARIABLE "MEMPROFD_TABLES"
/* Beside the reader's socket, the folder holds files whose names start with one of these. */
#define SAMPLER_SOCKET_NAME "socket"
#define SAMPLER_TABLE_PREFIX "table-"     /* and a random name */
#define SAMPLER_SPARES_PREFIX "spare-"    /* and a random name */
#define SAMPLER_WAITING_PREFIX "waiting-" /* and a number: one for each table that no reader has heard of */
#define SAMPLER_OFFERED_PREFIX "offered-" /* and a build id: the reader got its files at this file's time */

enum { SAMPLER_RANDOM_BYTES = 16, SAMPLER_WAITING_MAX = 4096 };
#define SAMPLER_OFFER_LASTS_MS (10 * MINUTE_MS)

/* Descriptors that wait in a socket count against their sender's user, who can pass none beyond RLIMIT_NOFILE. The
 * product of these two stays well below its usual 1,024. */
enum { ANNOUNCEMENT_BACKLOG = 16, ANNOUNCEMENT_MAX_FILES = 32 };

enum announced_file { ANNOUNCED_SMAPS, ANNOUNCED_PAGEMAP, ANNOUNCED_BINARY, ANNOUNCED_PART };

/* The one message on a connection to the reader's socket. A descriptor goes along for each of its files. If it names
 * no table, the reader sends a byte at once, and closes the connection when all that has ended so far is stored. */
struct announcement {
    char table[sizeof SAMPLER_TABLE_PREFIX + SAMPLER_RANDOM_BYTES];
    struct {
        uint8_t kind; /* enum announced_file */
        struct build_id build_id;
    } files[ANNOUNCEMENT_MAX_FILES];
};

/* Gives the folder's path. The second makes the folder if there is none. */
bool sampler_folder_look_up(const char *socket, char out[static PATH_MAX]);
bool sampler_folder_find(const char *socket, char out[static PATH_MAX]);
/* Writes SAMPLER_RANDOM_BYTES characters and a NUL. */
bool sampler_random_name(char *out);
/* Whether the reader has lately got the files of this build id. */
bool sampler_was_offered(int folder, const struct build_id *build_id);
void sampler_mark_offered(int folder, const struct build_id *build_id);
/* It leads through the descriptor, so it is short, and the kernel's list of sockets does not give the name away. */
struct sockaddr_un sampler_socket_address(int folder);
/* A connection to the reader, or -1. It never waits: errno is EAGAIN if the reader is behind. */
int sampler_connect(int folder);
