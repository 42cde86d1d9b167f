#include "lib/analysis/view.h"

#include "lib/analysis/allocator.h"
#include "lib/base/cancel.h"
#include "lib/base/demangle.h"
#include "lib/base/pattern.h"

const struct param_spec view_params[] = {
    {.name = "focus",
     .value = "REGEX",
     .help = "only stacks in which a function, file or module matches",
     .repeats = true},
    {.name = "ignore", .value = "REGEX", .help = "leave out stacks in which one matches", .repeats = true},
    {.name = "hide", .value = "REGEX", .help = "leave out frames that match, but keep their stacks", .repeats = true},
    {.name = "root",
     .value = "FUNCTION",
     .help = "only stacks that start with this function; repeat it for those that follow",
     .repeats = true},
    {.name = "skip-std", .help = "give what the standard library of C++ or Rust allocates to its caller"},
    {0},
};

enum frame_trait {
    TRAIT_FOCUSED = 1,
    TRAIT_IGNORED = 2,
    TRAIT_HIDDEN = 4,
    TRAIT_ENTRY = 8,
    TRAIT_RUNTIME = 16,
    TRAIT_SKIPPED = 32,     /* by --skip-std */
    TRAIT_INTERCEPTOR = 64, /* if it is a stack's first frame */
    TRAIT_PROFILER = 128,
};

struct view_filter {
    struct pattern *pattern;
    enum frame_trait trait;
};

/* What is known of one of the frames' strings. Thousands of frames share a few names, and these can be very long. */
struct known_text {
    uint32_t function; /* ID_NONE for a file or a module */
    uint8_t traits;
};

struct view_builder {
    struct view *view;
    VEC(struct view_filter) filters;
    struct key_set texts; /* by address */
    VEC(struct known_text) known;
    struct buf name;
    bool skip_std, raw_memprof;
};

static const struct frame no_stack = {.function = VIEW_NO_STACK, .file = ""};

static void builder_deinit(struct view_builder *builder) {
    for (size_t i = 0; i < builder->filters.len; i++)
        pattern_destroy(builder->filters.at[i].pattern);
    vec_deinit(&builder->filters);
    key_set_deinit(&builder->texts);
    vec_deinit(&builder->known);
    buf_deinit(&builder->name);
}

static bool read_flag(struct view_builder *builder, const struct params *params, const char *flag,
                      enum frame_trait trait, struct err *err) {
    const char *text;
    for (size_t at = 0; (text = params_next(params, flag, &at));) {
        struct view_filter filter = {.trait = trait};
        if (!*text)
            continue;
        if (!vec_reserve(&builder->filters, 1))
            return err_nomem(err);
        if (!pattern_create(text, PATTERN_ANYWHERE, &filter.pattern, err))
            return err_prefix(err, "--%s", flag);
        builder->filters.at[builder->filters.len++] = filter;
    }
    return true;
}

static bool read_patterns(struct view_builder *builder, const struct params *params, struct err *err) {
    return read_flag(builder, params, "focus", TRAIT_FOCUSED, err) &&
           read_flag(builder, params, "ignore", TRAIT_IGNORED, err) &&
           read_flag(builder, params, "hide", TRAIT_HIDDEN, err);
}

bool view_check(const struct params *params, struct err *err) {
    SCOPED(builder_deinit) struct view_builder builder = {0};
    return read_patterns(&builder, params, err);
}

bool view_is_filtered(const struct params *params) {
    return params_get(params, "focus") || params_get(params, "ignore") || params_get(params, "root");
}

static bool match_patterns(const struct view_builder *builder, const char *text, uint8_t *traits, struct err *err) {
    for (size_t i = 0; *text && i < builder->filters.len; i++) {
        bool found;
        if (!pattern_match(builder->filters.at[i].pattern, text, &found, err))
            return false;
        if (found)
            *traits |= builder->filters.at[i].trait;
    }
    return true;
}

/* ThinLTO appends ".llvm.HASH" to local functions, and the hash differs from build to build. */
static bool add_function(struct view_builder *builder, const char *linkage_name, uint32_t *id, struct err *err) {
    const char *suffix = strstr(linkage_name, ".llvm.");
    SCOPED(free_scoped) char *stem = suffix ? strndup(linkage_name, (size_t)(suffix - linkage_name)) : NULL;
    if (suffix && !stem)
        return err_nomem(err);
    builder->name.len = 0;
    demangle(stem ? stem : linkage_name, &builder->name);
    return buf_ok(&builder->name, err) &&
           string_set_add(&builder->view->functions, builder->name.data, builder->name.len, id, err);
}

