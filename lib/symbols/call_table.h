/* All calls in one binary. The symbolizer writes the table, and the symbol store keeps it:
 *
 *     for each of the four lists below, in order: a u64 count and then the items, as this machine lays them out
 *
 * Thread: any number of readers. */
#pragma once

#include "lib/base/file.h"
#include "lib/profile/call_facts.h"
#include "lib/symbols/symbols.h"

/* By address. */
struct call_instruction {
    uint64_t address; /* the return address less one, as in a stack; of a tail call, any byte of it */
    uint64_t caller;  /* the GUID of the function whose body it is in */
    uint64_t callee;  /* 0 if it is indirect or allocates */
    uint64_t flags;   /* enum call_flag */
};

/* In place of a GUID. */
enum { CALLEE_NEW, CALLEE_MALLOC, CALLEE_INDIRECT };

/* A call in the source, inlined or not. By all members in order. */
struct source_call {
    uint64_t caller, callee;
    uint32_t line_offset, column;
};

/* Some of a function's calls, by callee and then in the order of the source. */
struct source_calls {
    const struct source_call *at;
    size_t count;
};

/* By guid. */
struct function_body {
    uint64_t guid;
    uint32_t is_local; /* it has internal linkage */
    uint32_t code_bytes;
};

#define CALL_LIST(type)                                                                                                \
    struct {                                                                                                           \
        const type *at;                                                                                                \
        size_t len;                                                                                                    \
    }

/* A zeroed one is empty. */
struct call_table {
    CALL_LIST(struct call_instruction) instructions;
    CALL_LIST(struct source_call) calls;
    CALL_LIST(struct function_body) bodies;
    CALL_LIST(uint64_t) sources; /* call_table_source_key() of each file that has a call, ascending */
    struct bytes whole;          /* the four lists as they are laid out */
    struct file_content cache;
    void *reply;
};

/* Empty unless the binary's DWARF is held and can be read. *out starts zeroed, and the caller ends it even after a
 * failure. */
bool call_table_load(struct symbols *symbols, const struct build_id *build_id, const atomic_bool *cancelled,
                     struct call_table *out, struct err *err);
void call_table_deinit(struct call_table *table);

/* NULL if there is none. */
const struct call_instruction *call_table_instruction(const struct call_table *table, uint64_t address);
const struct function_body *call_table_body(const struct call_table *table, uint64_t guid);
struct source_calls call_table_calls_of(const struct call_table *table, uint64_t guid);
struct source_calls source_calls_to(struct source_calls all, uint64_t callee);
/* NULL if there is none. */
const struct source_call *source_calls_at(struct source_calls calls, uint32_t line_offset, uint32_t column);
/* Whether the binary was built from the very file that the frame is in. False if DWARF does not say. */
bool call_table_has_source(const struct call_table *table, const struct frame *frame);
/* For a frame with a file_md5. */
uint64_t call_table_source_key(const struct frame *frame);

/* Whether the program itself is held, and not only its debug file. */
static inline bool call_table_read_code(const struct call_table *table) {
    return table->instructions.len && table->instructions.at->flags & CALL_CODE_READ;
}
