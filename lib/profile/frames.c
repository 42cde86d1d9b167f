#include "lib/profile/frames.h"
#include "lib/base/file.h"

bool frames_share_names(struct frames *frames, const struct stack_table *table, struct err *err) {
    SCOPED(key_set_deinit) struct key_set guids = {0};
    SCOPED(free_scoped) bool *nameless = calloc(frames->items.len + 1, sizeof *nameless);
    if (!nameless)
        return err_nomem(err);
    for (uint32_t location = 0, id; location < table->locations.len; location++) {
        const struct location *from = &table->locations.at[location];
        if (from->kind != LOCATION_FRAME || *from->function)
            continue;
        nameless[frames->chain_ends.at[location] - 1] = true;
        if (!key_set_add(&guids, from->address, &id, err))
            return false;
    }
    SCOPED(free_scoped) const char **names = calloc(guids.keys.len + 1, sizeof *names);
    if (!names)
        return err_nomem(err);
    for (size_t i = 0; guids.keys.len && i < frames->items.len; i++) {
        const struct frame *frame = &frames->items.at[i];
        bool has_both = frame->origin == FRAME_DWARF || (frame->origin == FRAME_IMPORTED && !nameless[i]);
        uint32_t id = has_both ? key_set_find(&guids, frame->guid) : ID_NONE;
        if (id != ID_NONE && (!names[id] || strcmp(frame->function, names[id]) < 0))
            names[id] = frame->function;
    }
    for (size_t i = 0; i < frames->items.len; i++) {
        const char *name = nameless[i] ? names[key_set_find(&guids, frames->items.at[i].guid)] : NULL;
        if (name)
            frames->items.at[i].function = name;
    }
    return true;
}

bool frame_is_in_memprof_runtime(const struct frame *frame) {
    static const char *const files[] = {"memprof_malloc_linux.cpp", "memprof_interceptors.cpp",
                                        "memprof_new_delete.cpp"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (strcmp(path_base(frame->file), files[i]) == 0)
            return true;
    return false;
}
