#include "lib/analysis/tally.h"

#include "lib/analysis/paths.h"
#include "lib/base/buf.h"
#include "lib/base/cancel.h"

/* What one pass knows of each of the view's frames. */
struct frame_state {
    uint32_t place_plus_one; /* 0 until the frame is met */
    uint64_t flat, cum;      /* its weight, for choosing the call that stands for a place */
};

struct pass {
    struct tally *tally;
    enum side side;
    struct view *view;
    struct frame_state *frames;
    VEC(uint32_t) last_stack; /* by place id: the last stack that counted for it */
    VEC(uint32_t) path;
    struct buf text;
};

static void pass_deinit(struct pass *pass) {
    free(pass->frames);
    vec_deinit(&pass->last_stack);
    vec_deinit(&pass->path);
    buf_deinit(&pass->text);
}

void tally_deinit(struct tally *tally) {
    vec_deinit(&tally->rows);
    vec_deinit(&tally->places);
    string_set_deinit(&tally->strings);
    string_set_deinit(&tally->place_keys);
    string_set_deinit(&tally->paths);
}

static bool has_paths(const struct tally *tally) {
    return tally->by == BY_STACK || tally->by == BY_CALL_CHAIN;
}

static bool keep_strings(struct tally *tally, struct place *place, struct err *err) {
    return string_set_keep(&tally->strings, &place->name, err) && string_set_keep(&tally->strings, &place->file, err) &&
           string_set_keep(&tally->strings, &place->module, err);
}

/* The place's strings must be the tally's own: their addresses stand for them in the key. */
static bool add_place(struct tally *tally, const struct place *place, uint32_t *id, struct err *err) {
    bool exact = tally->by == BY_LINE || tally->by == BY_STACK;
    const uintptr_t key[] = {(uintptr_t)place->name, exact ? (uintptr_t)place->file : 0, exact ? place->line : 0};
    if (!vec_reserve(&tally->places, 1) || !vec_reserve(&tally->rows, 1))
        return err_nomem(err);
    if (!string_set_add(&tally->place_keys, key, sizeof key, id, err))
        return false;
    if (*id < tally->places.len)
        return true;
    tally->places.at[tally->places.len++] = *place;
    if (!has_paths(tally))
        tally->rows.at[tally->rows.len++] = (struct tally_row){0};
    return true;
}

static bool place_of_frame(struct pass *pass, uint32_t id, struct place *out, struct err *err) {
    const struct view_frame *frame = &pass->view->frames.at[id];
    const struct frame *symbol = frame->symbol;
    *out = (struct place){view_function(pass->view, id), symbol->file, frame->module, symbol->line, symbol->inlined};
    if (pass->tally->by == BY_MODULE)
        *out = (struct place){.name = *frame->module ? frame->module : "[no module]", .file = "", .module = ""};
    if (pass->tally->by == BY_FILE) {
        pass->text.len = 0;
        buf_printf(&pass->text, "[no file%s%s]", *frame->module ? " in " : "", frame->module);
        if (!buf_ok(&pass->text, err))
            return false;
        *out =
            (struct place){*symbol->file ? symbol->file : (const char *)pass->text.data, "", frame->module, 0, false};
    }
    return keep_strings(pass->tally, out, err);
}

static bool meet_frame(struct pass *pass, uint32_t frame, struct err *err) {
    struct place place;
    uint32_t id;
    if (!place_of_frame(pass, frame, &place, err) || !add_place(pass->tally, &place, &id, err))
        return false;
    while (pass->last_stack.len <= id)
        if (!vec_push(&pass->last_stack, ID_NONE))
            return err_nomem(err);
    pass->frames[frame].place_plus_one = id + 1;
    return true;
}

/* Leaves the stack's places in pass->path. */
static bool find_places(struct pass *pass, struct view_stack stack, uint64_t weight, struct err *err) {
    if (!vec_reserve(&pass->path, stack.depth))
        return err_nomem(err);
    for (size_t i = 0; i < stack.depth; i++) {
        struct frame_state *frame = &pass->frames[stack.frames[i]];
        if (!frame->place_plus_one && !meet_frame(pass, stack.frames[i], err))
            return false;
        frame->cum += weight;
        pass->path.at[i] = frame->place_plus_one - 1;
    }
    pass->frames[stack.frames[0]].flat += weight;
    return true;
}

