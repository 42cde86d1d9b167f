/* What a sender says about a dump. proto/memprofd.proto explains each member. */
#pragma once

#include "lib/base/build_id.h"
#include "lib/base/intern.h"
#include "lib/base/names.h"
#include "lib/base/process.h"
#include "lib/base/times.h"

enum { VIA_MAX = 16 };

/* The build id of a file that a dump names by path alone. */
struct mapped_file {
    const char *path;
    struct build_id build_id;
};

/* Start from ENVELOPE_INIT. The strings are the envelope's own: set them through the functions below. */
struct envelope {
    const char *service;
    VEC(struct label) labels; /* sorted by key, each key once */
    const char *process;      /* "": unknown */
    bool inferred;            /* `process` is only what the file's name or the client's address suggests */
    const char *sender;       /* the host that found the dump, or "" */
    uint64_t folder;          /* a hash of the folder of its file, or 0 */
    const char *file_name;
    bool has_sequence;
    uint64_t sequence;
    int64_t time_ms;          /* stated by the sender, or TIME_NONE */
    int64_t file_time_ms;     /* used if neither sender nor dump states a time, or TIME_NONE; no part of the identity */
    int64_t interval_ms;      /* 0: not declared */
    uint64_t position;        /* offset in its file of the first byte sent */
    enum process_end end;     /* unless END_NONE, this is the process's last report */
    bool peak;                /* the heap at its highest between two reports */
    bool paired;              /* two MemProf dumps that make one profile: totals, then live objects */
    bool differenced;         /* the alloc values are differences, although the format's are counters */
    uint64_t dropped;         /* dumps that this process's agent has given up so far */
    uint64_t inherited_bytes; /* of a dump from the moment of the fork, which ends the payload */
    uint64_t via[VIA_MAX];    /* the collectors that it has passed, the latest first */
    size_t via_len;
    bool resent; /* a collector has delivered it before */
    struct process_facts facts;
    struct memory_figures memory;
    VEC(struct mapped_file) mapped_files;
    struct string_set strings;
};

#define ENVELOPE_INIT                                                                                                  \
    {.service = "",                                                                                                    \
     .process = "",                                                                                                    \
     .sender = "",                                                                                                     \
     .file_name = "",                                                                                                  \
     .time_ms = TIME_NONE,                                                                                             \
     .file_time_ms = TIME_NONE,                                                                                        \
     .facts = PROCESS_FACTS_INIT}

void envelope_deinit(struct envelope *envelope);
/* Overwrites *out, which the caller ends even after a failure. */
bool envelope_copy(struct envelope *out, const struct envelope *from, struct err *err);

/* Each checks its text and keeps a copy. */
bool envelope_set_service(struct envelope *envelope, const char *service, struct err *err);
bool envelope_set_process(struct envelope *envelope, const char *process, struct err *err);
bool envelope_set_sender(struct envelope *envelope, const char *sender, struct err *err);
bool envelope_set_file_name(struct envelope *envelope, const char *file_name, struct err *err);
bool envelope_set_host(struct envelope *envelope, const char *host, struct err *err);
/* A command line may hold any bytes, so escape it to show it. A long one is cut. */
bool envelope_set_command(struct envelope *envelope, const char *command, struct err *err);
/* An empty value means that the label is absent. A key given twice with different values is refused. */
bool envelope_add_label(struct envelope *envelope, const char *key, const char *value, struct err *err);
/* The same for "KEY=VALUE"; spaces around either are dropped. */
bool envelope_add_label_text(struct envelope *envelope, const char *text, struct err *err);
bool envelope_add_mapped_file(struct envelope *envelope, const char *path, const struct build_id *build_id,
                              struct err *err);