static bool know_text(struct view_builder *builder, const char *text, bool is_function, struct known_text *out,
                      struct err *err) {
    uint32_t id;
    if (!key_set_add(&builder->texts, ((uint64_t)(uintptr_t)text << 1) | is_function, &id, err))
        return false;
    if (id == builder->known.len) {
        struct known_text known = {.function = ID_NONE};
        if (is_function && !add_function(builder, text, &known.function, err))
            return false;
        if (!match_patterns(builder, is_function ? (const char *)builder->name.data : text, &known.traits, err))
            return false;
        if (!vec_push(&builder->known, known))
            return err_nomem(err);
    }
    *out = builder->known.at[id];
    return true;
}

static uint8_t role_traits(const struct view_builder *builder, const struct frame *symbol, const char *module) {
    uint8_t traits = builder->raw_memprof && allocator_may_be_interceptor(symbol) ? TRAIT_INTERCEPTOR : 0;
    switch (allocator_role(symbol, module)) {
    case ROLE_ENTRY:
        return traits | TRAIT_ENTRY;
    case ROLE_PROFILER:
        return traits | TRAIT_ENTRY | TRAIT_PROFILER;
    case ROLE_RUNTIME:
        return traits | TRAIT_RUNTIME;
    case ROLE_STANDARD:
        return builder->skip_std ? traits | TRAIT_SKIPPED : traits;
    default:
        return traits;
    }
}

static bool add_frame(struct view_builder *builder, const struct frame *symbol, uint32_t location, const char *module,
                      struct err *err) {
    struct known_text function, file, module_name;
    if (!know_text(builder, symbol->function, true, &function, err) ||
        !know_text(builder, symbol->file, false, &file, err) || !know_text(builder, module, false, &module_name, err))
        return false;
    struct view *view = builder->view;
    view->traits[view->frames.len] =
        function.traits | file.traits | module_name.traits | role_traits(builder, symbol, module);
    view->frames.at[view->frames.len++] = (struct view_frame){function.function, location, symbol, module};
    return true;
}

/* A frame's id is its place in frames->items, and VIEW_NO_STACK comes last. */
static bool add_frames(struct view_builder *builder, const atomic_bool *cancelled, struct err *err) {
    struct view *view = builder->view;
    size_t count = view->symbols->items.len + 1, longest_chain = 1;
    view->traits = malloc(count);
    if (!view->traits || !vec_reserve(&view->frames, count))
        return err_nomem(err);
    for (uint32_t location = 0; location < view->table->locations.len; location++) {
        uint32_t module = view->table->locations.at[location].module;
        const char *module_name = module == ID_NONE ? "" : view->symbols->modules.at[module].name;
        struct frame_chain chain = frames_at(view->symbols, location);
        for (size_t i = 0; i < chain.count; i++)
            if (!not_cancelled(cancelled, err) || !add_frame(builder, &chain.frames[i], location, module_name, err))
                return false;
        if (chain.count > longest_chain)
            longest_chain = chain.count;
    }
    view->current = reallocarray(NULL, longest_chain, STACK_MAX_DEPTH * sizeof *view->current);
    return view->current ? add_frame(builder, &no_stack, ID_NONE, "", err) : err_nomem(err);
}

static bool read_root(struct view *view, const struct params *params, struct err *err) {
    const char *name;
    for (size_t at = 0; (name = params_next(params, "root", &at));)
        if (!vec_push(&view->root, string_set_find(&view->functions, name, strlen(name))))
            return err_nomem(err);
    return true;
}

bool view_init(struct view *out, const struct stack_table *table, const struct frames *frames, source_set sources,
               const struct params *params, const atomic_bool *cancelled, struct err *err) {
    const source_set raw = SOURCE_BIT(SOURCE_MEMPROF_RAW) | SOURCE_BIT(SOURCE_MEMPROF_AGENT);
    *out = (struct view){.table = table, .symbols = frames};
    SCOPED(builder_deinit) struct view_builder builder = {
        .view = out,
        .skip_std = params_switch(params, "skip-std"),
        .raw_memprof = (sources & raw) && !(sources & ~SOURCES_MEMPROF),
    };
    if (!read_patterns(&builder, params, err))
        return false;
    for (size_t i = 0; i < builder.filters.len; i++)
        out->focused |= builder.filters.at[i].trait == TRAIT_FOCUSED;
    return add_frames(&builder, cancelled, err) && read_root(out, params, err);
}

