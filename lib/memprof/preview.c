#include "lib/memprof/preview.h"

#include "lib/base/times.h"

#include <math.h>

/* Hashes that ignore inline flags, as clang does. Being of content, they compare across profiles. */
struct hashes {
    uint64_t *frames, *stacks;
};

static void hashes_deinit(struct hashes *hashes) {
    free(hashes->frames);
    free(hashes->stacks);
}

static uint64_t hash_more(uint64_t hash, uint64_t frame_hash) {
    return hash_integer(hash) + frame_hash;
}

static bool hashes_init(struct hashes *hashes, const struct memprof *memprof, struct err *err) {
    hashes->frames = calloc(memprof->frames.len + 1, sizeof *hashes->frames);
    hashes->stacks = calloc(memprof->stacks.len + 1, sizeof *hashes->stacks);
    if (!hashes->frames || !hashes->stacks)
        return err_nomem(err);
    for (size_t i = 0; i < memprof->frames.len; i++) {
        struct memprof_frame frame = memprof->frames.at[i];
        frame.inlined = false;
        hashes->frames[i] = memprof_frame_hash(&frame).value;
    }
    for (size_t i = 1; i < memprof->stacks.len; i++) {
        const struct memprof_stack *stack = &memprof->stacks.at[i];
        hashes->stacks[i] = hash_more(hashes->stacks[stack->callers.index], hashes->frames[stack->leaf.index]);
    }
    return true;
}

/* Which classes occur under each key. */
struct classes {
    struct key_set keys;
    VEC(unsigned) sets; /* a bit for each enum hint */
};

static void classes_deinit(struct classes *classes) {
    key_set_deinit(&classes->keys);
    vec_deinit(&classes->sets);
}

static bool classes_add(struct classes *classes, uint64_t key, enum hint hint, struct err *err) {
    uint32_t id;
    if (!key_set_add(&classes->keys, key, &id, err))
        return false;
    if (id == classes->sets.len && !vec_push(&classes->sets, 0))
        return err_nomem(err);
    classes->sets.at[id] |= 1U << hint;
    return true;
}

static unsigned classes_at(const struct classes *classes, uint64_t key) {
    uint32_t id = key_set_find(&classes->keys, key);
    return id == ID_NONE ? 0 : classes->sets.at[id];
}

/* A context whose class the frames so far do not tell from the others'. */
struct undecided {
    uint32_t context;
    struct memprof_stack_id rest;
    uint64_t key; /* of those frames */
};

/* depths[context] becomes how many of its innermost frames tell its class, and stays 0 if all of them do not. */
static bool find_depths(const struct preview *preview, const struct contexts *contexts, const struct memprof *memprof,
                        const struct hashes *hashes, uint32_t *depths, struct err *err) {
    size_t count = preview->contexts.len;
    SCOPED(free_scoped) struct undecided *open = calloc(count + 1, sizeof *open);
    if (!open)
        return err_nomem(err);
    for (uint32_t i = 0; i < count; i++)
        open[i] = (struct undecided){.context = i, .rest = contexts->items.at[i].stack};
    for (uint32_t depth = 1; count; depth++) {
        SCOPED(classes_deinit) struct classes classes = {0};
        size_t kept = 0;
        for (struct undecided *one = open; one < open + count; one++) {
            one->key = hash_more(one->key, hashes->frames[memprof->stacks.at[one->rest.index].leaf.index]);
            one->rest = memprof_callers(memprof, one->rest);
            if (!classes_add(&classes, one->key, preview->contexts.at[one->context].hint, err))
                return false;
        }
        for (const struct undecided *one = open; one < open + count; one++) {
            if (classes_at(&classes, one->key) == 1U << preview->contexts.at[one->context].hint)
                depths[one->context] = depth;
            else if (one->rest.index)
                open[kept++] = *one;
        }
        count = kept;
    }
    return true;
}

static bool runs_module(const struct stack_table *table, uint32_t id, const struct build_id *build_id) {
    struct stack stack = stack_table_stack(table, id);
    for (size_t i = stack.depth; build_id->len && i-- > 0;) {
        uint32_t module = table->locations.at[stack.locations[i]].module;
        if (module != ID_NONE && build_id_compare(&table->modules.at[module].build_id, build_id) == 0)
            return true;
    }
    return false;
}

/* A stack from the described build says more than one from another version, and that more than an import. */
static unsigned rank_of(const struct preview_input *input, uint32_t id) {
    struct stack stack = stack_table_stack(&input->profile->stacks, id);
    for (size_t i = 0; i < stack.depth; i++)
        if (input->frames->calls[stack.locations[i]].is_mapped)
            return 1;
    return input->profile->stacks.locations.at[stack.locations[0]].kind == LOCATION_FRAME ? 0 : 2;
}

static bool says_more(const struct preview_input *input, uint32_t a, uint32_t b) {
    const struct profile *profile = input->profile;
    const uint64_t *bytes = profile->columns[FIELD_ALLOC_BYTES];
    unsigned of_a = rank_of(input, a), of_b = rank_of(input, b);
    if (of_a != of_b)
        return of_a > of_b;
    if (bytes[a] != bytes[b])
        return bytes[a] > bytes[b];
    return profile->stacks.stack_hashes.at[a].low < profile->stacks.stack_hashes.at[b].low;
}

static uint64_t value_at(const struct profile *profile, enum field field, uint32_t id) {
    return profile->columns[field] ? profile->columns[field][id] : 0;
}

