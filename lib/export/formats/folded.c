/* One line for each distinct stack of names, "root;...;leaf VALUE", as flame graph tools read it. */
#include "lib/analysis/metric.h"
#include "lib/analysis/paths.h"
#include "lib/analysis/view.h"
#include "lib/base/cancel.h"
#include "lib/base/shorten.h"
#include "lib/export/export.h"

#include <inttypes.h>

/* Every line repeats its names, and those of real templates run to kilobytes: a dump of 50 MB can unfold to 10 GB. */
enum { WHOLE_NAMES_MAX_BYTES = 256 << 20, SHORT_NAME_WIDTH = 80 };

struct folding {
    struct measure measure;
    struct view view;
    struct string_set names; /* as they are written */
    VEC(uint32_t) name_of;   /* by function id */
    struct string_set paths; /* of name ids */
    VEC(struct amount) amounts;
    uint64_t name_bytes; /* in all lines */
    VEC(uint32_t) path;
};

static void drop_lines(struct folding *folding) {
    string_set_deinit(&folding->names);
    vec_deinit(&folding->name_of);
    string_set_deinit(&folding->paths);
    vec_deinit(&folding->amounts);
    folding->names = folding->paths = (struct string_set){0};
    folding->name_bytes = 0;
}

static void folding_deinit(struct folding *folding) {
    drop_lines(folding);
    measure_deinit(&folding->measure);
    view_deinit(&folding->view);
    vec_deinit(&folding->path);
}

/* The format has no quoting, so a semicolon in a name, as Go's generics have, becomes a colon. */
static bool add_names(struct folding *folding, size_t width, struct err *err) {
    const struct string_set *functions = &folding->view.functions;
    if (!vec_reserve(&folding->name_of, functions->items.len))
        return err_nomem(err);
    for (; folding->name_of.len < functions->items.len; folding->name_of.len++) {
        SCOPED(free_scoped) char *name = text_escaped(functions->items.at[folding->name_of.len].text);
        if (!name)
            return err_nomem(err);
        shorten_function(name, width);
        for (char *at = name; (at = strchr(at, ';'));)
            *at = ':';
        if (!string_set_add(&folding->names, name, strlen(name), &folding->name_of.at[folding->name_of.len], err))
            return false;
    }
    return true;
}

static bool add_stack(struct folding *folding, size_t id, struct err *err) {
    struct amount amount = measure_at(&folding->measure, id);
    struct view_stack stack = amount_is_empty(amount) ? (struct view_stack){0} : view_stack(&folding->view, id);
    if (!stack.depth)
        return true;
    if (!vec_reserve(&folding->path, stack.depth))
        return err_nomem(err);
    for (size_t i = 0; i < stack.depth; i++)
        folding->path.at[i] = folding->name_of.at[folding->view.frames.at[stack.frames[i]].function];
    uint32_t path;
    if (!paths_add(&folding->paths, folding->path.at, stack.depth, &path, err))
        return false;
    if (path == folding->amounts.len) {
        if (!vec_push(&folding->amounts, (struct amount){0}))
            return err_nomem(err);
        for (size_t i = 0; i < stack.depth; i++)
            folding->name_bytes += folding->names.items.at[folding->path.at[i]].len;
    }
    amount_add(&folding->amounts.at[path], amount);
    return true;
}

static bool fold(struct folding *folding, const struct export_input *input, size_t name_width, struct err *err) {
    drop_lines(folding);
    if (!add_names(folding, name_width, err))
        return false;
    for (size_t stack = 0; stack < input->profile->rows; stack++)
        if (!not_cancelled(input->cancelled, err) || !add_stack(folding, stack, err))
            return false;
    return true;
}

static bool fold_within_reason(struct folding *folding, const struct export_input *input, json_t *report,
                               struct err *err) {
    if (!fold(folding, input, SIZE_MAX, err))
        return false;
    if (folding->name_bytes <= WHOLE_NAMES_MAX_BYTES || params_switch(input->params, "full-names"))
        return true;
    return json_warn(report, err, "long names are shortened, as the file would take %s with --full-names",
                     text_of_bytes((double)folding->name_bytes).s) &&
           fold(folding, input, SHORT_NAME_WIDTH, err);
}

static int compare_names(uint32_t a, uint32_t b, const void *context) {
    const struct string_set *names = context;
    return strcmp(names->items.at[a].text, names->items.at[b].text);
}

/* A mean is rounded, and keeps its divisor: a density is written in hundredths, as most are below 1. */
static uint64_t whole_value(struct amount amount) {
    if (!amount.objects)
        return amount.sum;
    uint64_t rest = amount.sum % amount.objects;
    return (amount.sum / amount.objects) + (rest >= amount.objects - rest);
}

static bool write_lines(const struct folding *folding, const atomic_bool *cancelled, FILE *out, struct err *err) {
    SCOPED(free_scoped) uint32_t *name_order = NULL;
    SCOPED(free_scoped) uint32_t *order = NULL;
    size_t names = folding->names.items.len;
    if (!ids_sort(names, compare_names, &folding->names, &name_order, err) ||
        !paths_sort(&folding->paths, name_order, names, &order, err))
        return false;
    for (size_t i = 0; i < folding->amounts.len && !ferror(out); i++) {
        if (!not_cancelled(cancelled, err))
            return false;
        struct path path = paths_at(&folding->paths, order[i]);
        while (path.depth--) {
            const struct string_entry *name = &folding->names.items.at[path.ids[path.depth]];
            fwrite_unlocked(name->text, 1, name->len, out);
            putc_unlocked(path.depth ? ';' : ' ', out);
        }
        fprintf(out, "%" PRIu64 "\n", whole_value(folding->amounts.at[order[i]]));
    }
    return true;
}

static bool needs(const struct params *params, field_set available, field_set *fields, struct err *err) {
    const struct metric *metric;
    if (!metric_choose(params, available, &metric, err))
        return false;
    *fields = metric_needs(metric, available);
    return true;
}

static bool write_folded(const struct export_input *input, FILE *out, json_t *report, struct err *err) {
    const struct profile *profile = input->profile;
    SCOPED(folding_deinit) struct folding folding = {0};
    const struct metric *metric;
    if (!metric_choose(input->params, profile->fields, &metric, err) ||
        !measure_init(&folding.measure, metric, profile, input->frames, input->params, err) ||
        !view_init(&folding.view, &profile->stacks, input->frames, input->coverage->sources, input->params,
                   input->cancelled, err) ||
        !fold_within_reason(&folding, input, report, err))
        return false;
    struct amount total = {0};
    for (size_t i = 0; i < folding.amounts.len; i++)
        amount_add(&total, folding.amounts.at[i]);
    uint64_t bytes = strcmp(metric->unit, "bytes") == 0 ? total.sum : 0;
    if (metric->divisor > 1 && !json_warn(report, err, "the values are in 1/%u %s", metric->divisor, metric->unit))
        return false;
    return write_lines(&folding, input->cancelled, out, err) &&
           json_put(report, "metric", json_string(metric->name), err) &&
           json_put(report, "stacks", json_of_u64(folding.amounts.len), err) &&
           json_put(report, "bytes_total", json_of_u64(bytes), err) &&
           json_put(report, "bytes_left_out", json_integer(0), err);
}

const struct exporter exporter_folded = {
    .name = "folded",
    .media_type = "text/plain; charset=utf-8",
    .suffix = ".folded",
    .mode = SELECT_FOR_QUERY,
    .needs = needs,
    .write = write_folded,
};
