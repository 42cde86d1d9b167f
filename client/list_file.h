/* A file that people write with one item a line. */
#pragma once

#include "lib/base/err.h"

typedef bool list_item_fn(void *context, const char *item, struct err *err);

/* Visits each line without the spaces around it, except empty ones and those that start with #. An error gets the
 * file's name and the line's number. */
bool list_file_read(const char *path, list_item_fn *visit, void *context, struct err *err);
