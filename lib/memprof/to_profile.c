#include "lib/memprof/to_profile.h"

#include "lib/base/radix_sort.h"
#include "lib/memprof/marks.h"

#include <inttypes.h>
#include <sys/param.h>

/* This leaves room for the marks of a call site. */
enum { MAX_FRAMES = STACK_MAX_DEPTH - 2 };

struct importer {
    const struct memprof *memprof;
    struct profile *profile;
    field_set fields;
    uint32_t *locations; /* by frame id */
    VEC(uint32_t) path;  /* the stack being put together */
};

static void importer_deinit(struct importer *importer) {
    free(importer->locations);
    vec_deinit(&importer->path);
}

static bool add_locations(struct importer *importer, struct err *err) {
    const struct memprof *memprof = importer->memprof;
    importer->locations = calloc(memprof->frames.len + 1, sizeof *importer->locations);
    if (!importer->locations)
        return err_nomem(err);
    for (size_t i = 0; i < memprof->frames.len; i++) {
        const struct memprof_frame *frame = &memprof->frames.at[i];
        struct location location = {
            .kind = LOCATION_FRAME,
            .module = ID_NONE,
            .address = frame->guid,
            .function = memprof_name(memprof, frame->guid),
            .line = frame->line_offset,
            .column = frame->column,
            .inlined = frame->inlined,
        };
        if (!stack_table_add_location(&importer->profile->stacks, &location, &importer->locations[i], err))
            return false;
    }
    return true;
}

static bool push_mark(struct importer *importer, enum memprof_mark mark, uint64_t guid, struct err *err) {
    struct location location = {
        .kind = LOCATION_MARK,
        .module = ID_NONE,
        .address = guid,
        .function = memprof_name(importer->memprof, guid),
        .line = mark,
    };
    uint32_t id;
    return stack_table_add_location(&importer->profile->stacks, &location, &id, err) &&
           (vec_push(&importer->path, id) || err_nomem(err));
}

static bool push_frames(struct importer *importer, struct memprof_stack_id id, struct err *err) {
    const struct memprof_stack *stacks = importer->memprof->stacks.at;
    size_t depth = MIN(stacks[id.index].depth, MAX_FRAMES);
    if (!vec_reserve(&importer->path, depth))
        return err_nomem(err);
    uint32_t *at = importer->path.at + importer->path.len;
    importer->path.len += depth;
    for (; depth > 0; depth--, id = stacks[id.index].callers)
        *at++ = importer->locations[stacks[id.index].leaf.index];
    return !id.index || stack_table_add_stand_in(&importer->profile->stacks, STACK_CUT_NAME, at - 1, err);
}

/* `values` is NULL for a stack that has none. */
static bool add_path(struct importer *importer, const uint64_t *values, struct err *err) {
    static const uint64_t none[FIELD_COUNT];
    struct stack stack = {importer->path.at, importer->path.len};
    importer->path.len = 0;
    return profile_add(importer->profile, stack, values ? importer->fields : 0, values ? values : none, err);
}

/* How often the function occurs in the stack's innermost chain of inlined calls, and so how often LLVM lists the
 * site in its record. With a NULL record, the length of that chain. */
static size_t count_in_chain(const struct memprof *memprof, struct memprof_stack_id id,
                             const struct memprof_record *record) {
    size_t count = 0;
    for (bool inlined = true; inlined && id.index; id = memprof_callers(memprof, id)) {
        const struct memprof_frame *frame = memprof_leaf(memprof, id);
        count += !record || frame->guid == record->guid;
        inlined = frame->inlined;
    }
    return count;
}

/* The sites of one stack: each key is the stack, and each value a position in allocs. */
struct listings {
    struct keyed *at;
    size_t count;
};

static const struct memprof_alloc_site *site_of(const struct memprof *memprof, struct listings listings, size_t i) {
    return &memprof->allocs.at[listings.at[i].value];
}

