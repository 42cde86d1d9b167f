/* The loaded files that stacks have passed through. A module is told by its build id each time that it is met, so one
 * that is loaded where another was gets a number of its own. Thread: under the sampler's lock. */
#pragma once

#include "lib/base/build_id.h"
#include "lib/runtime/sampler/table.h"

#include <limits.h>
#include <link.h>

/* A module as it lies in memory now. */
struct loaded_module {
    uintptr_t start, end, bias;
    const uint8_t *eh_frame_header; /* or NULL */
    uint32_t number;                /* TABLE_NO_MODULE if the table is full */
};

struct module_record {
    uint64_t key;
    struct build_id build_id;
    bool is_program;
    uint32_t record, record_bytes;
    uint32_t files_offered; /* how far the offer of its files to the reader has come */
};

/* False if the address is in no module. It takes none of the loader's locks. */
bool modules_find(uintptr_t address, struct loaded_module *out);
/* Adds all that are loaded. Only while the program has one thread. */
void modules_add_loaded(void);
/* NULL past the last. */
struct module_record *modules_at(size_t number);
void module_path(const struct module_record *module, char out[static PATH_MAX]);
/* In a forked child, whose table is new. */
bool modules_inherit(const struct sample_table *parent);
