/* What push and watch share: the options that make an envelope, the sending of one file, and the symbols that the
 * daemon then wants. Thread: sender_send() from any number, each with its own connection; the rest from one. */
#pragma once

#include "client/connection.h"
#include "client/progress.h"
#include "lib/local/mapped_files.h"
#include "lib/profile/frames.h"

#include <pthread.h>

/* --service, --label, --process, --time, --interval and --binary. */
extern const struct param_spec sender_params[];

struct wanted_symbols {
    struct build_id build_id;
    enum symbol_quality held;
    bool is_main; /* it is the program that made a raw MemProf dump */
    bool settled; /* it was sent, or there is nothing better to send */
};

/* A zeroed one may be ended. */
struct sender {
    struct envelope envelope;
    VEC(const char *) binaries; /* ends with NULL */
    struct mapped_files *mapped_files;
    struct progress progress;
    atomic_bool told_of_no_build_id;
    pthread_mutex_t lock;    /* guards the rest */
    struct string_set notes; /* that the daemon has given, each of which is shown once */
    VEC(struct wanted_symbols) wanted;
};

/* An open file, and its bytes. */
struct dump_file {
    const char *path;
    int fd;
    struct bytes content;    /* its start; all of it if sender_needs_whole() */
    bool is_pipe, is_mapped; /* the second is as in struct file_content */
    uint64_t from, to;       /* the part of a regular file to send */
    int64_t written_ms;      /* TIME_NONE for a pipe */
};

/* Borrows `options`. */
bool sender_init(struct sender *sender, const struct params *options, struct err *err);
void sender_deinit(struct sender *sender);
/* Uploads the --binary files, unless the daemon has them. */
bool sender_send_binaries(struct sender *sender, struct connection *connection, struct err *err);
/* `on_receipt` gets each acknowledged dump as a new JSON object, or NULL when memory is short. */
bool sender_send(struct sender *sender, struct connection *connection, const struct dump_file *file,
                 void (*on_receipt)(void *context, json_t *receipt), void *context, struct err *err);
/* Whether a file that starts so has mapped files to be identified, is compressed, or is heaptrack's. */
bool sender_needs_whole(struct bytes head);
/* Uploads those mapped files of the dumps so far that the daemon lacks, and warns of a program without symbols. */
bool sender_send_wanted(struct sender *sender, struct connection *connection, struct err *err);

/* Whether a file that was found in a folder is a program, which lies among the dumps but is not one. */
bool sender_is_program(struct bytes content);
