#include "lib/memprof/callees.h"

#include "lib/base/radix_sort.h"

static uint64_t key_of(const struct frame *frame) {
    return memprof_frame_hash(&(struct memprof_frame){frame->guid, frame->line_offset, frame->column, false}).value;
}

static int compare_callees(const void *left, const void *right) {
    const struct callee *a = left, *b = right;
    if (a->call != b->call)
        return a->call < b->call ? -1 : 1;
    return (a->guid > b->guid) - (a->guid < b->guid);
}

static void keep_distinct(struct callees *callees) {
    struct callee *all = callees->items.at;
    size_t kept = 0;
    if (callees->items.len)
        qsort(all, callees->items.len, sizeof *all, compare_callees);
    for (size_t i = 0; i < callees->items.len; i++)
        if (!kept || compare_callees(&all[kept - 1], &all[i]) != 0)
            all[kept++] = all[i];
    callees->items.len = kept;
}

bool callees_find(const struct profile *profile, const struct frames *frames, const struct contexts *contexts,
                  struct callees *out, struct err *err) {
    SCOPED(key_set_deinit) struct key_set edges = {0};
    for (size_t row = 0; frames && frames->calls && row < profile->rows; row++) {
        struct stack stack = stack_table_stack(&profile->stacks, row);
        for (size_t i = 1; contexts->parts[row].context != ID_NONE && i < stack.depth; i++) {
            uint32_t caller = stack.locations[i], callee = stack.locations[i - 1], id;
            if (frames->calls[caller].flags && contexts->locations[callee].count &&
                !key_set_add(&edges, key_of_pair(caller, callee), &id, err))
                return false;
        }
    }
    if (!vec_reserve(&out->items, edges.keys.len))
        return err_nomem(err);
    for (size_t i = 0; i < edges.keys.len; i++) {
        uint32_t caller = (uint32_t)(edges.keys.at[i] >> 32), callee = (uint32_t)edges.keys.at[i];
        out->items.at[out->items.len++] =
            (struct callee){key_of(frames_at(frames, caller).frames), location_body_guid(frames, callee)};
    }
    for (uint32_t id = 0; frames && frames->calls && id < profile->stacks.locations.len; id++) {
        struct frame_chain chain = frames_at(frames, id);
        for (size_t i = 1; frames->calls[id].flags && contexts->locations[id].used && i < chain.count; i++)
            if (!vec_push(&out->items, (struct callee){key_of(&chain.frames[i]), chain.frames[i - 1].guid}))
                return err_nomem(err);
    }
    keep_distinct(out);
    return true;
}

struct callee_list callees_of(const struct callees *callees, const struct frame *frame) {
    struct callee_list list = {0};
    if (!callees->items.len)
        return list;
    uint64_t call = key_of(frame);
    const struct callee *last = vec_floor(&callees->items, call);
    for (size_t end = last ? (size_t)(last - callees->items.at) + 1 : 0;
         end && callees->items.at[end - 1].call == call;)
        list = (struct callee_list){&callees->items.at[--end], list.count + 1};
    return list;
}
