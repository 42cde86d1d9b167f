/* Tells from a program's file, before it runs, whether the sampler can see its heap. */
#pragma once

#include <limits.h>
#include <stdbool.h>

struct program_verdict {
    char path[PATH_MAX];  /* of the file that was read; "" if none was found */
    const char *obstacle; /* NULL, or the rest of a sentence that starts with the path, and what to do */
    bool is_memprof;      /* it was built with -fmemory-profile, so the agent can serve it */
};

/* `name` is looked up as execvp() does. A script stands for its interpreter. */
void program_examine(const char *name, struct program_verdict *out);
