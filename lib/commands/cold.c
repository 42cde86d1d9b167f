/* What clang will do with the next snapshot. */
#include "lib/analysis/cold_totals.h"
#include "lib/base/demangle.h"
#include "lib/base/file.h"
#include "lib/commands/common/load.h"
#include "lib/commands/common/pass_on.h"
#include "lib/memprof/indexed.h"
#include "lib/select/listing.h"

#include <math.h>

enum { DEFAULT_LIMIT = 20, DEFAULT_DEPTH = 16 };
enum order { BY_CLASS, BY_BYTES, BY_MARGIN };

static const char *const orders[] = {[BY_CLASS] = "class", [BY_BYTES] = "bytes", [BY_MARGIN] = "margin", NULL};
static const char *const allocation_names[] = {[ALLOCATION_NEW] = "new",
                                               [ALLOCATION_MALLOC] = "malloc",
                                               [ALLOCATION_LIBRARY] = "library",
                                               [ALLOCATION_UNKNOWN] = "unknown"};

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
    {.name = "check", .help = "count the hints that arrived even if none did"},
    BUILD_PARAM_SPEC,
    INDEXED_VERSION_PARAM_SPEC,
    {0},
};

struct cold {
    struct params params; /* the asker's, with what the next snapshot implies */
    struct hint_thresholds thresholds;
    size_t class, order;
    uint64_t limit, depth;
    unsigned version;
    struct load load;
    const char *service; /* the one with data for the compiler, or NULL */
    struct preview preview;
    bool compared;
    struct cold_totals totals;
};

static void cold_deinit(struct cold *cold) {
    preview_deinit(&cold->preview);
    load_deinit(&cold->load);
    params_deinit(&cold->params);
}

static bool is_selection_param(const char *name) {
    return param_spec_find((const struct param_spec *const[PARAM_LISTS]){selection_params}, name);
}

/* What the asker leaves open is as in snapshots. So is the selection, unless the asker narrows it down. */
static bool complete_params(struct params *out, const struct query *query, struct err *err) {
    bool narrowed = false;
    for (size_t i = 0; i < query->params->items.len; i++) {
        const struct param *param = &query->params->items.at[i];
        narrowed |= is_selection_param(param->name) && strcmp(param->name, "service") != 0;
        if (!params_add(out, param->name, param->value, err))
            return false;
    }
    for (size_t i = 0; query->snapshot_params && i < query->snapshot_params->items.len; i++) {
        const struct param *param = &query->snapshot_params->items.at[i];
        bool is_overruled = is_selection_param(param->name) ? narrowed : params_get(query->params, param->name) != NULL;
        if (!is_overruled && !params_add(out, param->name, param->value, err))
            return false;
    }
    /* A row is named after the program's own frame: nearly every context begins in std::allocator. */
    return params_add(out, "skip-std", "", err);
}

