/* Runs a seccomp filter as the kernel would, to learn what it does with a system call before that is made. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>

/* An argument that differs from call to call, such as a descriptor or a pointer. It is also no valid one. */
#define ANY (-2L)

struct system_call {
    int number;
    long args[6];
};

/* False also if the answer depends on an argument that is ANY or on the caller's address, or if the filter is invalid.
 */
bool bpf_allows(const struct sock_fprog *filter, const struct system_call *call);
