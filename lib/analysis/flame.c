#include "lib/analysis/flame.h"

#include "lib/base/cancel.h"

void flame_deinit(struct flame *flame) {
    string_set_deinit(&flame->strings);
    string_set_deinit(&flame->places);
    vec_deinit(&flame->steps);
    vec_deinit(&flame->stacks);
}

bool flame_check_metric(const struct metric *metric, struct err *err) {
    return !metric->divisor ||
           err_set(err, ERR_USAGE, "--metric: %s is a mean, and a flame graph needs a metric that adds up",
                   metric->name);
}

static bool add_string(struct flame *flame, const char *text, uint32_t *id, struct err *err) {
    return string_set_add(&flame->strings, text, strlen(text), id, err);
}

static bool add_place(struct flame *flame, const struct view *view, uint32_t frame, uint32_t *id, struct err *err) {
    const struct view_frame *from = &view->frames.at[frame];
    struct flame_place place = {.line = from->symbol->line, .inlined = from->symbol->inlined};
    return add_string(flame, view_function(view, frame), &place.function, err) &&
           add_string(flame, from->symbol->file, &place.file, err) &&
           add_string(flame, from->module, &place.module, err) &&
           string_set_add(&flame->places, &place, sizeof place, id, err);
}

static bool add_stack(struct flame *flame, struct view_stack frames, const uint32_t *places, struct flame_stack stack,
                      struct err *err) {
    stack.start = flame->steps.len;
    stack.depth = frames.depth;
    if (!vec_reserve(&flame->steps, frames.depth) || !vec_push(&flame->stacks, stack))
        return err_nomem(err);
    for (size_t i = 0; i < frames.depth; i++)
        flame->steps.at[stack.start + i] = places[frames.frames[i]];
    flame->steps.len += frames.depth;
    return true;
}

bool flame_add(struct flame *flame, struct view *view, const uint64_t *const amounts[static FLAME_SIDES],
               const atomic_bool *cancelled, struct err *err) {
    SCOPED(free_scoped) uint32_t *places = calloc(view->frames.len + 1, sizeof *places);
    if (!places)
        return err_nomem(err);
    for (uint32_t frame = 0; frame < view->frames.len; frame++)
        if (!add_place(flame, view, frame, &places[frame], err))
            return false;
    for (size_t id = 0; id < stack_table_count(view->table); id++) {
        struct flame_stack stack = {0};
        for (int side = 0; side < FLAME_SIDES; side++)
            stack.amounts[side] = amounts[side] ? amounts[side][id] : 0;
        if (!stack.amounts[FLAME_VALUE] && !stack.amounts[FLAME_SECOND])
            continue;
        struct view_stack frames = view_stack(view, id);
        if (!not_cancelled(cancelled, err) || (frames.depth > 0 && !add_stack(flame, frames, places, stack, err)))
            return false;
    }
    return true;
}
