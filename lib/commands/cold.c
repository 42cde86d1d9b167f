/* What clang will do with the next snapshot. */
#include "lib/base/demangle.h"
#include "lib/base/file.h"
#include "lib/memprof/indexed.h"
#include "lib/memprof/preview.h"
#include "lib/query/load.h"
#include "lib/store/listing.h"

#include <math.h>

enum { DEFAULT_LIMIT = 20, DEFAULT_DEPTH = 16 };
enum order { BY_CLASS, BY_BYTES, BY_MARGIN };

static const char *const orders[] = {[BY_CLASS] = "class", [BY_BYTES] = "bytes", [BY_MARGIN] = "margin", NULL};
static const char *const allocators[] = {[ALLOCATOR_NEW] = "new",
                                         [ALLOCATOR_MALLOC] = "malloc",
                                         [ALLOCATOR_LIBRARY] = "library",
                                         [ALLOCATOR_UNKNOWN] = "unknown"};
static const char *const deliveries[] = {[DELIVERY_DIRECT] = "direct",
                                         [DELIVERY_INLINING] = "inlining",
                                         [DELIVERY_CLONING] = "cloning",
                                         [DELIVERY_NONE] = "none"};

static const struct param_spec cold_params[] = {
    {.name = "class", .value = "CLASS", .choices = hint_names, .help = "only contexts that are cold, notcold or hot"},
    {.name = "flipped", .help = "only contexts whose class differs from the last snapshot's"},
    {.name = "sort",
     .value = "KEY",
     .choices = orders,
     .help = "class (cold first, the default), bytes, or margin (closest calls first)"},
    {.name = "limit", .value = "N", .help = "the most contexts to list (20); 0 lists all", .letter = 'n'},
    {.name = "depth", .value = "N", .help = "the most frames to give of each (16); 0 gives all"},
    {.name = "focus", .value = "REGEX", .help = "only stacks in which a function or file matches", .repeats = true},
    {.name = "ignore", .value = "REGEX", .help = "leave out stacks in which one matches", .repeats = true},
    {0},
};

struct total {
    uint64_t contexts, bytes;
};

struct cold {
    struct params params; /* the asker's, with what the next snapshot implies */
    struct hint_thresholds thresholds;
    size_t class, order;
    uint64_t limit, depth;
    struct load load;
    const char *service; /* the one with MemProf data, or NULL */
    struct preview preview;
    bool compared;
    struct total classes[HINT_COUNT], cold_deliveries[COUNT_OF(deliveries)], flipped, added;
};

static void cold_deinit(struct cold *cold) {
    preview_deinit(&cold->preview);
    load_deinit(&cold->load);
    params_deinit(&cold->params);
}

/* Unless the asker narrows it down, the selection is the one that snapshots are made of. */
static bool complete_params(struct params *out, const struct query *query, struct err *err) {
    bool narrowed = false;
    for (size_t i = 0; i < query->params->items.len; i++) {
        const struct param *param = &query->params->items.at[i];
        const struct param_spec *const lists[PARAM_LISTS] = {selection_params};
        narrowed |= param_spec_find(lists, param->name) && strcmp(param->name, "service") != 0;
        if (!params_add(out, param->name, param->value, err))
            return false;
    }
    for (size_t i = 0; !narrowed && query->snapshot_params && i < query->snapshot_params->items.len; i++)
        if (!params_add(out, query->snapshot_params->items.at[i].name, query->snapshot_params->items.at[i].value, err))
            return false;
    /* A row is named after the program's own frame: nearly every context begins in std::allocator. */
    return params_add(out, "skip-std", "", err);
}

static bool read_options(struct cold *cold, struct err *err) {
    const struct params *params = &cold->params;
    return hint_thresholds_read(&cold->thresholds, params, err) && view_check(params, err) &&
           params_choice(params, "class", hint_names, &cold->class, err) &&
           params_choice(params, "sort", orders, &cold->order, err) &&
           params_u64(params, "limit", 0, UINT32_MAX, &cold->limit, err) &&
           params_u64(params, "depth", 0, UINT32_MAX, &cold->depth, err) &&
           (cold->class != HINT_HOT || cold->thresholds.hot_hints ||
            err_set(err, ERR_USAGE, "--class hot needs --hot-hints, without which clang 22 calls nothing hot"));
}

static bool keep_service(void *context, const struct service_row *row, struct err *err) {
    struct cold *cold = context;
    cold->service = row->service;
    return string_set_keep(&cold->params.strings, &cold->service, err);
}

static bool load_contexts(struct cold *cold, const struct query *query, json_t *answer, struct err *err) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    struct load *load = &cold->load;
    if (!store_reader_open(query->store, query->cancelled, &reader, err) || !load_select(load, query, reader, err))
        return false;
    if (load->coverage.profiles > 0 && !(load->coverage.sources & SOURCES_MEMPROF))
        return err_set(err, ERR_UNSUPPORTED,
                       "clang's hints need lifetimes and access densities, which only MemProf records: profile a "
                       "build made with -fmemory-profile");
    load->selection.sources = SOURCES_MEMPROF;
    return load_stacks(load, query, reader, SELECT_FOR_COMPILER, FIELDS_CLANG, err) &&
           store_list_services(reader, &load->selection, keep_service, cold, err) &&
           load_describe(load, reader, answer, "selection", err) &&
           view_init(&load->view, &load->profile.stacks, &load->frames, load->coverage.sources, query->params,
                     query->cancelled, err) &&
           preview_init(&cold->preview, &load->profile, &load->frames, &cold->thresholds, err);
}

