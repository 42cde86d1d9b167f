/* What a dump's file tells of its process, apart from its content. dump_identify() completes it. */
#pragma once

#include "lib/profile/envelope.h"

/* Puts into the envelope this host as the sender, the file's name and folder, the sequence number in the name and,
 * unless the envelope states a process, the one in the name. `path` is NULL for what is no file. `head` is the start
 * of the dump: eight bytes are enough. */
bool file_origin_read(const char *path, struct bytes head, struct envelope *envelope, struct err *err);
