#include "lib/runtime/sampler/stacks.h"

#include "lib/runtime/sampler/hash.h"
#include "lib/runtime/sampler/pages.h"

#include <stdatomic.h>

enum { FIRST_SLOTS = 1024 };

typedef PAGES(uint32_t) numbers;

/* Two stacks with one hash of 64 bits count as the same. */
static PAGES(struct {
    uint64_t hash;
    uint32_t depth;
}) stacks;
static uint32_t stack_count = STACK_TABLE_FULL + 1;
static numbers slots; /* open addressing, by hash; 0 is free */
static size_t slot_count;
static numbers records, parents_records; /* offsets by stack; 0 is none */
static const struct sample_table *parents_table;

static uint32_t *find_slot(uint64_t hash) {
    size_t at = hash & (slot_count - 1);
    while (slots.at[at] && stacks.at[slots.at[at]].hash != hash)
        at = (at + 1) & (slot_count - 1);
    return &slots.at[at];
}

static bool build_index(size_t count) {
    if (!pages_reserve(&slots, count))
        return false;
    slot_count = count;
    memset(slots.at, 0, count * sizeof *slots.at);
    for (uint32_t stack = STACK_TABLE_FULL + 1; stack < stack_count; stack++)
        *find_slot(stacks.at[stack].hash) = stack;
    return true;
}

static uint32_t add_record(uint32_t stack, const void *frames, size_t depth) {
    if (!pages_reserve(&records, stack + 1))
        return STACK_TABLE_FULL;
    if (!records.at[stack])
        records.at[stack] =
            table_append(TABLE_STACK, NULL, sizeof(struct table_stack), frames, depth * sizeof(uint64_t));
    return records.at[stack] ? stack : STACK_TABLE_FULL;
}

bool stacks_begin(const struct sample_table *parent) {
    parents_table = parent;
    parents_records = records;
    records = (numbers){0};
    add_record(STACK_TABLE_FULL, &(uint64_t){table_frame(TABLE_NO_MODULE, MARK_TABLE_FULL)}, 1);
    return records.at && records.at[STACK_TABLE_FULL] && (slot_count || build_index(FIRST_SLOTS));
}

uint32_t stacks_inherit(uint32_t stack) {
    if (stack == STACK_TABLE_FULL)
        return stack;
    const uint8_t *frames = parents_table->base + parents_records.at[stack] + sizeof(struct table_stack);
    return add_record(stack, frames, stacks.at[stack].depth);
}

void stacks_end_fork(void) {
    pages_free(parents_records.at, parents_records.bytes);
    parents_records = (numbers){0};
}

void stacks_repair(void) {
    build_index(slot_count);
}

uint32_t stacks_intern(const uint64_t *frames, size_t depth) {
    uint64_t hash = hash_bytes(frames, depth * sizeof *frames);
    uint32_t stack = *find_slot(hash);
    if (stack)
        return add_record(stack, frames, depth);
    /* A line of forks could otherwise gather numbers without end. */
    if (stack_count >= table.capacity / sizeof(struct table_stack) || !pages_reserve(&stacks, stack_count + 1) ||
        (2 * stack_count > slot_count && !build_index(2 * slot_count)))
        return STACK_TABLE_FULL;
    stacks.at[stack_count].hash = hash;
    stacks.at[stack_count].depth = (uint32_t)depth;
    atomic_signal_fence(memory_order_release);
    stack = stack_count++;
    *find_slot(hash) = stack;
    return add_record(stack, frames, depth);
}

struct table_stack *stacks_record(uint32_t stack) {
    return table_at(records.at[stack]);
}
