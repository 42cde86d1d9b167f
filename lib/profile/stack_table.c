#include "lib/profile/stack_table.h"

#define XXH_INLINE_ALL /* for a length that is known, it comes to a few multiplications */
#include <xxhash.h>

void stack_table_deinit(struct stack_table *table) {
    vec_deinit(&table->modules);
    vec_deinit(&table->locations);
    vec_deinit(&table->location_hashes);
    vec_deinit(&table->stack_hashes);
    vec_deinit(&table->stack_ends);
    vec_deinit(&table->stack_locations);
    id_index_deinit(&table->module_index);
    id_index_deinit(&table->location_index);
    id_index_deinit(&table->stack_index);
    string_set_deinit(&table->strings);
}

static uint32_t find_module(const struct stack_table *table, const struct module *wanted) {
    struct id_probe probe = id_index_probe(&table->module_index, wanted->hash);
    uint32_t id;
    while (id_index_next(&table->module_index, &probe, &id)) {
        const struct module *module = &table->modules.at[id];
        if (build_id_compare(&module->build_id, &wanted->build_id) == 0 &&
            (wanted->build_id.len || module->path == wanted->path))
            return id;
    }
    return ID_NONE;
}

bool stack_table_add_module(struct stack_table *table, const struct build_id *build_id, const char *path, uint32_t *id,
                            struct err *err) {
    enum { SEED_BUILD_ID = 1, SEED_PATH };
    struct module module = {.path = path ? path : ""};
    if (build_id)
        module.build_id = *build_id;
    module.hash = module.build_id.len ? hash64(module.build_id.bytes, module.build_id.len, SEED_BUILD_ID)
                                      : hash64(module.path, strlen(module.path), SEED_PATH);
    if (!string_set_keep(&table->strings, &module.path, err))
        return false;
    uint32_t found = find_module(table, &module);
    if (found == ID_NONE) {
        found = (uint32_t)table->modules.len;
        if (!vec_reserve(&table->modules, 1) || !id_index_add(&table->module_index, module.hash, found))
            return err_nomem(err);
        table->modules.at[table->modules.len++] = module;
    }
    const char **kept = &table->modules.at[found].path;
    if (module.path[0] && (!**kept || strcmp(module.path, *kept) < 0))
        *kept = module.path;
    *id = found;
    return true;
}

static uint64_t hash_text(const char *text) {
    return text && text[0] ? hash64(text, strlen(text), 0) : 0;
}

static uint64_t hash_location(const struct stack_table *table, const struct location *location) {
    uint64_t words[] = {
        htole64((uint64_t)location->kind << 1 | location->inlined),
        htole64(location->module == ID_NONE ? 0 : table->modules.at[location->module].hash),
        htole64(location->address),
        htole64((uint64_t)location->line << 32 | location->column),
        htole64(hash_text(location->function)),
        htole64(hash_text(location->file)),
    };
    uint64_t hash = XXH3_64bits(words, sizeof words);
    return hash + !hash;
}

static bool same_location(const struct location *a, const struct location *b) {
    return a->kind == b->kind && a->module == b->module && a->address == b->address && a->line == b->line &&
           a->column == b->column && a->inlined == b->inlined && strcmp(a->function, b->function) == 0 &&
           strcmp(a->file, b->file) == 0;
}

static bool keep_text(struct stack_table *table, const char **text, struct err *err) {
    if (**text)
        return string_set_keep(&table->strings, text, err);
    *text = "";
    return true;
}

bool stack_table_add_location(struct stack_table *table, const struct location *location, uint32_t *id,
                              struct err *err) {
    uint64_t hash = hash_location(table, location);
    struct id_probe probe = id_index_probe(&table->location_index, hash);
    struct location copy = *location;
    copy.function = copy.function ? copy.function : "";
    copy.file = copy.file ? copy.file : "";
    uint32_t found;
    while (id_index_next(&table->location_index, &probe, &found)) {
        if (table->location_hashes.at[found] != hash)
            continue;
        if (!same_location(&table->locations.at[found], &copy))
            return err_set(err, ERR_UNSUPPORTED, "two different locations have the same 64-bit hash");
        *id = found;
        return true;
    }
    found = (uint32_t)table->locations.len;
    if (!keep_text(table, &copy.function, err) || !keep_text(table, &copy.file, err))
        return false;
    if (!vec_reserve(&table->locations, 1) || !vec_reserve(&table->location_hashes, 1) ||
        !id_index_add(&table->location_index, hash, found))
        return err_nomem(err);
    table->locations.at[table->locations.len++] = copy;
    table->location_hashes.at[table->location_hashes.len++] = hash;
    *id = found;
    return true;
}

bool stack_table_add_stand_in(struct stack_table *table, const char *name, uint32_t *id, struct err *err) {
    struct location location = {.kind = LOCATION_NAMED, .module = ID_NONE, .function = name};
    return stack_table_add_location(table, &location, id, err);
}

bool stack_table_push(struct stack_table *table, uint32_t stack[static STACK_MAX_DEPTH], size_t *depth,
                      uint32_t location, struct err *err) {
    if (*depth == STACK_MAX_DEPTH)
        return stack_table_add_stand_in(table, STACK_CUT_NAME, &stack[STACK_MAX_DEPTH - 1], err);
    stack[(*depth)++] = location;
    return true;
}