/* The listings come by record. */
static bool push_unusual_holders(struct importer *importer, struct listings listings, struct err *err) {
    const struct memprof *memprof = importer->memprof;
    struct memprof_stack_id stack = site_of(memprof, listings, 0)->stack;
    size_t unheld = count_in_chain(memprof, stack, NULL);
    bool usual = true;
    for (size_t i = 0; usual && i < listings.count; i++) {
        uint32_t record = site_of(memprof, listings, i)->record;
        if (i > 0 && record == site_of(memprof, listings, i - 1)->record)
            continue;
        size_t links = count_in_chain(memprof, stack, &memprof->records.at[record]);
        usual = links > 0;
        unheld -= links;
    }
    for (size_t i = 0; (!usual || unheld > 0) && i < listings.count; i++) {
        uint32_t record = site_of(memprof, listings, i)->record;
        if ((i == 0 || record != site_of(memprof, listings, i - 1)->record) &&
            !push_mark(importer, MARK_HOLDER, memprof->records.at[record].guid, err))
            return false;
    }
    return true;
}

static int compare_by_info(const void *left, const void *right, void *context) {
    const struct memprof *memprof = context;
    uint32_t a = ((const struct keyed *)left)->value, b = ((const struct keyed *)right)->value;
    int order = memprof_info_compare(memprof, memprof->allocs.at[a].info, memprof->allocs.at[b].info);
    return order ? order : (a > b) - (a < b);
}

static void combine(const struct memprof *memprof, struct memprof_info_id id, uint64_t values[static FIELD_COUNT]) {
    for (memprof_schema left = memprof->schema; left;) {
        enum memprof_tag tag = memprof_schema_pop(&left);
        enum field field = memprof_tags[tag].field;
        if (field != FIELD_COUNT)
            values[field] = field_combine(field, values[field], memprof_value(memprof, id, tag));
    }
}

/* Listings with equal values are as many sites as the record that lists most of them needs to explain its own. */
static void sum_listings(const struct memprof *memprof, struct listings listings, uint64_t values[static FIELD_COUNT]) {
    qsort_r(listings.at, listings.count, sizeof *listings.at, compare_by_info, (void *)memprof);
    for (enum field field = 0; field < FIELD_COUNT; field++)
        values[field] = field_identity(field);
    const struct memprof_alloc_site *before = NULL;
    for (size_t i = 0, sites = 0, in_record = 0; i < listings.count; i++) {
        const struct memprof_alloc_site *site = site_of(memprof, listings, i);
        if (!before || memprof_info_compare(memprof, before->info, site->info) != 0)
            sites = in_record = 0;
        else if (before->record != site->record)
            in_record = 0;
        size_t per_site =
            ++in_record > 1 ? count_in_chain(memprof, site->stack, &memprof->records.at[site->record]) : 1;
        if (in_record > sites * (per_site ? per_site : 1)) {
            sites++;
            combine(memprof, site->info, values);
        }
        before = site;
    }
}

/* Stacks share their callers in a file but not in a profile, so a small file can stand for a very large one. */
static bool reserve(struct importer *importer, const struct keyed *order, uint64_t max_bytes, struct err *err) {
    const struct memprof *memprof = importer->memprof;
    uint64_t stacks = 0, locations = 0;
    for (size_t i = 0; i < memprof->allocs.len; i += keyed_run(order + i, memprof->allocs.len - i), stacks++)
        locations += MIN(memprof->stacks.at[order[i].key].depth, MAX_FRAMES);
    for (size_t i = 0; i < memprof->calls.len; i++) {
        const struct memprof_call_site *site = &memprof->calls.at[i];
        stacks += site->callee_count + 1;
        locations += ((uint64_t)site->callee_count + 1) * (memprof->stacks.at[site->stack.index].depth + 2);
    }
    if (locations > max_bytes / sizeof(uint32_t))
        return err_set(err, ERR_LIMIT, "its stacks unfold to more than the %" PRIu64 " bytes of max-dump-size",
                       max_bytes);
    return stack_table_reserve(&importer->profile->stacks, stacks, locations, err);
}