static bool compare_with_snapshot(struct cold *cold, const struct query *query, json_t *answer, struct err *err) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    SCOPED(memprof_deinit) struct memprof snapshot = {0};
    struct indexed_facts facts;
    char path[PATH_MAX];
    if (!query->snapshot_dir || !cold->service)
        return true;
    if (!path_format(path, err, "%s/%s.memprof", query->snapshot_dir, service_file_name(cold->service).s))
        return false;
    if (file_load(path, &content, err) && indexed_read(content.bytes, &snapshot, &facts, err))
        return cold->compared = preview_compare(&cold->preview, &snapshot, &cold->thresholds, err);
    struct err failure = *err;
    return failure.cause == ERR_NOT_FOUND ||
           (failure.cause != ERR_NOMEM && json_warn(answer, err, "the last snapshot cannot be read: %s", failure.msg));
}

static bool has_flipped(const struct preview_context *context) {
    return context->previous != HINT_COUNT && context->previous != context->hint;
}

static void total_add(struct total *total, const struct preview_context *context) {
    total->contexts++;
    total->bytes = add_saturating(total->bytes, context->bytes);
}

/* Totals cover what --focus and --ignore leave; --class and --flipped then choose the rows. */
static void count_and_filter(struct cold *cold) {
    bool filtered = view_is_filtered(&cold->params), only_flipped = params_switch(&cold->params, "flipped");
    size_t kept = 0;
    for (size_t i = 0; i < cold->preview.contexts.len; i++) {
        const struct preview_context *context = &cold->preview.contexts.at[i];
        if (filtered && view_stack(&cold->load.view, context->stack).depth == 0)
            continue;
        total_add(&cold->classes[context->hint], context);
        if (context->hint == HINT_COLD)
            total_add(&cold->cold_deliveries[context->delivery], context);
        if (cold->compared && context->previous != context->hint)
            total_add(has_flipped(context) ? &cold->flipped : &cold->added, context);
        if ((cold->class == HINT_COUNT || cold->class == context->hint) && (!only_flipped || has_flipped(context)))
            cold->preview.contexts.at[kept++] = *context;
    }
    cold->preview.contexts.len = kept;
}

static int compare_contexts(const void *left, const void *right, void *context) {
    const struct cold *cold = context;
    const struct preview_context *a = left, *b = right;
    if (cold->order == BY_CLASS && (a->hint == HINT_COLD) != (b->hint == HINT_COLD))
        return a->hint == HINT_COLD ? -1 : 1;
    if (cold->order == BY_MARGIN) {
        double of_a = preview_margin(a, &cold->thresholds), of_b = preview_margin(b, &cold->thresholds);
        if (of_a != of_b)
            return of_a < of_b ? -1 : 1;
    }
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->hash > b->hash) - (a->hash < b->hash);
}

