/* Finds the project's other files, in a build folder or in an installation that may have been moved. */
#pragma once

#include "lib/base/err.h"

#include <limits.h>

/* A program that lib/symbols runs. */
bool installed_find_program(const char *name, char out[static PATH_MAX], struct err *err);
/* A library for users' programs, such as "libmemprofd-cold.so". The path's folder is absolute and has no "..". */
bool installed_find_library(const char *name, char out[static PATH_MAX], struct err *err);