static void count_places(struct pass *pass, uint32_t stack, size_t depth, struct amount amount) {
    struct tally_row *rows = pass->tally->rows.at;
    amount_add(&rows[pass->path.at[0]].flat[pass->side], amount);
    for (size_t i = 0; i < depth; i++) {
        uint32_t place = pass->path.at[i];
        if (pass->last_stack.at[place] != stack)
            amount_add(&rows[place].cum[pass->side], amount);
        pass->last_stack.at[place] = stack;
    }
}

static bool count_path(struct pass *pass, size_t depth, struct amount amount, uint32_t *row, struct err *err) {
    struct tally *tally = pass->tally;
    if (!vec_reserve(&tally->rows, 1))
        return err_nomem(err);
    if (!paths_add(&tally->paths, pass->path.at, depth, row, err))
        return false;
    if (*row == tally->rows.len)
        tally->rows.at[tally->rows.len++] = (struct tally_row){0};
    amount_add(&tally->rows.at[*row].flat[pass->side], amount);
    amount_add(&tally->rows.at[*row].cum[pass->side], amount);
    return true;
}

static bool count_stack(struct pass *pass, uint32_t id, struct amount amount, uint32_t *row, struct err *err) {
    struct tally *tally = pass->tally;
    amount_add(&tally->total[pass->side], amount);
    struct view_stack stack = view_stack(pass->view, id);
    if (!stack.depth)
        return true;
    amount_add(&tally->matched[pass->side], amount);
    if (!find_places(pass, stack, amount.objects ? amount.objects : amount.sum, err))
        return false;
    if (has_paths(tally))
        return count_path(pass, stack.depth, amount, row, err);
    count_places(pass, id, stack.depth, amount);
    return true;
}

static bool stands_better(const struct pass *pass, uint32_t a, uint32_t b) {
    const struct frame_state *x = &pass->frames[a], *y = &pass->frames[b];
    if (x->flat != y->flat || x->cum != y->cum)
        return x->flat != y->flat ? x->flat > y->flat : x->cum > y->cum;
    const struct view_frame *p = &pass->view->frames.at[a], *q = &pass->view->frames.at[b];
    int order = strcmp(p->symbol->file, q->symbol->file);
    if (!order)
        order = (p->symbol->line > q->symbol->line) - (p->symbol->line < q->symbol->line);
    if (!order)
        order = strcmp(p->module, q->module);
    return order ? order < 0 : p->symbol->inlined < q->symbol->inlined;
}

/* Lets the heaviest frame stand for each place from `first` on. */
static bool choose_examples(struct pass *pass, size_t first, struct err *err) {
    struct tally *tally = pass->tally;
    SCOPED(free_scoped) uint32_t *best_plus_one = calloc(tally->places.len + 1, sizeof *best_plus_one);
    if (!best_plus_one)
        return err_nomem(err);
    for (uint32_t frame = 0; frame < pass->view->frames.len; frame++) {
        if (!pass->frames[frame].place_plus_one)
            continue;
        uint32_t *best = &best_plus_one[pass->frames[frame].place_plus_one - 1];
        if (!*best || stands_better(pass, frame, *best - 1))
            *best = frame + 1;
    }
    for (size_t place = first; place < tally->places.len; place++)
        if (!place_of_frame(pass, best_plus_one[place] - 1, &tally->places.at[place], err))
            return false;
    return true;
}

bool tally_add(struct tally *tally, enum side side, struct view *view, const struct measure *measure, uint32_t *row_of,
               const atomic_bool *cancelled, struct err *err) {
    SCOPED(pass_deinit) struct pass pass = {.tally = tally, .side = side, .view = view};
    pass.frames = calloc(view->frames.len, sizeof *pass.frames);
    if (!pass.frames)
        return err_nomem(err);
    size_t first_new = tally->places.len;
    for (uint32_t stack = 0; stack < stack_table_count(view->table); stack++) {
        struct amount amount = measure_at(measure, stack);
        uint32_t row = ID_NONE;
        if (!not_cancelled(cancelled, err) ||
            (!amount_is_empty(amount) && !count_stack(&pass, stack, amount, &row, err)))
            return false;
        if (row_of)
            row_of[stack] = row;
    }
    return choose_examples(&pass, first_new, err);
}

bool tally_add_named(struct tally *tally, enum side side, const char *name, struct amount amount, struct err *err) {
    struct place place = {.name = name, .file = "", .module = ""};
    uint32_t row;
    if (!keep_strings(tally, &place, err) || !add_place(tally, &place, &row, err))
        return false;
    amount_add(&tally->rows.at[row].flat[side], amount);
    amount_add(&tally->rows.at[row].cum[side], amount);
    return true;
}
