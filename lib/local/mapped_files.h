/* jemalloc's and gperftools' dumps name their binaries by path alone. This finds the build ids on the host that made
 * the dump, for the files that are provably still the ones that ran. Thread: any, at the same time. */
#pragma once

#include "lib/profile/envelope.h"

/* Remembers each file across dumps. */
struct mapped_files;

/* Gets a sentence about a file, once however many dumps map it, and from one thread at a time. It holds users' text. */
typedef void mapped_files_warn_fn(void *context, const char *message);

/* `binaries` are the user's --binary files, which may stand in for a mapped file that is gone or has changed. The list
 * ends with NULL, or is NULL, and is borrowed until the end. */
bool mapped_files_create(const char *const *binaries, mapped_files_warn_fn *warn, void *context,
                         struct mapped_files **out, struct err *err);
void mapped_files_destroy(struct mapped_files *files);

/* Adds the dump's executable files to envelope->mapped_files, and warns of each that its stacks use but that has
 * changed or is gone. If one is still in place, the envelope's sender becomes its host. Other formats are left alone.
 * `written_ms` is the dump's modification time, or TIME_NONE for a
 * pipe. A file's trouble is no failure. */
bool mapped_files_read(struct mapped_files *files, struct bytes dump, int64_t written_ms, struct envelope *envelope,
                       struct err *err);
/* The file in which that build id was found, for a Receipt that wants it, or NULL. It lives as long as `files`. */
const char *mapped_files_path(struct mapped_files *files, const struct build_id *build_id);
