#include "lib/runtime/common/environment.h"

#include "lib/base/file.h"
#include "lib/base/vec.h"

#include <unistd.h>

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_profilers(const char *variable) {
    static const char *const starts[] = {"LD_PRELOAD=", "MEMPROFD_",   "MEMPROF_OPTIONS=", "XDG_RUNTIME_DIR=",
                                         "TCMALLOC_",   "HEAPPROFILE", "HEAP_PROFILE_"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (starts_with(variable, starts[i]))
            return true;
    /* jemalloc's has the prefix with which it was built. */
    const char *conf = strstr(variable, "MALLOC_CONF=");
    return conf && conf + strlen("MALLOC_CONF") == strchr(variable, '=');
}

void environment_keep(struct kept_environment *out) {
    if (readlink("/proc/self/exe", out->program, sizeof out->program - 1) < 0)
        return;
    char *room = out->text;
    for (char **variable = environ; variable && *variable && out->count < KEPT_VARIABLES_MAX; variable++) {
        size_t bytes = strlen(*variable) + 1;
        if (is_profilers(*variable) && bytes <= (size_t)(out->text + sizeof out->text - room)) {
            out->variables[out->count++] = memcpy(room, *variable, bytes);
            room += bytes;
        }
    }
}

static bool has_name_of(char *const *environment, size_t count, const char *variable) {
    for (size_t i = 0; i < count; i++)
        if (strncmp(environment[i], variable, strcspn(variable, "=") + 1) == 0)
            return true;
    return false;
}

static size_t count_of(char *const *environment) {
    size_t count = 0;
    while (environment && environment[count])
        count++;
    return count;
}

bool environment_is_lost(const struct kept_environment *kept, const char *path, char *const *environment) {
    struct stat next, own;
    bool preloads = has_name_of(environment, count_of(environment), "LD_PRELOAD=");
    if (kept->imposed)
        return preloads;
    /* By path, since an upgrade has replaced the file that this process runs. */
    return !preloads && stat(path, &next) == 0 && stat(kept->program, &own) == 0 && file_is_same(&next, &own);
}

size_t environment_room(const struct kept_environment *kept, char *const *environment) {
    return count_of(environment) + kept->count + 2;
}

char **environment_restore(const struct kept_environment *kept, char *const *environment, char **room) {
    size_t given = count_of(environment), count = 0;
    for (; count < given; count++)
        room[count] = environment[count];
    char *const *added = kept->imposed ? &kept->imposed : kept->variables;
    for (size_t i = 0; i < (kept->imposed ? 1 : kept->count); i++)
        if (!has_name_of(environment, given, added[i]))
            room[count++] = added[i];
    room[count] = NULL;
    return room;
}
