/* Every system call that the sampler makes, by itself or through libc. */
#pragma once

#include "lib/runtime/sampler/bpf.h"

#include <stddef.h>

/* What the sampler needs system calls for. */
enum sandbox_need {
    NEED_COUNTING = 1 << 0, /* to take a sample, in a table that exists */
    NEED_ADVICE = 1 << 1,   /* to keep its own memory small */
    NEED_START = 1 << 2,
    NEED_FILES = 1 << 3,   /* to make a table that the reader finds, and to look at paths */
    NEED_SOCKET = 1 << 4,  /* to hand descriptors to the reader */
    NEED_MESSAGE = 1 << 5, /* to write to standard error */
    NEED_FOLDERS = 1 << 6, /* to make the tables' folder */
    NEED_TOUCH = 1 << 7,
    NEED_CHILD = 1 << 8, /* to try the others */
    NEEDS_ALL = (1 << 9) - 1,
    NEEDS_TO_REPORT = NEED_COUNTING | NEED_START | NEED_FILES,
};

/* With which pages_are_readable() asks the kernel. */
enum { NO_SUCH_SIGNAL_OPERATION = 99 };

extern const struct needed_call {
    enum sandbox_need need;
    struct system_call call;
    bool is_untried; /* a child cannot make it without effect; otherwise its ANY arguments make it fail */
} sandbox_calls[];
extern const size_t sandbox_call_count;
