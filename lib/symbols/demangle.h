/* C++ linkage names as people read them. Thread: any. */
#pragma once

enum demangle_style {
    DEMANGLE_FULL,     /* "void shop::add<int>(int const&)" */
    DEMANGLE_NAME_ONLY /* "shop::add<int>": no return type, parameters or clone suffix */
};

/* A string that the caller frees, or NULL when memory is short. A name that is not mangled, is damaged, or would
 * take unreasonable room comes back as it is. */
char *demangle(const char *name, enum demangle_style style);
