#include "lib/store/recipe.h"

#include "lib/base/radix_sort.h"

void recipe_writer_deinit(struct recipe_writer *writer) {
    buf_deinit(&writer->bytes);
    vec_deinit(&writer->recipes);
}

bool recipe_writer_add(struct recipe_writer *writer, const struct kindred *kindred, const int64_t *series,
                       size_t series_count, const struct plan *plan, struct err *err) {
    SCOPED(vec_scoped) addend_list addends = {0};
    SCOPED(buf_deinit) struct buf list = {0};
    struct buf *out = &writer->bytes;
    size_t offset = out->len;
    if (!plan_list_addends(plan, &addends, err))
        return false;
    buf_varint(out, kindred->number);
    buf_varint(out, (uint64_t)kindred->catalog);
    buf_varint(out, kindred->kind);
    buf_varint(out, kindred->source);
    buf_varint(out, kindred->fields);
    for (size_t i = 0; i < series_count; i++)
        buf_varint(&list, (uint64_t)series[i]);
    stored_bytes_put(out, buf_bytes(&list));
    list.len = 0;
    for (size_t i = 0; i < addends.len; i++) {
        buf_varint(&list, (uint64_t)addends.at[i].rollup);
        buf_varint(&list, (uint64_t)addends.at[i].profile);
        buf_varint(&list, (uint64_t)addends.at[i].argument);
    }
    stored_bytes_put(out, buf_bytes(&list));
    return buf_ok(&list, err) && buf_ok(out, err) &&
           (vec_push(&writer->recipes, (struct written_recipe){series_count, offset, out->len - offset}) ||
            err_nomem(err));
}

static int compare_widest_first(const void *left, const void *right) {
    const struct written_recipe *a = left;
    const struct written_recipe *b = right;
    return a->series_count != b->series_count ? ORDER(b->series_count, a->series_count) : ORDER(a->offset, b->offset);
}

void recipe_writer_encode(struct recipe_writer *writer, struct buf *out) {
    sort_unless_sorted(writer->recipes.at, writer->recipes.len, sizeof *writer->recipes.at, compare_widest_first);
    for (size_t i = 0; i < writer->recipes.len; i++)
        buf_append(out, writer->bytes.data + writer->recipes.at[i].offset, writer->recipes.at[i].len);
}

bool recipe_decode_next(struct cursor *c, struct recipe *out, struct err *err) {
    int64_t number;
    int64_t catalog;
    int64_t kind;
    int64_t source;
    int64_t fields;
    struct bytes series;
    struct bytes addends;
    if (!stored_int_take(c, UINT32_MAX, &number, err) || !stored_int_take(c, INT32_MAX, &catalog, err) ||
        !stored_int_take(c, TERM_KINDS - 1, &kind, err) || !stored_int_take(c, SOURCE_COUNT - 1, &source, err) ||
        !stored_int_take(c, FIELDS_STORED, &fields, err) || !stored_bytes_take(c, &series, err) ||
        !stored_bytes_take(c, &addends, err))
        return false;
    struct kindred kindred = {(uint32_t)number, catalog, (enum term_kind)kind, (enum source)source, (field_set)fields};
    *out = (struct recipe){kindred, cursor_over(series), cursor_over(addends)};
    return true;
}

bool recipe_next_addend(struct recipe *recipe, struct addend *out, struct err *err) {
    uint64_t argument;
    if (!stored_int_take(&recipe->addends, INT64_MAX, &out->rollup, err) ||
        !stored_int_take(&recipe->addends, INT64_MAX, &out->profile, err) ||
        !stored_u64_take(&recipe->addends, &argument, err))
        return false;
    out->kind = recipe->kindred.kind;
    out->argument = (int64_t)argument;
    return true;
}

struct choice {
    struct series_cache *cache;
    struct key_set served; /* pairs of kindred and series */
    VEC(uint64_t) pairs;   /* of the current recipe */
};

static void choice_deinit(struct choice *choice) {
    key_set_deinit(&choice->served);
    vec_deinit(&choice->pairs);
}

/* A recipe is taken if all its series are selected, and none has been served by a wider one. */
static bool consider(struct choice *choice, struct recipe *recipe, bool *taken, struct err *err) {
    *taken = false;
    for (choice->pairs.len = 0; cursor_left(&recipe->series);) {
        const struct scanned_series *series;
        int64_t id;
        if (!stored_int_take(&recipe->series, INT64_MAX, &id, err) ||
            !series_cache_find(choice->cache, id, &series, err))
            return false;
        uint64_t pair = key_of_pair(recipe->kindred.number, series->number);
        if (!series->matches || key_set_find(&choice->served, pair) != ID_NONE)
            return true;
        if (!vec_push(&choice->pairs, pair))
            return err_nomem(err);
    }
    for (size_t i = 0; i < choice->pairs.len; i++)
        if (!key_set_add(&choice->served, choice->pairs.at[i], &(uint32_t){0}, err))
            return false;
    *taken = true;
    return true;
}

bool recipes_choose(struct bytes stored, struct series_cache *cache, field_set fields, addend_fn *visit, void *context,
                    struct err *err) {
    SCOPED(choice_deinit) struct choice choice = {.cache = cache};
    for (struct cursor c = cursor_over(stored); cursor_left(&c);) {
        struct recipe recipe;
        bool taken = false;
        if (!recipe_decode_next(&c, &recipe, err))
            return false;
        const struct kindred *kindred = &recipe.kindred;
        if (kindred->fields & fields & term_fields(kindred->kind) &&
            selection_has_source(cache->selection, kindred->source) && !consider(&choice, &recipe, &taken, err))
            return false;
        for (struct addend addend; taken && cursor_left(&recipe.addends);)
            if (!recipe_next_addend(&recipe, &addend, err) || !visit(context, kindred->catalog, &addend, err))
                return false;
    }
    return true;
}
