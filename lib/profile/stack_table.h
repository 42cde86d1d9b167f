/* Interned modules, locations and stacks. Ids are dense, count from 0 in the order of first sight and mean nothing
 * outside their table; hashes depend on content alone and are the same in every process and on every host.
 * A zeroed table is empty and ready. A failed add leaves it usable. Thread: any number of readers, or one writer. */
#pragma once

#include "lib/base/build_id.h"
#include "lib/base/hash.h"
#include "lib/base/intern.h"

/* A deeper stack keeps its leaf end, and its last location is a stand-in named STACK_CUT_NAME. */
enum { STACK_MAX_DEPTH = 1024 };
#define STACK_CUT_NAME "[outer frames cut]"

/* A mapped file. The build id identifies it, or the path where there is none. */
struct module {
    struct build_id build_id;
    const char *path; /* "" if unknown; of several paths for one build id the least is kept */
    uint64_t hash;    /* set by the table */
};

/* The numbers are stored. */
enum location_kind {
    LOCATION_ADDRESS = 0, /* module, and the ELF address of a byte inside the call instruction */
    LOCATION_OFFSET = 1,  /* module, and that byte's offset in the file */
    LOCATION_NAMED = 2,   /* function, file, line, inlined, maybe a module: input that came with names */
    LOCATION_FRAME = 3,   /* an imported MemProf frame: address is the GUID, line the line offset; column, inlined,
                             and function if known */
    LOCATION_MARK = 4,    /* no place in a program. As the leaf of a stack whose values are all 0 it records what an
                             imported MemProf profile said of that stack; lib/memprof gives address and line their
                             meaning */
};

/* What a kind does not use is 0, "" or, for the module, ID_NONE. Adding takes NULL for "". */
struct location {
    enum location_kind kind;
    uint32_t module;
    uint64_t address;
    const char *function, *file;
    uint32_t line, column;
    bool inlined; /* into the next location of the stack */
};

/* Location ids, leaf first. Valid until the next stack is added. */
struct stack {
    const uint32_t *locations;
    size_t depth;
};

struct stack_table {
    VEC(struct module) modules;
    VEC(struct location) locations;
    VEC(uint64_t) location_hashes;    /* never 0, and no two alike: adding compares, and refuses a clash */
    VEC(struct hash128) stack_hashes; /* XXH3-128 of the stack's location hashes */
    VEC(size_t) stack_ends;           /* into stack_locations */
    VEC(uint32_t) stack_locations;
    struct id_index module_index, location_index, stack_index;
    struct string_set strings;
};

void stack_table_deinit(struct stack_table *table);
/* Each add hashes, stores a copy if it is new, and gives the id. */
bool stack_table_add_module(struct stack_table *table, const struct build_id *build_id, const char *path, uint32_t *id,
                            struct err *err);
bool stack_table_add_location(struct stack_table *table, const struct location *location, uint32_t *id,
                              struct err *err);
/* Adds a location that is no place in a program, but says what stands there. */
bool stack_table_add_stand_in(struct stack_table *table, const char *name, uint32_t *id, struct err *err);
/* Appends a location to stack[*depth], or marks the stack as cut if it is full. */
bool stack_table_push(struct stack_table *table, uint32_t stack[static STACK_MAX_DEPTH], size_t *depth,
                      uint32_t location, struct err *err);
/* A stack may be empty. One deeper than STACK_MAX_DEPTH is refused. */
bool stack_table_add_stack(struct stack_table *table, struct stack stack, uint32_t *id, struct err *err);
/* The hash of a stack of at most STACK_MAX_DEPTH of the table's locations. */
struct hash128 stack_table_hash(const struct stack_table *table, struct stack stack);
/* Adds a stack whose hash is known already. */
bool stack_table_add_hashed(struct stack_table *table, struct stack stack, struct hash128 hash, uint32_t *id,
                            struct err *err);
/* The same without its locations. If it is new, the caller must write them to stack_table_room() before any reading. */
bool stack_table_add_blank(struct stack_table *table, size_t depth, struct hash128 hash, uint32_t *id, struct err *err);
/* Makes room ahead for that many more stacks, with that many locations among them. */
bool stack_table_reserve(struct stack_table *table, size_t stacks, size_t locations, struct err *err);
/* The same for that many more distinct locations. */
bool stack_table_reserve_locations(struct stack_table *table, size_t count, struct err *err);
/* Adds all of `from`; ids[i] becomes the id in `table` of its stack i. */
bool stack_table_add_all(struct stack_table *table, const struct stack_table *from, uint32_t *ids, struct err *err);
/* The same into an empty table, where the stacks keep their ids. */
bool stack_table_copy(struct stack_table *table, const struct stack_table *from, struct err *err);

static inline size_t stack_table_count(const struct stack_table *table) {
    return table->stack_hashes.len;
}

static inline struct stack stack_table_stack(const struct stack_table *table, size_t id) {
    size_t start = id ? table->stack_ends.at[id - 1] : 0;
    return (struct stack){table->stack_locations.at + start, table->stack_ends.at[id] - start};
}

/* Several threads may write different stacks. */
static inline uint32_t *stack_table_room(struct stack_table *table, size_t id) {
    return table->stack_locations.at + (id ? table->stack_ends.at[id - 1] : 0);
}
