#include "lib/store/db/entries.h"

#include <inttypes.h>

struct rows entries_rows(struct db *db, enum entry_kind kind, int64_t catalog, struct err *err) {
    static const char *const sql[] = {
        [ENTRY_MODULE] = "SELECT id, hash, content, path FROM module WHERE id BETWEEN ? AND ?",
        [ENTRY_LOCATION] = "SELECT id, hash, content FROM location WHERE id BETWEEN ? AND ?",
        [ENTRY_STACK] = "SELECT id, hash, content FROM stack WHERE id BETWEEN ? AND ?",
    };
    return db_rows(db, err, sql[kind], DB_INT(entry_id(catalog, 0)), DB_INT(entry_id(catalog, UINT32_MAX)));
}

bool entries_limit(struct db *db, enum entry_kind kind, int64_t catalog, size_t *out, struct err *err) {
    static const char *const sql[] = {
        [ENTRY_MODULE] = "SELECT max(id) FROM module WHERE id BETWEEN ? AND ?",
        [ENTRY_LOCATION] = "SELECT max(id) FROM location WHERE id BETWEEN ? AND ?",
        [ENTRY_STACK] = "SELECT max(id) FROM stack WHERE id BETWEEN ? AND ?",
    };
    int64_t last;
    if (!db_int(db, &last, err, sql[kind], DB_INT(entry_id(catalog, 0)), DB_INT(entry_id(catalog, UINT32_MAX))))
        return false;
    *out = last == DB_NONE ? 0 : (size_t)(uint32_t)last + 1;
    return true;
}

static size_t hash_bytes(enum entry_kind kind) {
    return kind == ENTRY_STACK ? sizeof(struct hash128) : sizeof(uint64_t);
}

struct bytes entry_hash_encode(enum entry_kind kind, struct hash128 hash, uint8_t out[static ENTRY_HASH_MAX_BYTES]) {
    uint64_t words[] = {htole64(hash.low), htole64(hash.high)};
    memcpy(out, words, sizeof words);
    return (struct bytes){out, hash_bytes(kind)};
}

bool entry_hash_decode(enum entry_kind kind, struct bytes stored, struct hash128 *out, struct err *err) {
    if (stored.len != hash_bytes(kind))
        return err_damaged(err, "a hash has %zu bytes", stored.len);
    out->low = load_u64le(stored.data);
    out->high = kind == ENTRY_STACK ? load_u64le(stored.data + sizeof out->low) : 0;
    return true;
}

void entry_location_encode(const struct location *location, struct buf *out) {
    buf_varint(out, (uint64_t)location->kind << 1 | location->inlined);
    buf_varint(out, (uint32_t)(location->module + 1));
    buf_varint(out, location->address);
    buf_varint(out, location->line);
    buf_varint(out, location->column);
    buf_append(out, location->function, strlen(location->function) + 1);
    buf_append(out, location->file, strlen(location->file) + 1);
}

bool entry_location_decode(struct bytes content, struct location *out, struct err *err) {
    struct cursor c = cursor_over(content);
    uint64_t kind;
    uint64_t module;
    uint64_t line;
    uint64_t column;
    if (!cursor_varint(&c, "kind", &kind, err) || !cursor_varint(&c, "module", &module, err) ||
        !cursor_varint(&c, "address", &out->address, err) || !cursor_varint(&c, "line", &line, err) ||
        !cursor_varint(&c, "column", &column, err) || !stored_text_take(&c, &out->function) ||
        !stored_text_take(&c, &out->file) || kind >> 1 > LOCATION_MARK)
        return err_damaged(err, "a location cannot be decoded");
    out->kind = (enum location_kind)(kind >> 1);
    out->inlined = kind & 1;
    out->module = (uint32_t)(module - 1);
    out->line = (uint32_t)line;
    out->column = (uint32_t)column;
    return true;
}

bool entry_stack_decode(struct bytes content, uint32_t locations[static STACK_MAX_DEPTH], size_t *depth,
                        struct err *err) {
    enum { MORE = 0x80, BITS = 7 };
    struct cursor c = cursor_over(content);
    size_t count = 0;
    for (; cursor_left(&c); count++) {
        const uint8_t *at = c.base + c.pos;
        uint64_t number;
        if (cursor_left(&c) >= 2 && !(at[0] & at[1] & MORE)) {
            /* Nearly all numbers take one byte or two, in no pattern that a branch could learn. */
            unsigned two = at[0] >> BITS;
            number = (at[0] & ~MORE) | ((at[1] << BITS) * two);
            c.pos += 1 + two;
        } else if (!cursor_varint(&c, "location", &number, err)) {
            number = ID_NONE;
        }
        if (count == STACK_MAX_DEPTH || number >= ID_NONE)
            return err_damaged(err, "a stack cannot be decoded");
        locations[count] = (uint32_t)number;
    }
    *depth = count;
    return true;
}