bool stack_table_reserve(struct stack_table *table, size_t stacks, size_t locations, struct err *err) {
    /* One more location, so that even a table of empty stacks has an array to point into. */
    return (vec_reserve(&table->stack_hashes, stacks) && vec_reserve(&table->stack_ends, stacks) &&
            vec_reserve(&table->stack_locations, locations + 1) && id_index_reserve(&table->stack_index, stacks)) ||
           err_nomem(err);
}

bool stack_table_reserve_locations(struct stack_table *table, size_t count, struct err *err) {
    return (vec_reserve(&table->locations, count) && vec_reserve(&table->location_hashes, count) &&
            id_index_reserve(&table->location_index, count)) ||
           err_nomem(err);
}

bool stack_table_add_blank(struct stack_table *table, size_t depth, struct hash128 hash, uint32_t *id,
                           struct err *err) {
    struct id_probe probe = id_index_probe(&table->stack_index, hash.low);
    uint32_t found;
    while (id_index_next(&table->stack_index, &probe, &found)) {
        if (hash128_equal(table->stack_hashes.at[found], hash)) {
            *id = found;
            return true;
        }
    }
    found = (uint32_t)stack_table_count(table);
    if (!vec_reserve(&table->stack_hashes, 1) || !vec_reserve(&table->stack_ends, 1) ||
        !vec_reserve(&table->stack_locations, depth + 1) || !id_index_add(&table->stack_index, hash.low, found))
        return err_nomem(err);
    table->stack_locations.len += depth;
    table->stack_ends.at[table->stack_ends.len++] = table->stack_locations.len;
    table->stack_hashes.at[table->stack_hashes.len++] = hash;
    *id = found;
    return true;
}

bool stack_table_add_hashed(struct stack_table *table, struct stack stack, struct hash128 hash, uint32_t *id,
                            struct err *err) {
    size_t known = stack_table_count(table);
    if (!stack_table_add_blank(table, stack.depth, hash, id, err))
        return false;
    if (*id == known && stack.depth)
        memcpy(stack_table_room(table, known), stack.locations, stack.depth * sizeof *stack.locations);
    return true;
}

struct hash128 stack_table_hash(const struct stack_table *table, struct stack stack) {
    uint64_t hashes[STACK_MAX_DEPTH];
    hashes[0] = 0;
    for (size_t i = 0; i < stack.depth; i++)
        hashes[i] = htole64(table->location_hashes.at[stack.locations[i]]);
    return hash128(hashes, stack.depth * sizeof *hashes);
}

bool stack_table_add_stack(struct stack_table *table, struct stack stack, uint32_t *id, struct err *err) {
    if (stack.depth > STACK_MAX_DEPTH)
        return err_set(err, ERR_LIMIT, "a stack of %zu frames is deeper than the limit of %d", stack.depth,
                       STACK_MAX_DEPTH);
    return stack_table_add_hashed(table, stack, stack_table_hash(table, stack), id, err);
}

/* ids[i] becomes the id in `table` of location i of `from`. */
static bool add_all_locations(struct stack_table *table, const struct stack_table *from, uint32_t *ids,
                              struct err *err) {
    SCOPED(free_scoped) uint32_t *modules = calloc(from->modules.len + 1, sizeof *modules);
    if (!modules)
        return err_nomem(err);
    for (size_t i = 0; i < from->modules.len; i++)
        if (!stack_table_add_module(table, &from->modules.at[i].build_id, from->modules.at[i].path, &modules[i], err))
            return false;
    for (size_t i = 0; i < from->locations.len; i++) {
        struct location location = from->locations.at[i];
        if (location.module != ID_NONE)
            location.module = modules[location.module];
        if (!stack_table_add_location(table, &location, &ids[i], err))
            return false;
    }
    return true;
}

bool stack_table_add_all(struct stack_table *table, const struct stack_table *from, uint32_t *ids, struct err *err) {
    SCOPED(free_scoped) uint32_t *locations = calloc(from->locations.len + 1, sizeof *locations);
    if (!locations)
        return err_nomem(err);
    if (!add_all_locations(table, from, locations, err))
        return false;
    enum { PREFETCH_AHEAD = 8 };
    uint32_t translated[STACK_MAX_DEPTH];
    for (size_t i = 0; i < stack_table_count(from); i++) {
        struct stack stack = stack_table_stack(from, i);
        if (i + PREFETCH_AHEAD < stack_table_count(from))
            id_index_prefetch(&table->stack_index, from->stack_hashes.at[i + PREFETCH_AHEAD].low);
        for (size_t k = 0; k < stack.depth; k++)
            translated[k] = locations[stack.locations[k]];
        stack.locations = translated;
        if (!stack_table_add_hashed(table, stack, from->stack_hashes.at[i], &ids[i], err))
            return false;
    }
    return true;
}

bool stack_table_copy(struct stack_table *table, const struct stack_table *from, struct err *err) {
    SCOPED(free_scoped) uint32_t *ids = calloc(stack_table_count(from) + 1, sizeof *ids);
    return (ids || err_nomem(err)) &&
           stack_table_reserve(table, stack_table_count(from), from->stack_locations.len, err) &&
           stack_table_add_all(table, from, ids, err);
}
