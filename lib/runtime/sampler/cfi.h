/* Reads .eh_frame, the call frame information that every x86-64 binary has for exceptions. It takes no lock and
 * allocates nothing. Only what a walk up the stack needs is kept: rsp, rbp and the return address. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum cfi_base {
    CFI_UNKNOWN,
    CFI_UNCHANGED, /* the caller's value is still in the register */
    CFI_RSP,
    CFI_RBP,
    CFI_CFA, /* the canonical frame address: rsp before the call */
};

/* A value is base + offset, or the word that lies there. */
struct cfi_value {
    int32_t offset;
    uint8_t base; /* enum cfi_base */
    bool loads;
};

/* How to get the caller's registers from those at one instruction. */
struct cfi_rule {
    struct cfi_value cfa, rbp, return_address;
    bool is_signal; /* the caller was interrupted, so its address is that of an instruction and not after a call */
};

/* `header` is the module's .eh_frame_hdr. If it does not cover the address, every base in *out is CFI_UNKNOWN. */
void cfi_find(const uint8_t *header, uintptr_t address, struct cfi_rule *out);
