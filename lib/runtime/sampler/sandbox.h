/* Which of its system calls the sampler may make. A seccomp filter can kill the program for any other.
 *
 * A filter that the program installs is read. One that it was started under cannot be, so a child tries the calls. */
#pragma once

#include "lib/runtime/sampler/sandbox_calls.h"

/* Set for a program that is started under a filter with which the sampler is known not to work. */
#define SANDBOX_VARIABLE "MEMPROFD_SANDBOXED"

/* Once, before any system call that the loader does not make too. */
void sandbox_init(void);
/* Whether all of these needs are met. The first question about NEED_FOLDERS or NEED_TOUCH may start a child. */
bool sandbox_allows(unsigned needs);
/* The needs for which the filter lacks a call. */
unsigned sandbox_judge(const struct sock_fprog *filter);
void sandbox_forbid(unsigned needs);
