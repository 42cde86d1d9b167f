#include "lib/query/module_use.h"

#include "lib/query/allocator.h"

bool load_weighted(struct load *load, const struct query *query, json_t *answer, const char *key, struct err *err) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    return store_reader_open(query->store, query->cancelled, &reader, err) && load_select(load, query, reader, err) &&
           load_stacks(load, query, reader, SELECT_FOR_QUERY, FIELDS_OF_WEIGHT, err) &&
           (!key || load_describe(load, reader, answer, key, err));
}

/* One more than the last stack that was added to each sum. */
struct counted {
    size_t any, lacking, unnamed;
};

static void count_once(uint64_t *sum, size_t *last, size_t stack, uint64_t weight) {
    if (*last != stack + 1)
        *sum = add_saturating(*sum, weight);
    *last = stack + 1;
}

static bool is_address(const struct location *location) {
    return (location->kind == LOCATION_ADDRESS || location->kind == LOCATION_OFFSET) && location->module != ID_NONE;
}

bool module_use_count(const struct load *load, struct module_use **out, uint64_t *total_bytes, struct err *err) {
    const struct stack_table *table = &load->profile.stacks;
    SCOPED(free_scoped) struct module_use *uses = calloc(table->modules.len + 1, sizeof *uses);
    SCOPED(free_scoped) struct counted *counted = calloc(table->modules.len + 1, sizeof *counted);
    if (!uses || !counted)
        return err_nomem(err);
    *total_bytes = 0;
    for (size_t id = 0; id < load->profile.rows; id++) {
        struct stack stack = stack_table_stack(table, id);
        uint64_t weight = stack_weight(&load->profile, id);
        *total_bytes = add_saturating(*total_bytes, weight);
        for (size_t i = 0; i < stack.depth; i++) {
            const struct location *location = &table->locations.at[stack.locations[i]];
            if (!is_address(location))
                continue;
            struct module_use *use = &uses[location->module];
            struct counted *last = &counted[location->module];
            const struct frame *frame = frames_at(&load->frames, stack.locations[i]).frames;
            use->needs_symbols = true;
            count_once(&use->bytes, &last->any, id, weight);
            /* The allocator's own frames are cut anyway, and Debian's MemProf runtimes have no DWARF. */
            bool is_lacking = frame->origin != FRAME_DWARF &&
                              (frame->origin == FRAME_UNKNOWN || i > 0 || allocator_role(frame, "") != ROLE_ENTRY);
            if (is_lacking)
                count_once(&use->lacking_bytes, &last->lacking, id, weight);
            if (frame->origin == FRAME_UNKNOWN)
                count_once(&use->unnamed_bytes, &last->unnamed, id, weight);
        }
    }
    *out = uses;
    uses = NULL;
    return true;
}
