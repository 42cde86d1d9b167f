/* How LLVM names a function in a profile. */
#pragma once

#include <stdint.h>

/* The first eight bytes of the name's MD5, little-endian. */
uint64_t guid_of(const char *name);
/* The same after cutting a final ".llvm.N" and then a final ".part.N", as is done to names from DWARF. */
uint64_t guid_of_canonical(const char *name);
