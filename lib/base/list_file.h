/* Text that people write with one item a line: lists of names, tokens and credentials. */
#pragma once

#include "lib/base/cursor.h"

/* `item` may be changed, and lasts for the visit. */
typedef bool list_item_fn(void *context, char *item, struct err *err);
/* Visits each line without the spaces around it, except empty ones and those that start with #. An error gets the
 * line's number. */
bool list_parse(struct bytes text, list_item_fn *visit, void *context, struct err *err);
/* The same for a file, whose name an error gets as well. */
bool list_file_read(const char *path, list_item_fn *visit, void *context, struct err *err);
