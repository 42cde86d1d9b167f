/* Turns the run-time addresses of a text dump into locations that are the same in every run of the program. */
#pragma once

#include "lib/decode/decode.h"

struct code_range {
    uint64_t start, end, offset;
    enum location_kind kind; /* of its locations, which says what `offset` is */
    const char *path;
    struct build_id build_id;
    uint32_t module; /* ID_NONE until a stack uses it */
};

/* A zeroed one has no map, and keeps addresses as they are. */
struct address_space {
    VEC(struct code_range) ranges; /* sorted by start */
    struct string_set paths;
    struct build_id program;
    uint64_t vdso, stack_end; /* 0 if the map lacks it */
    uint64_t cut_from;        /* if the map lacks its end, the address at which it stops; else 0 */
};

void address_space_deinit(struct address_space *space);
/* Reads the map that ends the dump, and gives the text before it. A dump that lacks it is refused as cut off. */
bool address_space_read_map(struct address_space *space, const struct decode_input *input, struct bytes *records,
                            struct err *err);
/* The location of the call that returns to `address`. Every call must pass the same table. */
bool address_space_locate(struct address_space *space, struct stack_table *table, uint64_t address, uint32_t *id,
                          struct err *err);
