#include "lib/commands/common/module_use.h"

#include "lib/analysis/allocator.h"
#include "lib/select/listing.h"

enum location_trait { TRAIT_ADDRESS = 1, TRAIT_ALLOCATOR = 2, TRAIT_DWARF = 4 };

/* One more than the last stack that was added to each sum. */
struct counted {
    size_t any, lacking;
};

static void count_once(uint64_t *sum, size_t *last, size_t stack, uint64_t weight) {
    if (*last != stack + 1)
        *sum = add_saturating(*sum, weight);
    *last = stack + 1;
}

static uint8_t traits_of(const struct load *load, uint32_t id) {
    const struct location *location = &load->profile.stacks.locations.at[id];
    if ((location->kind != LOCATION_ADDRESS && location->kind != LOCATION_OFFSET) || location->module == ID_NONE)
        return 0;
    if (module_is_unmapped(&load->profile.stacks.modules.at[location->module]))
        return 0;
    const struct frame *frame = frames_at(&load->frames, id).frames;
    enum allocator_role role = allocator_role(frame, load->frames.modules.at[location->module].name);
    return TRAIT_ADDRESS | (allocator_role_is_allocator(role) ? TRAIT_ALLOCATOR : 0) |
           (frame->origin == FRAME_DWARF ? TRAIT_DWARF : 0);
}

static void count_stack(const struct profile *profile, size_t id, const uint8_t *traits, struct module_use *uses,
                        struct counted *counted) {
    struct stack stack = stack_table_stack(&profile->stacks, id);
    uint64_t weight = stack_weight(profile, id);
    bool past_caller = false;
    for (size_t i = 0; i < stack.depth; i++) {
        uint8_t has = traits[stack.locations[i]];
        if (!has)
            continue;
        uint32_t module = profile->stacks.locations.at[stack.locations[i]].module;
        struct module_use *use = &uses[module];
        use->needs_symbols = true;
        count_once(&use->bytes, &counted[module].any, id, weight);
        if (has == TRAIT_ADDRESS)
            count_once(&use->lacking_bytes, &counted[module].lacking, id, weight);
        if (has == TRAIT_ADDRESS && !past_caller)
            use->caller_bytes = add_saturating(use->caller_bytes, weight);
        past_caller |= !(has & TRAIT_ALLOCATOR);
    }
}

bool module_use_count(const struct load *load, struct module_use **out, uint64_t *total_bytes, struct err *err) {
    const struct stack_table *table = &load->profile.stacks;
    SCOPED(free_scoped) struct module_use *uses = calloc(table->modules.len + 1, sizeof *uses);
    SCOPED(free_scoped) struct counted *counted = calloc(table->modules.len + 1, sizeof *counted);
    SCOPED(free_scoped) uint8_t *traits = malloc(table->locations.len + 1);
    if (!uses || !counted || !traits)
        return err_nomem(err);
    for (uint32_t id = 0; id < table->locations.len; id++)
        traits[id] = traits_of(load, id);
    *total_bytes = 0;
    for (size_t id = 0; id < load->profile.rows; id++) {
        *total_bytes = add_saturating(*total_bytes, stack_weight(&load->profile, id));
        count_stack(&load->profile, id, traits, uses, counted);
    }
    *out = uses;
    uses = NULL;
    return true;
}

static bool note_service(void *services, const struct module_row *row, struct err *err) {
    struct build_id_text hex = text_of_build_id(&row->build_id);
    return !row->build_id.len || ((json_object_get(services, hex.s) || json_put(services, hex.s, json_array(), err)) &&
                                  json_push(json_object_get(services, hex.s), json_of_text(row->service), err));
}

bool module_services(struct store_reader *reader, json_t **out, struct err *err) {
    *out = json_object();
    return (*out || err_nomem(err)) && store_list_modules(reader, note_service, *out, err);
}

json_t *json_of_module(const struct build_id *build_id, const char *name, const json_t *services) {
    struct build_id_text hex = text_of_build_id(build_id);
    json_t *users = json_object_get(services, hex.s);
    return json_pack("{so so so}", "build_id", json_of_text(build_id->len ? hex.s : NULL), "name", json_of_text(name),
                     "services", users ? json_incref(users) : json_array());
}