static void add_parts(struct preview *preview, const struct preview_input *input, const struct contexts *contexts) {
    const struct profile *profile = input->profile;
    for (uint32_t id = 0; id < profile->rows; id++) {
        if (contexts->parts[id].context == ID_NONE)
            continue;
        struct preview_context *context = &preview->contexts.at[contexts->parts[id].context];
        if (id != context->stack && says_more(input, id, context->stack))
            context->stack = id;
        if (!value_at(profile, FIELD_SAMPLES, id) || !runs_module(&profile->stacks, id, &input->checked))
            continue;
        preview->has_hints |= value_at(profile, FIELD_HINTED_BYTES, id) > 0;
        context->checked_bytes = add_saturating(context->checked_bytes, value_at(profile, FIELD_ALLOC_BYTES, id));
        context->hinted_cold_bytes =
            add_saturating(context->hinted_cold_bytes, value_at(profile, FIELD_HINTED_COLD_BYTES, id));
    }
}

static struct preview_context describe(const struct contexts *contexts, uint32_t id,
                                       const struct hint_thresholds *thresholds) {
    struct preview_context context = {
        .stack = contexts->items.at[id].part,
        .bytes = contexts_value(contexts, id, FIELD_ALLOC_BYTES),
        .objects = contexts_value(contexts, id, FIELD_ALLOC_OBJECTS),
        .samples = contexts_value(contexts, id, FIELD_SAMPLES),
        .hint = hint_classify(thresholds, contexts_averages(contexts, id)),
        .previous = HINT_COUNT,
    };
    context.averages = hint_averages_of(context.objects, contexts_measured(contexts, id, FIELD_LIFETIME_MS),
                                        contexts_measured(contexts, id, FIELD_LIFETIME_DENSITY));
    context.undersampled = context.hint != HINT_COLD && hint_classify(thresholds, context.averages) == HINT_COLD;
    return context;
}

void preview_deinit(struct preview *preview) {
    vec_deinit(&preview->contexts);
}

bool preview_init(struct preview *out, const struct preview_input *input, struct err *err) {
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    SCOPED(contexts_deinit) struct contexts contexts = {0};
    SCOPED(hashes_deinit) struct hashes hashes = {0};
    SCOPED(delivery_evidence_deinit) struct delivery_evidence evidence = {
        .profile = input->profile, .frames = input->frames, .contexts = &contexts, .has_callees = input->has_callees};
    if (!contexts_find(input->profile, input->frames, &memprof, &contexts, err) || !hashes_init(&hashes, &memprof, err))
        return false;
    SCOPED(free_scoped) uint32_t *depths = calloc(contexts.items.len + 1, sizeof *depths);
    if (!depths || !vec_reserve(&out->contexts, contexts.items.len))
        return err_nomem(err);
    out->bytes_left_out = contexts.bytes_left_out;
    out->bytes_other_versions = contexts.bytes_other_versions;
    for (uint32_t i = 0; i < contexts.items.len; i++) {
        out->contexts.at[out->contexts.len++] = describe(&contexts, i, input->thresholds);
        out->contexts.at[i].hash = hashes.stacks[contexts.items.at[i].stack.index];
    }
    add_parts(out, input, &contexts);
    if (!find_depths(out, &contexts, &memprof, &hashes, depths, err) || !delivery_evidence_init(&evidence, err))
        return false;
    for (size_t i = 0; i < out->contexts.len; i++)
        out->contexts.at[i].verdict = delivery_judge(&evidence, out->contexts.at[i].stack, depths[i]);
    return true;
}

bool preview_compare(struct preview *preview, const struct memprof *earlier, const struct hint_thresholds *thresholds,
                     struct err *err) {
    SCOPED(hashes_deinit) struct hashes hashes = {0};
    SCOPED(classes_deinit) struct classes classes = {0};
    if (!hashes_init(&hashes, earlier, err))
        return false;
    for (size_t i = 0; i < earlier->allocs.len; i++) {
        const struct memprof_alloc_site *site = &earlier->allocs.at[i];
        bool has_placeholder = memprof_leaf(earlier, site->stack)->guid == MEMPROF_PLACEHOLDER_GUID;
        struct memprof_stack_id stack = has_placeholder ? memprof_callers(earlier, site->stack) : site->stack;
        if (!classes_add(&classes, hashes.stacks[stack.index],
                         hint_classify(thresholds, memprof_averages(earlier, site->info)), err))
            return false;
    }
    for (size_t i = 0; i < preview->contexts.len; i++) {
        unsigned set = classes_at(&classes, preview->contexts.at[i].hash);
        preview->contexts.at[i].previous = set ? (enum hint)__builtin_ctz(set) : HINT_COUNT;
    }
    return true;
}

static double factor_between(double a, double b) {
    return a == b ? 1 : fmax(a, b) / fmin(a, b);
}

double preview_margin(const struct preview_context *context, const struct hint_thresholds *thresholds) {
    double lifetime_ms = context->averages.lifetime_ms, density = context->averages.density;
    double cold_ms = (double)thresholds->cold_lifetime_s * SECOND_MS;
    double by_lifetime = cold_ms > 0 ? factor_between(lifetime_ms, cold_ms) : INFINITY;
    double by_density = factor_between(density, thresholds->cold_density);
    double by_heat = thresholds->hot_hints ? factor_between(density, thresholds->hot_density) : INFINITY;
    if (context->objects == 0 || context->undersampled)
        return INFINITY;
    if (context->hint == HINT_COLD)
        return fmin(by_lifetime, by_density);
    return fmin(by_heat,
                fmax(lifetime_ms < cold_ms ? by_lifetime : 1, density < thresholds->cold_density ? 1 : by_density));
}