void view_deinit(struct view *view) {
    vec_deinit(&view->frames);
    vec_deinit(&view->root);
    string_set_deinit(&view->functions);
    free(view->traits);
    free(view->current);
    *view = (struct view){0};
}

/* Writes all frames of the stack to view->current, and sums their traits. */
static size_t expand(struct view *view, struct stack stack, uint8_t *any) {
    const size_t *ends = view->symbols->chain_ends.at;
    const uint8_t *traits = view->traits;
    uint32_t *current = view->current;
    size_t depth = 0;
    uint8_t sum = 0;
    for (size_t i = 0; i < stack.depth; i++) {
        uint32_t location = stack.locations[i];
        for (size_t frame = location ? ends[location - 1] : 0; frame < ends[location]; frame++) {
            current[depth++] = (uint32_t)frame;
            sum |= traits[frame];
        }
    }
    *any = sum;
    return depth;
}

/* The first frame from `start` on that has none of these traits; `start` if that would leave no frame. */
static size_t skip_leading(const struct view *view, size_t start, size_t depth, uint8_t traits) {
    size_t at = start;
    while (at < depth && (view->traits[view->current[at]] & traits))
        at++;
    return at < depth ? at : start;
}

/* How many frames at the leaf end are the allocator's. The last frame always stays. */
static size_t allocator_depth(const struct view *view, size_t depth, uint8_t any) {
    size_t cut = any & TRAIT_ENTRY ? depth : 0;
    while (cut && !(view->traits[view->current[cut - 1]] & TRAIT_ENTRY))
        cut--;
    /* The caller goes with all that is inlined into it. */
    for (bool goes = cut && view->traits[view->current[cut - 1]] & TRAIT_PROFILER; goes && cut < depth; cut++)
        goes = view->frames.at[view->current[cut]].symbol->inlined;
    if (!cut && (view->traits[view->current[0]] & TRAIT_INTERCEPTOR))
        cut = 1;
    return cut == depth ? depth - 1 : skip_leading(view, cut, depth, TRAIT_RUNTIME);
}

static bool passes_filters(const struct view *view, size_t start, size_t depth) {
    uint8_t any = 0;
    for (size_t i = start; i < depth; i++)
        any |= view->traits[view->current[i]];
    return !(any & TRAIT_IGNORED) && (!view->focused || (any & TRAIT_FOCUSED));
}

/* Closes up the frames from `start` on that are not hidden, and returns their end. The root stays if no other does. */
static size_t drop_hidden(struct view *view, size_t start, size_t depth) {
    size_t end = start;
    for (size_t i = start; i < depth; i++)
        if (!(view->traits[view->current[i]] & TRAIT_HIDDEN) || (i == depth - 1 && end == start))
            view->current[end++] = view->current[i];
    return end;
}

static bool starts_with_root(const struct view *view, size_t start, size_t depth) {
    for (size_t i = 0; i < view->root.len; i++)
        if (i == depth - start || view->frames.at[view->current[depth - 1 - i]].function != view->root.at[i])
            return false;
    return true;
}

struct view_stack view_stack(struct view *view, size_t stack) {
    uint8_t any;
    size_t depth = expand(view, stack_table_stack(view->table, stack), &any);
    if (!depth) {
        view->current[depth++] = (uint32_t)(view->frames.len - 1);
        any = view->traits[view->frames.len - 1];
    }
    size_t start = allocator_depth(view, depth, any);
    if ((view->focused || (any & TRAIT_IGNORED)) && !passes_filters(view, start, depth))
        return (struct view_stack){view->current, 0};
    if (any & TRAIT_HIDDEN)
        depth = drop_hidden(view, start, depth);
    start = skip_leading(view, start, depth, TRAIT_SKIPPED);
    return (struct view_stack){view->current + start, starts_with_root(view, start, depth) ? depth - start : 0};
}