struct loader {
    struct db *db;
    int64_t catalog;
    struct stack_table *table;
    size_t limits[ENTRY_STACK];
    uint32_t *ids[ENTRY_STACK]; /* by number: the id in the table plus one, or 0 */
};

static void loader_deinit(struct loader *loader) {
    free(loader->ids[ENTRY_MODULE]);
    free(loader->ids[ENTRY_LOCATION]);
}

static bool load_module(struct loader *loader, uint32_t *module, struct err *err) {
    uint32_t number = *module;
    if (number < loader->limits[ENTRY_MODULE] && loader->ids[ENTRY_MODULE][number]) {
        *module = loader->ids[ENTRY_MODULE][number] - 1;
        return true;
    }
    SCOPED(rows_end) struct rows rows = db_rows(loader->db, err, "SELECT content, path FROM module WHERE id = ?",
                                                DB_INT(entry_id(loader->catalog, number)));
    if (!rows_need(&rows, "module", number))
        return false;
    struct bytes content = rows_blob(&rows, 0);
    struct build_id build_id = build_id_of(content.data, content.len);
    if (!stack_table_add_module(loader->table, &build_id, rows_text(&rows, 1), module, err))
        return false;
    if (number < loader->limits[ENTRY_MODULE])
        loader->ids[ENTRY_MODULE][number] = *module + 1;
    return true;
}

static bool load_location(struct loader *loader, uint32_t number, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(loader->db, err, "SELECT content FROM location WHERE id = ?",
                                                DB_INT(entry_id(loader->catalog, number)));
    struct location location;
    uint32_t id;
    if (!rows_need(&rows, "location", number) || !entry_location_decode(rows_blob(&rows, 0), &location, err) ||
        (location.module != ID_NONE && !load_module(loader, &location.module, err)) ||
        !stack_table_add_location(loader->table, &location, &id, err))
        return false;
    loader->ids[ENTRY_LOCATION][number] = id + 1;
    return true;
}

static bool load_stack(struct loader *loader, const struct rows *rows, uint32_t *id, struct err *err) {
    uint32_t locations[STACK_MAX_DEPTH];
    struct stack stack = {.locations = locations};
    struct hash128 hash;
    if (!entry_hash_decode(ENTRY_STACK, rows_blob(rows, 1), &hash, err) ||
        !entry_stack_decode(rows_blob(rows, 2), locations, &stack.depth, err))
        return false;
    for (size_t i = 0; i < stack.depth; i++) {
        if (locations[i] >= loader->limits[ENTRY_LOCATION])
            return err_damaged(err, "location %" PRIu32 " is missing", locations[i]);
        if (!loader->ids[ENTRY_LOCATION][locations[i]] && !load_location(loader, locations[i], err))
            return false;
        locations[i] = loader->ids[ENTRY_LOCATION][locations[i]] - 1;
    }
    return stack_table_add_hashed(loader->table, stack, hash, id, err);
}

/* Reads on from numbers[*at] for as long as stepping to the next one is cheaper than seeking it. */
static bool load_run(struct loader *loader, const uint32_t *numbers, size_t count, size_t *at, uint32_t *ids,
                     struct err *err) {
    enum { STEPS_PER_SEEK = 16 };
    SCOPED(rows_end) struct rows rows = db_rows(loader->db, err, "SELECT id, hash, content FROM stack WHERE id >= ?",
                                                DB_INT(entry_id(loader->catalog, numbers[*at])));
    do {
        int64_t wanted = entry_id(loader->catalog, numbers[*at]);
        int64_t found;
        do {
            if (!rows_need(&rows, "stack", numbers[*at]))
                return false;
        } while ((found = rows_int(&rows, 0)) < wanted);
        if (found != wanted)
            return err_damaged(err, "stack %" PRIu32 " is missing", numbers[*at]);
        if (!load_stack(loader, &rows, &ids[*at], err))
            return false;
        ++*at;
    } while (*at < count && numbers[*at] - numbers[*at - 1] <= STEPS_PER_SEEK);
    return true;
}

bool entries_load(struct db *db, int64_t catalog, const uint32_t *numbers, size_t count, struct stack_table *table,
                  uint32_t *ids, struct err *err) {
    SCOPED(loader_deinit) struct loader loader = {.db = db, .catalog = catalog, .table = table};
    for (enum entry_kind kind = 0; kind < ENTRY_STACK; kind++) {
        if (!entries_limit(db, kind, catalog, &loader.limits[kind], err))
            return false;
        if (!(loader.ids[kind] = calloc(loader.limits[kind] + 1, sizeof *loader.ids[kind])))
            return err_nomem(err);
    }
    if (!stack_table_reserve(table, count, 0, err))
        return false;
    for (size_t at = 0; at < count;)
        if (!load_run(&loader, numbers, count, &at, ids, err))
            return false;
    return true;
}
