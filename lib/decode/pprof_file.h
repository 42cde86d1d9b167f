/* The tables of a pprof profile, found in one pass and left where they lie. proto/pprof.proto has the fields. */
#pragma once

#include "lib/base/protobuf.h"
#include "lib/profile/stack_table.h"

/* Mappings, locations or functions, which others refer to by id. */
struct pprof_table {
    VEC(struct cursor) messages;
    struct key_set ids; /* numbered like the messages */
    bool dense;         /* the ids count 1, 2, 3..., as most writers make them */
};

/* A run of `location_ids`; a pprof location stands for several of ours if calls were inlined. */
struct pprof_chain {
    uint32_t start, count; /* count is 0 until a sample uses it */
    uint32_t first;        /* a copy of the run's first id, which is mostly its only one */
};

/* Borrows the profile's bytes. A zeroed one is empty. */
struct pprof_file {
    VEC(struct cursor) sample_types, samples;
    struct pprof_table mappings, locations, functions;
    VEC(struct bytes) strings;
    uint64_t time_ns, duration_ns;
    uint64_t drop_frames, default_type; /* strings */
    uint64_t vdso;                      /* its address, or 0 */

    struct pprof_chain *chains; /* by location */
    uint32_t *modules;          /* by mapping: the module's id plus one, or 0 until it is used */
    VEC(uint32_t) location_ids;
};

/* Whether the bytes start like a profile that is not compressed. */
bool pprof_file_recognizes(struct bytes bytes);
/* *file starts zeroed, and the caller ends it even after a failure. */
bool pprof_file_init(struct pprof_file *file, struct bytes bytes, struct err *err);
void pprof_file_deinit(struct pprof_file *file);

/* `offset` is that of the message that refers to it, for the error. */
bool pprof_file_string(const struct pprof_file *file, uint64_t index, size_t offset, struct bytes *out,
                       struct err *err);
bool pprof_file_has_string(const struct pprof_file *file, const char *text);
/* Of the main program; none if the profile does not tell. */
bool pprof_file_build_id(const struct pprof_file *file, struct build_id *out, struct err *err);
/* Reads location ids and appends what they stand for to stack[*depth]. Every call must pass the same table. */
bool pprof_file_read_stack(struct pprof_file *file, struct cursor ids, struct stack_table *table,
                           uint32_t stack[static STACK_MAX_DEPTH], size_t *depth, struct err *err);
