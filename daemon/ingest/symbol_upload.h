/* A symbol file that is on this host already. */
#pragma once

#include "daemon/upload.h"

/* For an upload from upload_symbols() that states the file's size: in place of its bytes and of upload_end(). The
 * descriptor stays the caller's. */
bool upload_take_file(struct upload *base, int fd, struct err *err);
