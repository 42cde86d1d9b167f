/* What a binary shows of one call instruction, beyond its frames. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The numbers are stored. */
enum call_flag {
    CALL_KNOWN = 1 << 0, /* the binary lists a call there; without that only CALL_CODE_READ can be set */
    CALL_TAIL = 1 << 1,  /* a jump, which leaves no frame */
    CALL_NEW = 1 << 2,   /* to an operator new */
    CALL_MALLOC = 1 << 3,
    CALL_INDIRECT = 1 << 4,
    CALL_LANDING_PAD = 1 << 5,     /* an exception has something to clean up there */
    CALL_CODE_READ = 1 << 6,       /* the code was read too, so landing pads are known */
    CALL_NOT_CLANG = 1 << 7,       /* another compiler made it */
    CALL_MAYBE_BY_NAME = 1 << 8,   /* it may be `operator new(n)` spelled out, under a clang that cannot rewrite that */
    CALL_TO_OWN_FUNCTION = 1 << 9, /* its target has DWARF in the same binary */
};

struct call_facts {
    uint64_t callee; /* its GUID, with CALL_TO_OWN_FUNCTION */
    unsigned flags;
    uint32_t function_bytes; /* the size of the function that it lies in */
    bool is_mapped;          /* it is of another version of its binary than the one that is described */
    bool stale;              /* and has no place in that one */
    bool in_tail_callee;     /* some tail call leads to that function */
    bool in_local_function;  /* that function has internal linkage */
};
