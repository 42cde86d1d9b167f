/* A MemProf profile as clang reads it: a record for each function, holding allocation sites and call sites. It holds
 * what it is given, repeats included; summing is from_profile.h's job.
 *
 * Stacks form a tree. A stack is its leaf frame and the stack of that frame's callers, so common callers are stored
 * once, and a stack's id is greater than its callers'. Stacks may be added in any order, but in that of memprof_sort()
 * they need neither searching nor moving.
 *
 * Fill it with the add functions, call memprof_sort(), and then read it. A zeroed one is empty and ready. After a
 * failure it can only be ended. Thread: any number of readers, or one writer. */
#pragma once

#include "lib/memprof/hint.h"
#include "lib/memprof/info.h"

enum { MEMPROF_MAX_DEPTH = 65535 };

/* Of no function. A frame of it stands under one that must not pass for a call of operator new. */
#define MEMPROF_PLACEHOLDER_GUID UINT64_C(1)

struct memprof_frame {
    uint64_t guid;
    uint32_t line_offset, column;
    bool inlined; /* into its caller */
};

/* Whether clang takes them for the same place, which it does whatever their inline flags. */
static inline bool memprof_frames_match(const struct memprof_frame *a, const struct memprof_frame *b) {
    return a->guid == b->guid && a->line_offset == b->line_offset && a->column == b->column;
}

/* The order of stacks that have the same callers. Inlined frames come last, so that a list of whole inline chains
 * sorts as the list of their frames does. */
int memprof_frame_compare(const struct memprof_frame *a, const struct memprof_frame *b);

/* Depends on a frame's content alone, so it is the same in every profile. */
struct memprof_frame_hash {
    uint64_t value;
};

/* Linear ids: positions in one profile's arrays, which memprof_sort() changes. */
struct memprof_frame_id {
    uint32_t index;
};
struct memprof_stack_id {
    uint32_t index;
};
struct memprof_info_id {
    uint32_t index;
};

/* The stack without frames, which is the root of the tree. */
#define MEMPROF_NO_CALLERS ((struct memprof_stack_id){0})

struct memprof_stack {
    struct memprof_frame_id leaf;
    struct memprof_stack_id callers;
    uint32_t depth;
};

struct memprof_alloc_site {
    uint32_t record; /* into records */
    struct memprof_stack_id stack;
    struct memprof_info_id info;
};

struct memprof_call_site {
    uint32_t record;
    struct memprof_stack_id stack;
    uint32_t first_callee, callee_count; /* into callees */
};

struct memprof_record {
    uint64_t guid;
    uint32_t first_alloc, alloc_count; /* into allocs; set by memprof_sort() */
    uint32_t first_call, call_count;   /* into calls; likewise */
};

struct memprof {
    memprof_schema schema; /* adding an info adds its tags; a reader may add more */
    VEC(struct memprof_frame) frames;
    VEC(struct memprof_stack) stacks; /* entry 0 is the root, once there is a stack or the profile is sorted */
    VEC(struct memprof_record) records;
    VEC(struct memprof_alloc_site) allocs;
    VEC(struct memprof_call_site) calls;
    VEC(uint64_t) callees; /* GUIDs */

    /* Read these through the functions below. */
    VEC(uint64_t) info_words;
    struct key_set named;
    VEC(const char *) names;
    struct string_set strings;
    struct id_index frame_index, stack_index, record_index;
    size_t indexed_stacks;   /* stack_index lacks those from here on */
    VEC(uint32_t) last_path; /* by depth: the last stack and its callers; empty once the stacks are out of order */
};

void memprof_deinit(struct memprof *memprof);

/* Interning: each hashes, stores the item if it is new, and gives its id. */
bool memprof_add_frame(struct memprof *memprof, const struct memprof_frame *frame, struct memprof_frame_id *id,
                       struct err *err);
/* The frames are listed leaf first. */
bool memprof_add_stack(struct memprof *memprof, const struct memprof_frame_id *frames, size_t depth,
                       struct memprof_stack_id *id, struct err *err);
/* The same for these frames on top of a known stack: the quick way to read a tree. */
bool memprof_extend_stack(struct memprof *memprof, struct memprof_stack_id callers,
                          const struct memprof_frame_id *frames, size_t count, struct memprof_stack_id *id,
                          struct err *err);
/* A record may stay empty. */
bool memprof_add_record(struct memprof *memprof, uint64_t guid, uint32_t *record, struct err *err);

