/* The symbolized form of a stack table: for each location, its chain of frames. */
#pragma once

#include "lib/base/symbol_quality.h"
#include "lib/profile/call_facts.h"
#include "lib/profile/stack_table.h"

enum frame_origin {
    FRAME_UNKNOWN,  /* no symbols: function is "module+0xoffset" */
    FRAME_SYMBOL,   /* from a symbol table: a function alone */
    FRAME_DWARF,    /* everything is known */
    FRAME_NAMED,    /* the profile came with names: function, file and line */
    FRAME_IMPORTED, /* from a MemProf profile: guid, line_offset, column; function is the GUID in hex if unknown */
};

struct frame {
    const char *function; /* the linkage name, still mangled, else the plain name */
    const char *file;     /* "" if unknown */
    const char *file_md5; /* in hex, where DWARF gives that of the source file; else NULL */
    uint64_t guid;        /* of the function's canonical name, as LLVM computes it; DWARF and imported frames only */
    uint32_t line;
    uint32_t line_offset; /* line minus the function's declaration line, modulo 2^32 and not masked */
    uint32_t column;
    bool inlined; /* into the frame that follows */
    enum frame_origin origin;
};

/* clang compares only these bits of a line offset. */
enum { LINE_OFFSET_MASK = 0xffff };

/* Whether it lies in the allocator of MemProf's runtime, by the source files that LLVM goes by. */
bool frame_is_in_memprof_runtime(const struct frame *frame);

struct module_symbols {
    const char *name; /* for people: the file's base name, else its build id */
    enum symbol_quality quality;
    const char *problem; /* why frames are missing although there is a file, such as an absent .dwo; else "" */
};

/* Innermost first. Empty only for a LOCATION_MARK. */
struct frame_chain {
    const struct frame *frames;
    size_t count;
};

/* Owns its strings, and equal strings have equal pointers. A zeroed one is empty. */
struct frames {
    VEC(struct frame) items;
    VEC(size_t) chain_ends;             /* by location id, into items */
    VEC(struct module_symbols) modules; /* by module id */
    struct call_facts *calls;           /* by location id; NULL unless lib/export/for_clang.h has needed them */
    struct string_set strings;
};

static inline void frames_deinit(struct frames *frames) {
    vec_deinit(&frames->items);
    vec_deinit(&frames->chain_ends);
    vec_deinit(&frames->modules);
    free(frames->calls);
    frames->calls = NULL;
    string_set_deinit(&frames->strings);
}

/* Gives each frame that was imported without a name the least name that other frames have for its GUID. */
bool frames_share_names(struct frames *frames, const struct stack_table *table, struct err *err);

static inline struct frame_chain frames_at(const struct frames *frames, uint32_t location) {
    size_t start = location ? frames->chain_ends.at[location - 1] : 0;
    return (struct frame_chain){frames->items.at + start, frames->chain_ends.at[location] - start};
}

/* That of the function whose body the location is in. */
static inline uint64_t location_body_guid(const struct frames *frames, uint32_t location) {
    struct frame_chain chain = frames_at(frames, location);
    return chain.frames[chain.count - 1].guid;
}
