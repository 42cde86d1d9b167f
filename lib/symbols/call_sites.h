/* Checks return addresses against a file: in the file that really ran, each follows a call instruction. Thread: any. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* How many of these file offsets follow no call. All, if the file cannot be read; none, if its code is neither x86-64
 * nor AArch64. */
size_t call_sites_count_misfits(const char *path, const uint64_t *offsets, size_t count);