static bool read_options(struct cold *cold, struct err *err) {
    const struct params *params = &cold->params;
    return hint_thresholds_read(&cold->thresholds, params, err) && view_check(params, err) &&
           indexed_version_read(params, &cold->version, err) &&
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

/* Which runs are short, and so which build leads, depends on the cold lifetime. */
static bool warn_of_runs(const struct cold *cold, const struct query *query, json_t *answer, struct err *err) {
    const struct load *load = &cold->load;
    struct hint_thresholds of_snapshots = HINT_THRESHOLDS_INIT;
    unsigned lifetime_s = cold->thresholds.cold_lifetime_s;
    if (load->coverage.profiles && !load->runs.has_long)
        return json_warn(answer, err, "no run has lasted for the cold lifetime of %u s, so nothing can be cold",
                         lifetime_s);
    return !query->snapshot_params || !load->runs.has_short ||
           (hint_thresholds_read(&of_snapshots, query->snapshot_params, err) &&
            (of_snapshots.cold_lifetime_s == lifetime_s ||
             json_warn(answer, err,
                       "snapshots tell short runs from long ones by another lifetime, and may differ from this; "
                       "give memprofd --snapshot-cold-lifetime %us",
                       lifetime_s)));
}

static bool load_contexts(struct cold *cold, const struct query *query, json_t *answer, struct err *err) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    struct load *load = &cold->load;
    const field_set checked = FIELD_BIT(FIELD_HINTED_BYTES) | FIELD_BIT(FIELD_HINTED_COLD_BYTES);
    if (!query_open_reader(query, &reader, err) || !load_select(load, query, reader, err))
        return false;
    if (load->coverage.profiles > 0 && !(load->coverage.sources & SOURCES_COMPILER))
        return err_set(err, ERR_UNSUPPORTED,
                       "clang's hints need lifetimes and access densities: profile with `memprofctl run --touch`, or a "
                       "build made with MemProf's -fmemory-profile");
    load->selection.sources = SOURCES_COMPILER;
    if (!load_for_clang(load, query, reader, FIELDS_CLANG | checked, true, err))
        return false;
    const struct preview_input input = {&load->profile, &load->frames, &cold->thresholds,
                                        cold->version >= INDEXED_CALLEE_VERSION, load->builds.newest};
    return store_list_services(reader, &load->selection, keep_service, cold, err) &&
           load_describe(load, reader, answer, "selection", err) && lead_build_report(&load->builds, answer, err) &&
           warn_of_runs(cold, query, answer, err) &&
           view_init(&load->view, &load->profile.stacks, &load->frames, load->coverage.sources, query->params,
                     query->cancelled, err) &&
           preview_init(&cold->preview, &input, err);
}

/* It lies with the daemon that holds the service. The caller frees *data even after a failure. */
static bool fetch_snapshot(const char *service, struct query query, char **data, struct bytes *out, struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    SCOPED(stream_scoped) FILE *body = query.body = open_memstream(data, &out->len);
    json_auto_t *manifest = NULL;
    query.params = &params;
    if (!(body || err_nomem(err)) || !params_add(&params, "service", service, err) ||
        !query_fetch_snapshot(&query, &manifest, err) || !file_flush(body, "the snapshot", err))
        return false;
    stream_scoped(&body);
    body = NULL;
    out->data = (const uint8_t *)*data;
    return true;
}

static bool compare_with_snapshot(struct cold *cold, const struct query *query, json_t *answer, struct err *err) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    SCOPED(memprof_deinit) struct memprof snapshot = {0};
    SCOPED(free_scoped) char *fetched = NULL;
    struct bytes bytes = {0};
    struct indexed_facts facts;
    char path[PATH_MAX];
    if (!query->snapshot_dir || !cold->service)
        return true;
    if (!path_format(path, err, "%s/%s.memprof", query->snapshot_dir, service_file_name(cold->service).s))
        return false;
    bool has_file =
        query->fleet ? fetch_snapshot(cold->service, *query, &fetched, &bytes, err) : file_load(path, &content, err);
    if (has_file && indexed_read(query->fleet ? bytes : content.bytes, &snapshot, &facts, err))
        return cold->compared = preview_compare(&cold->preview, &snapshot, &cold->thresholds, err);
    struct err failure = *err;
    return failure.cause == ERR_NOT_FOUND ||
           (failure.cause != ERR_NOMEM && json_warn(answer, err, "the last snapshot cannot be read: %s", failure.msg));
}