/* Stores the values of the tags in `schema`; the others read as 0. A value wider than its tag is refused. Sites may
 * share an info. */
bool memprof_add_info(struct memprof *memprof, memprof_schema schema, const struct memprof_info *info,
                      struct memprof_info_id *id, struct err *err);
/* Both refuse an empty stack, which crashes clang. */
bool memprof_add_alloc_site(struct memprof *memprof, uint32_t record, struct memprof_stack_id stack,
                            struct memprof_info_id info, struct err *err);
bool memprof_add_call_site(struct memprof *memprof, uint32_t record, struct memprof_stack_id stack,
                           const uint64_t *callees, size_t callee_count, struct err *err);
/* Adds that many at the end of `allocs`, for the caller to fill. */
bool memprof_add_blank_alloc_sites(struct memprof *memprof, size_t count, struct err *err);
/* Keeps a copy of the function's linkage name; of several for one GUID, the least. */
bool memprof_add_name(struct memprof *memprof, uint64_t guid, const char *name, struct err *err);
/* The same without a copy, for a name that lasts as long as the profile. */
bool memprof_borrow_name(struct memprof *memprof, uint64_t guid, const char *name, struct err *err);

/* Puts everything in an order that depends on content alone, and drops the frames and stacks that no site uses:
 *  - frames by how often the sites' distinct stacks hold them, most first, then by content;
 *  - stacks depth-first from the root, those with the same callers by memprof_frame_compare() of their leaves;
 *  - records by GUID; sites by record, stack, and then values or callees; a site's callees by GUID.
 * More may be added afterwards, followed by another sort. */
bool memprof_sort(struct memprof *memprof, struct err *err);
/* For memprof_sort(): makes the hash indexes anew after frames, stacks and records have moved. */
bool memprof_reindex(struct memprof *memprof, struct err *err);

struct memprof_frame_hash memprof_frame_hash(const struct memprof_frame *frame);
/* The position in records, or ID_NONE. */
uint32_t memprof_find_record(const struct memprof *memprof, uint64_t guid);
/* NULL if it is unknown. */
const char *memprof_name(const struct memprof *memprof, uint64_t guid);
struct memprof_info memprof_info(const struct memprof *memprof, struct memprof_info_id id);
/* Orders by the values, tag by tag. */
int memprof_info_compare(const struct memprof *memprof, struct memprof_info_id a, struct memprof_info_id b);

/* An info as it is stored: one value for each tag of its schema, least tag first. */
struct memprof_values {
    memprof_schema schema;
    const uint64_t *at;
};

static inline struct memprof_values memprof_values(const struct memprof *memprof, struct memprof_info_id id) {
    const uint64_t *words = memprof->info_words.at + id.index;
    return (struct memprof_values){(memprof_schema)words[0], words + 1};
}

/* Infos lie in the order in which they were added, from index 0 to info_words.len. */
static inline struct memprof_info_id memprof_next_info(const struct memprof *memprof, struct memprof_info_id id) {
    return (struct memprof_info_id){id.index + 1 + (uint32_t)__builtin_popcount(memprof_values(memprof, id).schema)};
}

static inline uint64_t memprof_value(const struct memprof *memprof, struct memprof_info_id id, enum memprof_tag tag) {
    struct memprof_values values = memprof_values(memprof, id);
    return values.schema & TAG_BIT(tag) ? values.at[__builtin_popcount(values.schema & (TAG_BIT(tag) - 1))] : 0;
}

static inline struct hint_averages memprof_averages(const struct memprof *memprof, struct memprof_info_id id) {
    return hint_averages_of(memprof_value(memprof, id, TAG_ALLOC_COUNT), memprof_value(memprof, id, TAG_TOTAL_LIFETIME),
                            memprof_value(memprof, id, TAG_TOTAL_LIFETIME_ACCESS_DENSITY));
}

/* To visit the frames, leaf first: for (; id.index; id = memprof_callers(memprof, id)) memprof_leaf(memprof, id) */
static inline const struct memprof_frame *memprof_leaf(const struct memprof *memprof, struct memprof_stack_id id) {
    return &memprof->frames.at[memprof->stacks.at[id.index].leaf.index];
}

static inline struct memprof_stack_id memprof_callers(const struct memprof *memprof, struct memprof_stack_id id) {
    return memprof->stacks.at[id.index].callers;
}
