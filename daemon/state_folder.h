/* The state folder, apart from what the store and the symbols keep in it. Thread: any. */
#pragma once

#include "lib/base/file.h"

/* Creates the folder if need be, takes it for this process, and clears what a crash left in its scratch space. The
 * lock lasts until *lock_fd is closed. */
bool state_folder_lock(const char *dir, int *lock_fd, struct err *err);
/* A file without a name, open for writing and reading. */
bool state_folder_spool(const char *dir, FILE **out, struct err *err);
