/* A process's address layout: where the kernel put its vDSO and its main stack. The kernel draws them at random when a
 * program starts, and they never move, so they tell one life of a process from another. */
#pragma once

#include "lib/base/hash.h"

#include <endian.h>

/* A number for the layout, or 0 if there is none to go by. An address is 0 where the dump does not show it. */
static inline uint64_t layout_of(uint64_t vdso, uint64_t stack_end) {
    /* Without randomization the vDSO lies just below the room for the stack, in every process. */
    enum { MEBIBYTE_BITS = 20, FIXED_ON_X86_64 = 0x7ffff7f, FIXED_ON_AARCH64 = 0xfffff7f };
    if (!vdso || vdso >> MEBIBYTE_BITS == FIXED_ON_X86_64 || vdso >> MEBIBYTE_BITS == FIXED_ON_AARCH64)
        return 0;
    const uint64_t addresses[] = {htole64(vdso), htole64(stack_end)};
    return hash64(addresses, sizeof addresses, 0) | 1;
}
