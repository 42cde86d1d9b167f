/* A profile's totals and stacks. */
#include "lib/analysis/metric.h"
#include "lib/analysis/view.h"
#include "lib/api/handle.h"

static bool find_field(const struct profile *profile, const char *name, enum field *out, struct err *err) {
    for (const struct metric *metric = metrics; metric->name; metric++) {
        if (strcmp(metric->name, name) != 0 || !metric_has_stacks(metric) ||
            metric->fields != FIELD_BIT(metric->summed))
            continue;
        *out = metric->summed;
        return !profile->fields || metric_is_available(metric, profile->fields) ||
               err_set(err, ERR_UNSUPPORTED, "the dumps have no %s", name);
    }
    return err_set(err, ERR_USAGE,
                   "\"%.80s\" is not one of alloc_bytes, alloc_objects, inuse_bytes, inuse_objects, accesses", name);
}

bool memprofd_total(const struct memprofd_profile *profile, const char *metric, uint64_t *total,
                    struct memprofd_error *error) {
    struct err err;
    enum field field;
    SCOPED(local_sum_deinit) struct local_sum room = LOCAL_SUM_INIT;
    const struct local_sum *sum = handle_sum(profile, SELECT_FOR_QUERY, &room, &err);
    if (!sum || !find_field(&sum->profile, metric, &field, &err))
        return handle_result(false, &err, error);
    *total = profile_total(&sum->profile, field);
    return true;
}

static bool walk(struct view *view, const uint64_t *values, size_t rows, memprofd_stack_fn *visit, void *context,
                 struct err *err) {
    SCOPED(vec_scoped) VEC(struct memprofd_frame) frames = {0};
    for (size_t row = 0; row < rows; row++) {
        if (!values[row])
            continue;
        struct view_stack stack = view_stack(view, row);
        if (!vec_reserve(&frames, stack.depth))
            return err_nomem(err);
        for (size_t i = 0; i < stack.depth; i++) {
            const struct view_frame *frame = &view->frames.at[stack.frames[i]];
            frames.at[i] = (struct memprofd_frame){
                .function = view_function(view, stack.frames[i]),
                .file = frame->symbol->file,
                .module = frame->module,
                .line = frame->symbol->line,
                .inlined = frame->symbol->inlined,
            };
        }
        if (!visit(context, frames.at, stack.depth, values[row]))
            break;
    }
    return true;
}

static bool each_stack(const struct memprofd_profile *handle, const char *metric, memprofd_stack_fn *visit,
                       void *context, struct err *err) {
    SCOPED(local_sum_deinit) struct local_sum room = LOCAL_SUM_INIT;
    const struct local_sum *sum = handle_sum(handle, SELECT_FOR_QUERY, &room, err);
    if (!sum)
        return false;
    const struct profile *profile = &sum->profile;
    SCOPED(symbols_scoped) struct symbols *symbols = NULL;
    SCOPED(frames_deinit) struct frames frames = {0};
    SCOPED(view_deinit) struct view view = {0};
    enum field field;
    if (!find_field(profile, metric, &field, err) || !handle_open_symbols(handle, &symbols, err) ||
        !symbols_resolve(symbols, &profile->stacks, NULL, &frames, err))
        return false;
    for (size_t i = 0; i < frames.modules.len; i++) {
        char message[sizeof err->msg];
        snprintf(message, sizeof message, "%s: %s", frames.modules.at[i].name, frames.modules.at[i].problem);
        if (*frames.modules.at[i].problem)
            handle_warn(handle, message);
    }
    return view_init(&view, &profile->stacks, &frames, sum->coverage.sources, &(struct params){0}, NULL, err) &&
           walk(&view, profile->columns[field], profile->rows, visit, context, err);
}

bool memprofd_each_stack(const struct memprofd_profile *profile, const char *metric, memprofd_stack_fn *visit,
                         void *context, struct memprofd_error *error) {
    struct err err;
    return handle_result(each_stack(profile, metric, visit, context, &err), &err, error);
}