/* Totals cover what --focus and --ignore leave; --class and --flipped then choose the rows. */
static void count_and_filter(struct cold *cold) {
    bool filtered = view_is_filtered(&cold->params), only_flipped = params_switch(&cold->params, "flipped");
    size_t kept = 0;
    for (size_t i = 0; i < cold->preview.contexts.len; i++) {
        const struct preview_context *context = &cold->preview.contexts.at[i];
        if (filtered && view_stack(&cold->load.view, context->stack).depth == 0)
            continue;
        cold_totals_add(&cold->totals, context, cold->compared);
        if ((cold->class == HINT_COUNT || cold->class == context->hint) &&
            (!only_flipped || context_has_flipped(context)))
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
    const struct delivery_verdict *verdict = &context->verdict;
    json_t *previous = json_of_text(context->previous == HINT_COUNT ? NULL : hint_name(context->previous));
    return json_put(row, "previous_class", previous, err) &&
           json_put(row, "class", json_string(hint_name(context->hint)), err) &&
           json_put(row, "flipped", json_boolean(context_has_flipped(context)), err) &&
           json_put(row, "allocator", json_string(allocation_names[verdict->allocation]), err) &&
           json_put(row, "delivery", json_string(delivery_names[verdict->delivery]), err) &&
           json_put(row, "reason", json_of_text(obstacles[verdict->obstacle].code), err) &&
           json_put(row, "why", json_of_text(obstacles[verdict->obstacle].why), err) &&
           json_put(row, "undersampled", json_boolean(context->undersampled), err);
}

static bool put_numbers(json_t *row, const struct preview_context *context, const struct hint_thresholds *thresholds,
                        struct err *err) {
    double lifetime_ms = context->averages.lifetime_ms, density = context->averages.density;
    double cold_ms = (double)thresholds->cold_lifetime_s * SECOND_MS;
    return json_put(row, "bytes", json_of_u64(context->bytes), err) &&
           json_put(row, "objects", json_of_u64(context->objects), err) &&
           json_put(row, "samples", context->samples ? json_of_u64(context->samples) : json_null(), err) &&
           json_put(row, "lifetime_ms", json_of_finite(lifetime_ms), err) &&
           json_put(row, "density", json_of_finite(density), err) &&
           json_put(row, "lifetime_ratio", json_of_finite(lifetime_ms / cold_ms), err) &&
           json_put(row, "density_ratio", json_of_finite(density / thresholds->cold_density), err) &&
           json_put(row, "margin", json_of_finite(preview_margin(context, thresholds)), err);
}

static bool is_checked(const struct cold *cold) {
    return cold->preview.has_hints || params_switch(&cold->params, "check");
}

static bool add_row(struct cold *cold, const struct preview_context *context, json_t *rows, struct err *err) {
    struct view *view = &cold->load.view;
    struct view_stack stack = view_stack(view, context->stack);
    const struct frame *site = view->frames.at[stack.frames[0]].symbol;
    json_t *row = json_pack("{so so sI}", "name", json_of_text(view_function(view, stack.frames[0])), "file",
                            json_of_text(site->file), "line", (json_int_t)site->line);
    if (!json_push(rows, row, err) || !put_verdict(row, context, err) ||
        !put_numbers(row, context, &cold->thresholds, err) ||
        !json_put(row, "hinted_cold_bytes",
                  is_checked(cold) && context->checked_bytes ? json_of_u64(context->hinted_cold_bytes) : json_null(),
                  err) ||
        !json_put(row, "call", json_of_call(context->verdict.call), err) || !json_put(row, "frames", json_array(), err))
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

static bool put_totals(const struct cold *cold, json_t *answer, struct err *err) {
    const struct hint_thresholds *thresholds = &cold->thresholds;
    double cold_density = HINT_COLD_DENSITY; /* as typed, not as a float rounds it */
    if (!params_number(&cold->params, "cold-density", &cold_density, err) ||
        !json_put(answer, "thresholds",
                  json_pack("{sI sf sI sb}", "cold_lifetime_ms", (json_int_t)(thresholds->cold_lifetime_s * SECOND_MS),
                            "cold_density", cold_density, "hot_density", (json_int_t)thresholds->hot_density,
                            "hot_hints", thresholds->hot_hints),
                  err) ||
        !cold_totals_put(&cold->totals, is_checked(cold), answer, err))
        return false;
    uint64_t left_out = cold->preview.bytes_left_out;
    return json_put(answer, "has_snapshot", json_boolean(cold->compared), err) &&
           for_clang_report_other_versions(cold->preview.bytes_other_versions,
                                           profile_total(&cold->load.profile, FIELD_ALLOC_BYTES), answer, err) &&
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
