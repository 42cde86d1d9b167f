/* Steps through a copy of a sampler's table (lib/base/sampler_table.h), which may hold anything. */
#pragma once

#include "lib/base/build_id.h"
#include "lib/base/sampler_table.h"

struct sampler_record {
    enum table_record_kind kind;
    size_t offset;
    const char *text;         /* of a name, or a module's path */
    struct build_id build_id; /* of a module */
    bool is_program;          /* a module that is no library */
    struct bytes content;     /* of a stack or a mapping, with at least the bytes of its struct */
};

/* Leaves *records at the first record, and ending with the last. */
bool sampler_records_open(struct bytes copy, struct table_header *header, struct cursor *records, struct err *err);
/* While cursor_left(). *out borrows from the copy. */
bool sampler_records_next(struct cursor *records, struct sampler_record *out, struct err *err);
