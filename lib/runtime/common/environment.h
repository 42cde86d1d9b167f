/* Some servers upgrade by forking and running their own program again with an emptied environment, as nginx does on
 * USR2. The variables that load and set up the profiler are kept here, so that a hook of exec can put them back. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

enum { KEPT_VARIABLES_MAX = 32 };

struct kept_environment {
    char program[PATH_MAX];
    char *variables[KEPT_VARIABLES_MAX]; /* point into text, since a server may write its title over the originals */
    size_t count;
    char *imposed; /* NULL, or the only one to add, for any program that loads the profiler */
    char text[16384];
};

/* Fills the zeroed *out, before main() runs. */
void environment_keep(struct kept_environment *out);
/* For an exec: whether the environment lacks something. It does if the same program is run without LD_PRELOAD, or any
 * with it while a variable is imposed. `environment` may be NULL. */
bool environment_is_lost(const struct kept_environment *kept, const char *path, char *const *environment);
/* How many pointers environment_restore() needs. The caller takes them from its stack, which is safe after vfork(). */
size_t environment_room(const struct kept_environment *kept, char *const *environment);
/* Returns `room`, filled with the environment and each kept variable that it lacks. */
char **environment_restore(const struct kept_environment *kept, char *const *environment, char **room);
