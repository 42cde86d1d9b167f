/* How LLVM names a function in a profile. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The first eight bytes of the name's MD5, little-endian. */
uint64_t guid_of(const char *name);
/* The same after cutting a final ".llvm.N" and then a final ".part.N", as LLVM does to a name that it is given. */
uint64_t guid_of_canonical(const char *name);
/* For a name from DWARF: that of the function in the source, under which clang matches it. It also cuts what clang
 * appends to the pieces of a coroutine and to the clones of a function. */
uint64_t guid_of_source(const char *name);
/* How much of the name that leaves. */
size_t guid_source_len(const char *name);
bool guid_is_coroutine_piece(const char *name);
