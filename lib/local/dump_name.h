/* What the name of a dump's file tells of the process that wrote it.
 *
 *     PREFIX.PID.SEQ.KIND.heap    jemalloc      process HOST/PID, sequence SEQ
 *     PREFIX.SEQ.heap             gperftools    process HOST/PREFIX, sequence SEQ
 *     PREFIX.PID[.SUFFIX]         raw MemProf   process HOST/PID
 */
#pragma once

#include "lib/profile/envelope.h"

/* Sets the envelope's process, unless it has one, and its sequence, as far as the path's base name gives them.
 * `head` is the start of the file: eight bytes are enough. */
bool dump_name_read(const char *path, struct bytes head, struct envelope *envelope, struct err *err);