static json_t *json_of_finite(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *json_of_frame(const char *function, const struct frame *frame) {
    return json_pack("{so so sI sI sb}", "function", json_of_text(function), "file", json_of_text(frame->file), "line",
                     (json_int_t)frame->line, "column", (json_int_t)frame->column, "inlined", frame->inlined);
}

static json_t *json_of_call(const struct frame *call) {
    SCOPED(buf_deinit) struct buf name = {0};
    demangle(call->function, &name);
    return name.failed ? NULL : json_of_frame((const char *)name.data, call);
}

static bool put_verdict(json_t *row, const struct preview_context *context, struct err *err) {
    json_t *previous = json_of_text(context->previous == HINT_COUNT ? NULL : hint_name(context->previous));
    return json_put(row, "previous_class", previous, err) &&
           json_put(row, "class", json_string(hint_name(context->hint)), err) &&
           json_put(row, "flipped", json_boolean(has_flipped(context)), err) &&
           json_put(row, "allocator", json_string(allocators[context->allocator]), err) &&
           json_put(row, "delivery", json_string(deliveries[context->delivery]), err);
}

static bool put_numbers(json_t *row, const struct preview_context *context, const struct hint_thresholds *thresholds,
                        struct err *err) {
    double lifetime_ms = context->averages.lifetime_ms, density = context->averages.density;
    double cold_ms = (double)thresholds->cold_lifetime_s * SECOND_MS;
    return json_put(row, "bytes", json_of_u64(context->bytes), err) &&
           json_put(row, "objects", json_of_u64(context->objects), err) &&
           json_put(row, "lifetime_ms", json_of_finite(lifetime_ms), err) &&
           json_put(row, "density", json_of_finite(density), err) &&
           json_put(row, "lifetime_ratio", json_of_finite(lifetime_ms / cold_ms), err) &&
           json_put(row, "density_ratio", json_of_finite(density / thresholds->cold_density), err) &&
           json_put(row, "margin", json_of_finite(preview_margin(context, thresholds)), err);
}

static bool add_row(struct cold *cold, const struct preview_context *context, json_t *rows, struct err *err) {
    struct view *view = &cold->load.view;
    struct view_stack stack = view_stack(view, context->stack);
    const struct frame *site = view->frames.at[stack.frames[0]].symbol;
    json_t *row = json_pack("{so so sI}", "name", json_of_text(view_function(view, stack.frames[0])), "file",
                            json_of_text(site->file), "line", (json_int_t)site->line);
    if (!json_push(rows, row, err) || !put_verdict(row, context, err) ||
        !put_numbers(row, context, &cold->thresholds, err) ||
        !json_put(row, "call", json_of_call(context->call), err) || !json_put(row, "frames", json_array(), err))
        return false;
    for (size_t i = 0; i < stack.depth && (cold->depth == 0 || i < cold->depth); i++) {
        json_t *frame = json_of_frame(view_function(view, stack.frames[i]), view->frames.at[stack.frames[i]].symbol);
        if (!json_push(json_object_get(row, "frames"), frame, err))
            return false;
    }
    return true;
}

static bool put_rows(struct cold *cold, const struct query *query, json_t *answer, struct err *err) {
    size_t count = cold->preview.contexts.len;
    if (count > 1)
        qsort_r(cold->preview.contexts.at, count, sizeof *cold->preview.contexts.at, compare_contexts, cold);
    if (!json_put(answer, "row_count", json_of_u64(count), err) || !json_put(answer, "rows", json_array(), err))
        return false;
    for (size_t i = 0; i < count && (cold->limit == 0 || i < cold->limit); i++)
        if (!not_cancelled(query->cancelled, err) ||
            !add_row(cold, &cold->preview.contexts.at[i], json_object_get(answer, "rows"), err))
            return false;
    return true;
}

static bool put_total(json_t *object, const char *key, struct total total, struct err *err) {
    return json_put(object, key,
                    json_pack("{so so}", "contexts", json_of_u64(total.contexts), "bytes", json_of_u64(total.bytes)),
                    err);
}

static bool put_totals(const struct cold *cold, json_t *answer, struct err *err) {
    const struct hint_thresholds *thresholds = &cold->thresholds;
    double cold_density = HINT_COLD_DENSITY; /* as typed, not as a float rounds it */
    if (!params_number(&cold->params, "cold-density", &cold_density, err) ||
        !json_put(answer, "thresholds",
                  json_pack("{sI sf sI sb}", "cold_lifetime_ms", (json_int_t)(thresholds->cold_lifetime_s * SECOND_MS),
                            "cold_density", cold_density, "hot_density", (json_int_t)thresholds->hot_density,
                            "hot_hints", thresholds->hot_hints),
                  err) ||
        !json_put(answer, "classes", json_object(), err) || !json_put(answer, "cold_delivery", json_object(), err))
        return false;
    for (enum hint hint = 0; hint < HINT_COUNT; hint++)
        if (!put_total(json_object_get(answer, "classes"), hint_name(hint), cold->classes[hint], err))
            return false;
    for (size_t i = 0; i < COUNT_OF(deliveries); i++)
        if (!put_total(json_object_get(answer, "cold_delivery"), deliveries[i], cold->cold_deliveries[i], err))
            return false;
    uint64_t left_out = cold->preview.bytes_left_out;
    return json_put(answer, "has_snapshot", json_boolean(cold->compared), err) &&
           put_total(answer, "flipped", cold->flipped, err) && put_total(answer, "new", cold->added, err) &&
           json_put(answer, "bytes_left_out", json_of_u64(left_out), err) &&
           (left_out == 0 ||
            json_warn(answer, err, "clang will not see %s whose stacks have no frame with DWARF; see `doctor`",
                      text_of_bytes((double)left_out).s));
}

static bool run_cold(const struct query *asked, json_t *answer, struct err *err) {
    SCOPED(cold_deinit) struct cold cold = {
        .thresholds = HINT_THRESHOLDS_INIT,
        .class = HINT_COUNT,
        .limit = DEFAULT_LIMIT,
        .depth = DEFAULT_DEPTH,
        .load = LOAD_INIT,
    };
    struct query query = *asked;
    query.params = &cold.params;
    if (!complete_params(&cold.params, asked, err) || !read_options(&cold, err) ||
        !load_contexts(&cold, &query, answer, err) || !not_cancelled(query.cancelled, err) ||
        !compare_with_snapshot(&cold, &query, answer, err))
        return false;
    count_and_filter(&cold);
    return put_totals(&cold, answer, err) && put_rows(&cold, &query, answer, err);
}

const struct query_command query_cold = {
    .name = "cold",
    .right = RIGHT_READ,
    .params = {selection_params, hint_params, cold_params},
    .run = run_cold,
};
