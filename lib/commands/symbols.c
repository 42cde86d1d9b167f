/* The binaries that are held or that profiles need, with the bytes that depend on each. */
#include "lib/commands/common/module_use.h"
#include "lib/profile/module_path.h"
#include "lib/symbols/elf_file.h"
#include "lib/symbols/inventory.h"

static const struct param_spec symbols_params[] = {
    {.name = "missing", .help = "only what the selected profiles need and has less than full DWARF"},
    {0},
};

struct symbol_listing {
    const struct query *query;
    struct load load;
    json_t *services;
    VEC(json_t *) rows;
    struct string_set listed; /* build ids */
};

static void listing_deinit(struct symbol_listing *listing) {
    load_deinit(&listing->load);
    json_decref(listing->services);
    for (size_t i = 0; i < listing->rows.len; i++)
        json_decref(listing->rows.at[i]);
    vec_deinit(&listing->rows);
    string_set_deinit(&listing->listed);
}

static bool add_files(void *row, const struct symbols_row *held, struct err *err) {
    return json_put(row, "disk_bytes", json_of_u64(held->disk_bytes), err) &&
           json_put(row, "added_time", json_of_time(held->changed_ms), err);
}

static bool add_row(struct symbol_listing *listing, const struct module *module, const struct module_symbols *symbols,
                    const struct module_use *use, struct err *err) {
    uint32_t id;
    if (!vec_reserve(&listing->rows, 1))
        return err_nomem(err);
    json_t *row = json_of_module(&module->build_id, symbols->name, listing->services);
    listing->rows.at[listing->rows.len++] = row;
    return json_put(row, "path", json_of_text(module_path_without_note(module->path)), err) &&
           json_put(row, "symbols", json_string(symbol_quality_name(symbols->quality)), err) &&
           json_put(row, "problem", json_of_text(symbols->problem), err) &&
           json_put(row, "bytes", json_of_u64(use->bytes), err) &&
           json_put(row, "bytes_without_dwarf", json_of_u64(use->lacking_bytes), err) &&
           json_put(row, "disk_bytes", json_integer(0), err) && json_put(row, "added_time", json_null(), err) &&
           string_set_add(&listing->listed, &module->build_id, sizeof module->build_id, &id, err);
}

static bool add_used(struct symbol_listing *listing, json_t *answer, struct err *err) {
    const struct load *load = &listing->load;
    SCOPED(free_scoped) struct module_use *uses = NULL;
    uint64_t total_bytes;
    if (!module_use_count(load, &uses, &total_bytes, err))
        return false;
    bool only_missing = params_switch(listing->query->params, "missing");
    for (size_t id = 0; id < load->frames.modules.len; id++) {
        const struct module *module = &load->profile.stacks.modules.at[id];
        const struct module_symbols *symbols = &load->frames.modules.at[id];
        if (!uses[id].needs_symbols || (only_missing && symbols->quality == SYMBOLS_DWARF))
            continue;
        if (!add_row(listing, module, symbols, &uses[id], err) ||
            !symbols_find(listing->query->symbols, &module->build_id, add_files,
                          listing->rows.at[listing->rows.len - 1], err))
            return false;
    }
    return json_put(answer, "total_bytes", json_of_u64(total_bytes), err);
}

static bool add_unused(void *context, const struct symbols_row *held, struct err *err) {
    struct symbol_listing *listing = context;
    if (string_set_find(&listing->listed, &held->build_id, sizeof held->build_id) != ID_NONE)
        return true;
    return add_row(listing, &(struct module){.build_id = held->build_id, .path = ""},
                   &(struct module_symbols){held->name, held->quality, held->problem}, &(struct module_use){0}, err) &&
           add_files(listing->rows.at[listing->rows.len - 1], held, err);
}

static int compare_rows(const void *a, const void *b) {
    const json_t *left = *(json_t *const *)a, *right = *(json_t *const *)b;
    uint64_t left_bytes = json_u64_at(left, "bytes"), right_bytes = json_u64_at(right, "bytes");
    if (left_bytes != right_bytes)
        return left_bytes > right_bytes ? -1 : 1;
    int by_name = strcmp(json_text_at(left, "name"), json_text_at(right, "name"));
    return by_name ? by_name : strcmp(json_text_at(left, "build_id"), json_text_at(right, "build_id"));
}

static bool load_weights(struct symbol_listing *listing, bool is_selective, json_t *answer, struct err *err) {
    const struct query *query = listing->query;
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    return query_open_reader(query, &reader, err) && load_select(&listing->load, query, reader, err) &&
           module_services(reader, &listing->services, err) &&
           load_stacks(&listing->load, query, reader, SELECT_FOR_QUERY, FIELDS_OF_WEIGHT, err) &&
           (!is_selective || load_describe(&listing->load, reader, answer, "selection", err));
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    SCOPED(listing_deinit) struct symbol_listing listing = {.query = query, .load = LOAD_INIT};
    bool is_selective = params_switch(query->params, "missing");
    for (const struct param_spec *spec = selection_params; spec->name; spec++)
        is_selective |= params_get(query->params, spec->name) != NULL;
    if (!load_weights(&listing, is_selective, answer, err) || !add_used(&listing, answer, err) ||
        (!is_selective && !symbols_list(query->symbols, add_unused, &listing, err)) ||
        !json_put(answer, "binaries", json_array(), err))
        return false;
    if (listing.rows.len)
        qsort(listing.rows.at, listing.rows.len, sizeof(json_t *), compare_rows);
    for (size_t i = 0; i < listing.rows.len; i++)
        if (!json_push(json_object_get(answer, "binaries"), json_incref(listing.rows.at[i]), err))
            return false;
    return true;
}

const struct query_command query_symbols = {
    .name = "symbols",
    .right = RIGHT_READ,
    .params = {symbols_params, selection_params},
    .run = run,
};
