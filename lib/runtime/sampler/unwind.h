/* Walks the calling thread's stack. It reads no address that the kernel has not shown to be readable, so a switched
 * or damaged stack ends the walk and does no harm. Thread: under the sampler's lock. */
#pragma once

#include <stdint.h>

struct registers {
    uintptr_t rip, rsp, rbp;
};

/* Those of the calling function, which must not return before the walk. */
#define REGISTERS_HERE(out)                                                                                            \
    __asm__ volatile("mov %%rbp, %2; mov %%rsp, %1; lea 0(%%rip), %%rax; mov %%rax, %0"                                \
                     : "=m"((out).rip), "=m"((out).rsp), "=m"((out).rbp)                                               \
                     :                                                                                                 \
                     : "rax")

/* The number (stacks.h) of the stack that runs from the program's call of the allocator outwards. */
uint32_t unwind_and_intern(struct registers registers);
