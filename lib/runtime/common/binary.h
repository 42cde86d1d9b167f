/* The little that is read of ELF files inside a program, without libelf. Only the host's own word size is understood.
 */
#pragma once

#include "lib/base/build_id.h"
#include "lib/base/symbol_quality.h"

#include <limits.h>

/* Start from BINARY_INIT. */
struct binary {
    int fd;
    uint64_t size;
    struct build_id build_id;
    enum symbol_quality quality;
    uint64_t strings_offset, strings_bytes; /* .debug_str, unless it is compressed */
    char debug_link[NAME_MAX + 1];          /* or "" */
};

#define BINARY_INIT {.fd = -1}

/* Ends what *binary was, and is false unless the path is a readable ELF file. */
bool binary_open(struct binary *binary, const char *path);
void binary_deinit(struct binary *binary);
/* Of the file that starts at `base` in fd, which may be the process's memory. None if it cannot be read. */
struct build_id binary_build_id(int fd, uint64_t base);
/* In the content of a PT_NOTE segment. */
struct build_id binary_find_build_id(struct bytes segment);
