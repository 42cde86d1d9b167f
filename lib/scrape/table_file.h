/* Where a table lies: in a file of its own, or in one of spare tables (lib/base/sampler_table.h). A spare one goes by
 * the name FILE.PLACE. */
#pragma once

#include "lib/base/sampler_folder.h"
#include "lib/base/sampler_table.h"

enum { TABLE_FILE_NAME_BYTES = sizeof((struct announcement){0}.table) };
enum { TABLE_NAME_BYTES = TABLE_FILE_NAME_BYTES + sizeof ".255" };

struct table_place {
    char file[TABLE_FILE_NAME_BYTES];
    unsigned spare; /* 0 for a file of its own */
};

/* False if no table can have that name. */
bool table_place_parse(const char *name, struct table_place *out);
/* Follows no link, and opens nothing but a regular file with one name. -1 on failure, which errno tells. */
int table_file_open(int folder, const char *file, int mode, struct stat *status);
/* Whether a process still has the table, in this open file. */
bool table_is_held(int fd, unsigned spare);
/* Once it has been read for the last time. The place of a spare one becomes free when its process has ended. */
void table_remove(int folder, const char *name);

bool spares_have_name(const char *file);
/* Calls `visit` with the name of each table in the file. False if it is gone, or was removed since nobody needs it. */
bool spares_visit(int folder, const char *file, void (*visit)(void *context, const char *name), void *context);
