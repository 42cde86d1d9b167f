/* The path of a module without a build id may start with a note on why it has none:
 *
 *     [no build id]/usr/bin/shop         the file was linked without one
 *     [replaced by HEX]/usr/bin/shop     another build, with that id, has been written over the file that ran
 *     /usr/bin/shop                      the file was not there to be read
 */
#pragma once

#include <stdbool.h>
#include <string.h>

/* What follows it in a raw MemProf dump's module is no path. */
#define MODULE_NOTE_NO_BUILD_ID "[no build id"
#define MODULE_NOTE_REPLACED "[replaced by "

static inline bool module_path_has_note(const char *path, const char *note) {
    return strncmp(path, note, strlen(note)) == 0;
}

static inline const char *module_path_without_note(const char *path) {
    const char *end = path[0] == '[' ? strstr(path, "]/") : NULL;
    return end ? end + 1 : path;
}