static bool add_contexts(struct importer *importer, uint64_t max_bytes, struct err *err) {
    const struct memprof *memprof = importer->memprof;
    size_t count = memprof->allocs.len;
    SCOPED(free_scoped) struct keyed *order = calloc(count + 1, sizeof *order);
    if (!order)
        return err_nomem(err);
    for (uint32_t i = 0; i < count; i++)
        order[i] = (struct keyed){memprof->allocs.at[i].stack.index, i};
    if (!radix_sort(order, count, err) || !reserve(importer, order, max_bytes, err))
        return false;
    for (size_t first = 0; first < count;) {
        struct listings listings = {order + first, keyed_run(order + first, count - first)};
        uint64_t values[FIELD_COUNT];
        if (!push_frames(importer, site_of(memprof, listings, 0)->stack, err) ||
            !push_unusual_holders(importer, listings, err))
            return false;
        sum_listings(memprof, listings, values);
        if (!add_path(importer, values, err))
            return false;
        first += listings.count;
    }
    return true;
}

/* `callee` may be NULL. */
static bool add_call(struct importer *importer, const struct memprof_call_site *site, const uint64_t *callee,
                     struct err *err) {
    return (!callee || push_mark(importer, MARK_CALLEE, *callee, err)) &&
           push_mark(importer, MARK_CALL_SITE, importer->memprof->records.at[site->record].guid, err) &&
           push_frames(importer, site->stack, err) && add_path(importer, NULL, err);
}

static bool add_marks(struct importer *importer, struct err *err) {
    const struct memprof *memprof = importer->memprof;
    for (size_t i = 0; i < memprof->calls.len; i++) {
        const struct memprof_call_site *site = &memprof->calls.at[i];
        if (site->callee_count == 0 && !add_call(importer, site, NULL, err))
            return false;
        for (uint32_t callee = 0; callee < site->callee_count; callee++)
            if (!add_call(importer, site, &memprof->callees.at[site->first_callee + callee], err))
                return false;
    }
    for (size_t i = 0; i < memprof->records.len; i++) {
        const struct memprof_record *record = &memprof->records.at[i];
        if (record->alloc_count == 0 && record->call_count == 0 &&
            (!push_mark(importer, MARK_RECORD, record->guid, err) || !add_path(importer, NULL, err)))
            return false;
    }
    return true;
}

bool memprof_to_profile(const struct memprof *memprof, uint64_t max_bytes, struct profile *out, struct err *err) {
    /* clang reads a field that the schema lacks as 0. */
    SCOPED(importer_deinit) struct importer importer = {
        .memprof = memprof, .profile = out, .fields = memprof_schema_fields(memprof->schema) | FIELDS_CLANG};
    return profile_extend(out, importer.fields, err) && add_locations(&importer, err) &&
           add_contexts(&importer, max_bytes, err) && add_marks(&importer, err);
}

memprof_schema memprof_tags_in_use(const struct memprof *memprof) {
    memprof_schema in_use = 0;
    for (size_t i = 0; i < memprof->allocs.len && in_use != memprof->schema; i++) {
        for (struct memprof_values values = memprof_values(memprof, memprof->allocs.at[i].info); values.schema;) {
            enum memprof_tag tag = memprof_schema_pop(&values.schema);
            in_use |= *values.at++ ? TAG_BIT(tag) : 0;
        }
    }
    return in_use;
}

#define FIELDS_LOSS "fields that cannot be summed are dropped (timestamps, CPU ids, overlap counts, histogram sizes)"
#define SECTIONS_LOSS                                                                                                  \
    "only the heap profile is taken, not the file's counters for -fprofile-use or its profile of static data"

const char *memprof_import_loss(const struct memprof *memprof, const struct indexed_facts *facts) {
    memprof_schema not_kept = memprof->schema & ~memprof_fields_schema(FIELDS_ALL);
    bool fields = not_kept && (not_kept & memprof_tags_in_use(memprof));
    if (facts && (facts->has_counters || facts->has_data_access))
        return fields ? SECTIONS_LOSS ", and " FIELDS_LOSS : SECTIONS_LOSS;
    return fields ? FIELDS_LOSS : NULL;
}
