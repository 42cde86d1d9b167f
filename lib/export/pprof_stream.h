/* Writes a gzipped pprof Profile one member at a time, so that it never has to be whole in memory. Once a call has
 * failed the others do nothing, and pprof_stream_finish() says why. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/intern.h"
#include "proto/pprof.pb-c.h"

#include <stdio.h>
#include <zlib.h>

struct pprof_stream {
    FILE *out;
    z_stream deflater;
    struct buf pending;
    struct string_set strings;
    struct err err;
    bool failed;
    int write_errno; /* of the first write that failed, on whichever thread */
};

/* The caller ends the stream even after a failure, and checks `out` for write errors. */
bool pprof_stream_init(struct pprof_stream *stream, FILE *out, struct err *err);
void pprof_stream_deinit(struct pprof_stream *stream);

/* The text's index in the string table. */
int64_t pprof_stream_string(struct pprof_stream *stream, const char *text);
/* Adds the members that `part` has: protobuf reads messages that follow each other as their merger. */
void pprof_stream_put(struct pprof_stream *stream, const Pprof__Profile *part);
/* The same for members that are packed already. */
void pprof_stream_put_packed(struct pprof_stream *stream, struct bytes members);
/* Adds the string table and ends the file. */
bool pprof_stream_finish(struct pprof_stream *stream, struct err *err);
