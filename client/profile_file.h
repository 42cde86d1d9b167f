/* A profile on the user's side, of any format. Text is read as a stream, so it may be larger than memory. Errors name
 * the file. A zeroed one is inactive. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/file.h"
#include "lib/base/params.h"
#include "lib/memprof/indexed.h"
#include "lib/text/bolt.h"

enum profile_file_kind {
    PROFILE_FILE_MEMPROF, /* indexed, LLVM's YAML or compact text */
    PROFILE_FILE_BOLT,
    PROFILE_FILE_OTHER, /* for decode() to read or refuse */
};

struct profile_file {
    const char *name; /* the path, which is borrowed, or "standard input" */
    enum profile_file_kind kind;
    enum text_format text_format;
    struct text_input input; /* unless it is text, `head` is all of it */

    FILE *stream;
    struct buf buffer;
    struct file_content content;
};

/* "-" is standard input. The caller ends *file even after a failure. */
bool profile_file_open(struct profile_file *file, const char *path, struct err *err);
void profile_file_deinit(struct profile_file *file);

/* What a file holds beside its struct memprof. The versions are 0 for text. */
struct profile_file_facts {
    struct indexed_facts indexed;
    bool may_be_cut;
};

/* Either can be called once, for a file of its kind. They are compact_read() and bolt_convert() for any spelling. */
bool profile_file_read_memprof(struct profile_file *file, uint64_t max_bytes, struct memprof *out,
                               struct profile_file_facts *facts, struct err *err);
bool profile_file_convert_bolt(struct profile_file *file, bool compact, FILE *out, struct bolt_summary *summary,
                               struct err *err);

/* The format as options spell it: "memprof", "yaml", "compact", "bolt-yaml" or "bolt-compact". */
const char *profile_file_format(const struct profile_file *file);
/* Puts the file's name before the message in *err, and the offset after it. Is false. */
bool profile_file_blame(const struct profile_file *file, struct err *err);

/* --max-dump-size. */
extern const struct param_spec profile_file_params[];
bool profile_file_limit(const struct params *options, uint64_t *max_bytes, struct err *err);
