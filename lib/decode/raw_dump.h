/* A raw MemProf dump, versions 3 to 5, read where it lies. It has a header, then sections of segments, of statistics
 * (MIBs) and of stacks. Each MIB is a row, and two rows may have equal stacks. */
#pragma once

#include "lib/decode/raw_memprof.h"
#include "lib/profile/profile.h"

/* Where a MIB holds a field. */
struct mib_field {
    enum field field;
    uint8_t offset, bytes;
};

static const struct mib_field mib_fields[] = {
    {FIELD_ALLOC_OBJECTS, 0, 4},
    {FIELD_ACCESSES, 4, 8},
    {FIELD_MIN_ACCESSES, 12, 8},
    {FIELD_MAX_ACCESSES, 20, 8},
    {FIELD_ALLOC_BYTES, 28, 8},
    {FIELD_MIN_SIZE, 36, 4},
    {FIELD_MAX_SIZE, 40, 4},
    {FIELD_LIFETIME_MS, 52, 8},
    {FIELD_MIN_LIFETIME_MS, 60, 4},
    {FIELD_MAX_LIFETIME_MS, 64, 4},
    {FIELD_DENSITY, 100, 8},
    {FIELD_MIN_DENSITY, 108, 4},
    {FIELD_MAX_DENSITY, 112, 4},
    {FIELD_LIFETIME_DENSITY, 116, 8},
    {FIELD_MIN_LIFETIME_DENSITY, 124, 4},
    {FIELD_MAX_LIFETIME_DENSITY, 128, 4},
};

enum { MIB_BYTES_V3 = 132 }; /* which hold all of those */

static inline uint64_t mib_value(const uint8_t *mib, struct mib_field field) {
    return field.bytes == sizeof(uint32_t) ? load_u32le(mib + field.offset) : load_u64le(mib + field.offset);
}

/* A dump has millions of addresses but few distinct ones. */
struct known_pc {
    uint64_t pc, location_hash; /* the hash is little-endian, and 0 in a free slot */
};

/* It borrows the dump's bytes and the table. A zeroed one can be ended. */
struct raw_dump {
    struct build_id build;             /* of the main program */
    uint64_t layout;                   /* see layout.h */
    VEC(const uint8_t *) mibs, stacks; /* by row; a stack is a depth, and that many addresses */
    const uint8_t *end;                /* of the input */
    size_t addresses;                  /* in all stacks */
    struct stack_table *table;         /* gets the modules and locations of the stacks that are asked for */
    VEC(struct raw_segment) segments;  /* by start */
    struct known_pc *known;
    uint32_t *known_locations; /* by slot of `known` */
    size_t known_count, known_mask;
    bool is_part;          /* it borrows the rows and segments too */
    bool has_cut;          /* a stack that is too deep has been hashed */
    uint32_t cut_location; /* from then on */
};

void raw_dump_deinit(struct raw_dump *dump);
/* Checks the whole dump and steps `input` over it. *dump starts zeroed, and is ended even after a failure. */
bool raw_dump_init(struct raw_dump *dump, struct cursor *input, uint64_t max_bytes, struct stack_table *table,
                   struct err *err);
/* The same rows over another table, for another thread. *part is ended even after a failure, and before the whole. */
bool raw_dump_init_part(struct raw_dump *part, const struct raw_dump *whole, struct stack_table *table,
                        struct err *err);
/* Has the whole know the addresses that the part has met, as if it had hashed those rows itself. */
bool raw_dump_join_part(struct raw_dump *whole, const struct raw_dump *part, struct err *err);
/* Gives what stack_table_hash() would for the stacks of rows from `first` on, without adding them to the table. */
bool raw_dump_hash_stacks(struct raw_dump *dump, size_t first, size_t count, struct hash128 *out, struct err *err);
/* Writes the raw_dump_depth() locations of a row that has been hashed. Thread: any. */
void raw_dump_locations(const struct raw_dump *dump, size_t row, uint32_t *out);
/* Adds the stack of a row that has been hashed. */
bool raw_dump_add_stack(struct raw_dump *dump, size_t row, struct hash128 hash, uint32_t *id, struct err *err);

static inline size_t raw_dump_depth(const struct raw_dump *dump, size_t row) {
    uint64_t depth = load_u64le(dump->stacks.at[row]);
    return depth < STACK_MAX_DEPTH ? depth : STACK_MAX_DEPTH;
}
