#include "lib/memprof/preview.h"

#include "lib/base/times.h"
#include "lib/memprof/contexts.h"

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

/* The allocating call in the source, and in the profiled build: with the calls that it was inlined through. */
struct call_keys {
    uint64_t source, inlined;
};

static struct call_keys call_keys_of(const struct memprof *memprof, const struct hashes *hashes,
                                     struct memprof_stack_id id) {
    struct call_keys keys = {.source = hashes->frames[memprof->stacks.at[id.index].leaf.index]};
    for (bool inlined = true; inlined && id.index; id = memprof_callers(memprof, id)) {
        keys.inlined = hash_more(keys.inlined, hashes->frames[memprof->stacks.at[id.index].leaf.index]);
        inlined = memprof_leaf(memprof, id)->inlined;
    }
    return keys;
}

/* The allocator is the last of the locations that the export leaves out at the leaf end. */
static void find_call(struct preview_context *context, const struct profile *profile, const struct frames *frames,
                      const struct contexts *contexts) {
    struct stack stack = stack_table_stack(&profile->stacks, context->stack);
    size_t first = 0;
    while (contexts->locations[stack.locations[first]].count == 0)
        first++;
    context->call = frames_at(frames, stack.locations[first]).frames;
    context->allocator = ALLOCATOR_UNKNOWN;
    if (first == 0)
        return;
    struct frame_chain chain = frames_at(frames, stack.locations[first - 1]);
    const struct frame *callee = &chain.frames[chain.count - 1];
    if (strncmp(callee->function, "_Znw", 4) == 0 || strncmp(callee->function, "_Zna", 4) == 0)
        context->allocator = ALLOCATOR_NEW;
    else if (first > 1)
        context->allocator = ALLOCATOR_LIBRARY;
    else if (callee->origin != FRAME_UNKNOWN)
        context->allocator = ALLOCATOR_MALLOC;
}

static bool find_deliveries(struct preview *preview, const struct call_keys *keys, struct err *err) {
    SCOPED(classes_deinit) struct classes in_source = {0};
    SCOPED(classes_deinit) struct classes inlined = {0};
    for (size_t i = 0; i < preview->contexts.len; i++)
        if (!classes_add(&in_source, keys[i].source, preview->contexts.at[i].hint, err) ||
            !classes_add(&inlined, keys[i].inlined, preview->contexts.at[i].hint, err))
            return false;
    for (size_t i = 0; i < preview->contexts.len; i++) {
        struct preview_context *context = &preview->contexts.at[i];
        if (context->allocator == ALLOCATOR_MALLOC || context->allocator == ALLOCATOR_LIBRARY)
            context->delivery = DELIVERY_NONE;
        else if (classes_at(&in_source, keys[i].source) == 1U << context->hint)
            context->delivery = DELIVERY_DIRECT;
        else if (classes_at(&inlined, keys[i].inlined) == 1U << context->hint)
            context->delivery = DELIVERY_INLINING;
        else
            context->delivery = DELIVERY_CLONING;
    }
    return true;
}

void preview_deinit(struct preview *preview) {
    vec_deinit(&preview->contexts);
}

bool preview_init(struct preview *out, const struct profile *profile, const struct frames *frames,
                  const struct hint_thresholds *thresholds, struct err *err) {
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    SCOPED(contexts_deinit) struct contexts contexts = {0};
    SCOPED(hashes_deinit) struct hashes hashes = {0};
    if (!contexts_find(profile, frames, &memprof, &contexts, err) || !hashes_init(&hashes, &memprof, err))
        return false;
    SCOPED(free_scoped) struct call_keys *keys = calloc(contexts.items.len + 1, sizeof *keys);
    if (!keys || !vec_reserve(&out->contexts, contexts.items.len))
        return err_nomem(err);
    out->bytes_left_out = contexts.bytes_left_out;
    for (uint32_t i = 0; i < contexts.items.len; i++) {
        struct memprof_stack_id stack = contexts.items.at[i].stack;
        struct preview_context *context = &out->contexts.at[out->contexts.len++];
        *context = (struct preview_context){
            .stack = contexts.items.at[i].part,
            .hash = hashes.stacks[stack.index],
            .bytes = contexts_value(&contexts, i, FIELD_ALLOC_BYTES),
            .objects = contexts_value(&contexts, i, FIELD_ALLOC_OBJECTS),
            .averages = contexts_averages(&contexts, i),
            .previous = HINT_COUNT,
        };
        context->hint = hint_classify(thresholds, context->averages);
        find_call(context, profile, frames, &contexts);
        keys[i] = call_keys_of(&memprof, &hashes, stack);
    }
    return find_deliveries(out, keys, err);
}

bool preview_compare(struct preview *preview, const struct memprof *earlier, const struct hint_thresholds *thresholds,
                     struct err *err) {
    SCOPED(hashes_deinit) struct hashes hashes = {0};
    SCOPED(classes_deinit) struct classes classes = {0};
    if (!hashes_init(&hashes, earlier, err))
        return false;
    for (size_t i = 0; i < earlier->allocs.len; i++) {
        const struct memprof_alloc_site *site = &earlier->allocs.at[i];
        if (!classes_add(&classes, hashes.stacks[site->stack.index],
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
    if (context->objects == 0)
        return INFINITY;
    if (context->hint == HINT_COLD)
        return fmin(by_lifetime, by_density);
    return fmin(by_heat,
                fmax(lifetime_ms < cold_ms ? by_lifetime : 1, density < thresholds->cold_density ? 1 : by_density));
}
