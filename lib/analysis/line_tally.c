#include "lib/analysis/line_tally.h"

#include "lib/analysis/paths.h"
#include "lib/base/cancel.h"

struct line_sums {
    struct amount flat, cum;
    size_t last_stack_plus_one; /* so that recursion counts once */
};

struct line_listing {
    uint32_t frame; /* one that stands for it */
    uint32_t first_line;
    struct line_sums sums;
    json_t *lines; /* in the answer, if it is shown */
};

struct listed_line {
    uint32_t listing, number;
    struct line_sums sums;
};

struct line_tally {
    struct view *view;
    const struct metric *metric;
    uint32_t *frame_lines; /* by frame id: into `lines`, or ID_NONE */
    struct string_set listing_keys;
    struct key_set line_keys;
    VEC(struct line_listing) listings;
    VEC(struct listed_line) lines;
    struct amount total;
};

static void line_tally_deinit(struct line_tally *tally) {
    free(tally->frame_lines);
    string_set_deinit(&tally->listing_keys);
    key_set_deinit(&tally->line_keys);
    vec_deinit(&tally->listings);
    vec_deinit(&tally->lines);
}

/* Equal strings of the frames have equal addresses. */
static bool add_frame(struct line_tally *tally, uint32_t id, struct err *err) {
    const struct view_frame *frame = &tally->view->frames.at[id];
    const struct frame *symbol = frame->symbol;
    const uintptr_t key[] = {frame->function, symbol->file[0] ? (uintptr_t)symbol->file : 0,
                             (uintptr_t)symbol->file_md5};
    uint32_t number, *line = &tally->frame_lines[id];
    if (!string_set_add(&tally->listing_keys, key, sizeof key, &number, err) ||
        !key_set_add(&tally->line_keys, (uint64_t)number << 32 | symbol->line, line, err))
        return false;
    if ((number == tally->listings.len && !vec_push(&tally->listings, (struct line_listing){.frame = id})) ||
        (*line == tally->lines.len &&
         !vec_push(&tally->lines, (struct listed_line){.listing = number, .number = symbol->line})))
        return err_nomem(err);
    struct line_listing *listing = &tally->listings.at[number];
    uint32_t first_line = symbol->origin == FRAME_DWARF ? symbol->line - symbol->line_offset : 0;
    if (first_line && (!listing->first_line || first_line < listing->first_line))
        listing->first_line = first_line;
    return true;
}

static bool find_frames(struct line_tally *tally, struct function_choice functions, struct err *err) {
    const struct view *view = tally->view;
    SCOPED(free_scoped) bool *matches = calloc(view->functions.items.len + 1, sizeof *matches);
    if (!matches || !(tally->frame_lines = calloc(view->frames.len + 1, sizeof *tally->frame_lines)))
        return err_nomem(err);
    for (size_t i = 0; i < view->functions.items.len; i++) {
        const char *name = view->functions.items.at[i].text;
        matches[i] = strcmp(name, functions.text) == 0;
        if (!matches[i] && functions.pattern && !pattern_match(functions.pattern, name, &matches[i], err))
            return false;
    }
    for (uint32_t id = 0; id < view->frames.len; id++) {
        tally->frame_lines[id] = ID_NONE;
        if (matches[view->frames.at[id].function] && !add_frame(tally, id, err))
            return false;
    }
    return true;
}

static void count(struct line_sums *sums, size_t stack, bool is_leaf, struct amount amount) {
    if (is_leaf)
        amount_add(&sums->flat, amount);
    if (sums->last_stack_plus_one != stack + 1)
        amount_add(&sums->cum, amount);
    sums->last_stack_plus_one = stack + 1;
}

static void count_stack(struct line_tally *tally, size_t id, struct amount amount) {
    struct view_stack stack = view_stack(tally->view, id);
    amount_add(&tally->total, amount);
    for (size_t i = 0; i < stack.depth; i++) {
        if (tally->frame_lines[stack.frames[i]] == ID_NONE)
            continue;
        struct listed_line *line = &tally->lines.at[tally->frame_lines[stack.frames[i]]];
        count(&line->sums, id, i == 0, amount);
        count(&tally->listings.at[line->listing].sums, id, i == 0, amount);
    }
}

static int compare_listings(uint32_t a_id, uint32_t b_id, const void *context) {
    const struct line_tally *tally = context;
    const struct line_listing *a = &tally->listings.at[a_id], *b = &tally->listings.at[b_id];
    const struct frame *p = tally->view->frames.at[a->frame].symbol, *q = tally->view->frames.at[b->frame].symbol;
    double a_cum = amount_value(tally->metric, a->sums.cum), b_cum = amount_value(tally->metric, b->sums.cum);
    int order = (a_cum < b_cum) - (a_cum > b_cum);
    order = order ? order : strcmp(view_function(tally->view, a->frame), view_function(tally->view, b->frame));
    order = order ? order : strcmp(p->file, q->file);
    return order ? order : strcmp(p->file_md5 ? p->file_md5 : "", q->file_md5 ? q->file_md5 : "");
}

static int compare_lines(uint32_t a_id, uint32_t b_id, const void *context) {
    const struct listed_line *lines = ((const struct line_tally *)context)->lines.at;
    return (lines[a_id].number > lines[b_id].number) - (lines[a_id].number < lines[b_id].number);
}

static json_t *json_of_build(const struct view *view, const struct view_frame *frame) {
    uint32_t module = frame->location == ID_NONE ? ID_NONE : view->table->locations.at[frame->location].module;
    const struct build_id *id = module == ID_NONE ? NULL : &view->table->modules.at[module].build_id;
    return id && id->len ? json_string(text_of_build_id(id).s) : json_null();
}

static bool put_listing(const struct line_tally *tally, struct line_listing *listing, json_t *rows, struct err *err) {
    const struct view_frame *frame = &tally->view->frames.at[listing->frame];
    return json_push(
        rows,
        json_pack("{so so so so so sI so so so}", "name", json_of_text(view_function(tally->view, listing->frame)),
                  "file", json_of_text(frame->symbol->file), "file_md5", json_of_text(frame->symbol->file_md5),
                  "module", json_of_text(frame->module), "build_id", json_of_build(tally->view, frame), "first_line",
                  (json_int_t)listing->first_line, "flat", json_of_amount(tally->metric, listing->sums.flat), "cum",
                  json_of_amount(tally->metric, listing->sums.cum), "lines", listing->lines = json_array()),
        err);
}

static bool put_listings(struct line_tally *tally, size_t limit, json_t *answer, struct err *err) {
    SCOPED(free_scoped) uint32_t *order = NULL;
    json_t *rows = json_array();
    size_t used = 0;
    if (!json_put(answer, "functions", rows, err) ||
        !ids_sort(tally->listings.len, compare_listings, tally, &order, err))
        return false;
    for (size_t i = 0; i < tally->listings.len; i++) {
        struct line_listing *listing = &tally->listings.at[order[i]];
        if (!amount_is_empty(listing->sums.cum) && (used++ < limit || !limit) &&
            !put_listing(tally, listing, rows, err))
            return false;
    }
    return json_put(answer, "function_count", json_of_u64(used), err);
}

static bool put_lines(const struct line_tally *tally, struct err *err) {
    SCOPED(free_scoped) uint32_t *order = NULL;
    if (!ids_sort(tally->lines.len, compare_lines, tally, &order, err))
        return false;
    for (size_t i = 0; i < tally->lines.len; i++) {
        const struct listed_line *line = &tally->lines.at[order[i]];
        json_t *rows = tally->listings.at[line->listing].lines;
        if (rows && !amount_is_empty(line->sums.cum) &&
            !json_push(rows,
                       json_pack("{sI so so}", "line", (json_int_t)line->number, "flat",
                                 json_of_amount(tally->metric, line->sums.flat), "cum",
                                 json_of_amount(tally->metric, line->sums.cum)),
                       err))
            return false;
    }
    return true;
}

bool line_tally(struct view *view, const struct measure *measure, struct function_choice functions, size_t limit,
                const atomic_bool *cancelled, json_t *answer, struct err *err) {
    SCOPED(line_tally_deinit) struct line_tally tally = {.view = view, .metric = measure->metric};
    if (!find_frames(&tally, functions, err))
        return false;
    for (size_t id = 0; id < stack_table_count(view->table); id++) {
        if (!not_cancelled(cancelled, err))
            return false;
        if (!amount_is_empty(measure_at(measure, id)))
            count_stack(&tally, id, measure_at(measure, id));
    }
    return json_put(answer, "total", json_of_amount(tally.metric, tally.total), err) &&
           put_listings(&tally, limit, answer, err) && put_lines(&tally, err);
}
