#include "lib/store/ingest/catalog.h"

#include "lib/base/names.h"
#include "lib/store/db/entries.h"
#include "lib/store/db/reader.h"

#include <stdio.h>

/* Numbers by hash for one kind of entry. */
struct numbering {
    VEC(struct hash128) hashes;
    struct id_index index;
    VEC(uint32_t) unused; /* numbers that a sweep has freed */
};

struct waiting_entry {
    enum entry_kind kind;
    uint32_t number;
    size_t end; /* of its bytes in `contents` */
};

struct catalog {
    char service[SERVICE_MAX_BYTES + 1];
    struct build_id build;
    size_t users; /* under the cache's lock */
    atomic_bool retired;
    atomic_size_t bytes;

    pthread_rwlock_t lock; /* for what follows */
    bool loaded;
    struct numbering numberings[ENTRY_KINDS];
    VEC(struct waiting_entry) waiting;
    struct buf contents;
};

static void forget_entries(struct catalog *catalog) {
    for (enum entry_kind kind = 0; kind < ENTRY_KINDS; kind++) {
        vec_deinit(&catalog->numberings[kind].hashes);
        vec_deinit(&catalog->numberings[kind].unused);
        id_index_deinit(&catalog->numberings[kind].index);
    }
}

static void catalog_destroy(struct catalog *catalog) {
    forget_entries(catalog);
    vec_deinit(&catalog->waiting);
    buf_deinit(&catalog->contents);
    pthread_rwlock_destroy(&catalog->lock);
    free(catalog);
}

static void measure(struct catalog *catalog) {
    size_t bytes = sizeof *catalog;
    for (enum entry_kind kind = 0; kind < ENTRY_KINDS; kind++) {
        const struct numbering *numbering = &catalog->numberings[kind];
        bytes += (numbering->hashes.cap * sizeof *numbering->hashes.at) +
                 (numbering->unused.cap * sizeof *numbering->unused.at) +
                 (numbering->index.mask * sizeof *numbering->index.slots);
    }
    catalog->bytes = bytes;
}

static struct catalog *take_out(struct catalog_cache *cache, size_t at) {
    struct catalog *catalog = cache->catalogs.at[at];
    memmove(&cache->catalogs.at[at], &cache->catalogs.at[at + 1], (--cache->catalogs.len - at) * sizeof(void *));
    return catalog;
}

static size_t find_catalog(const struct catalog_cache *cache, const char *service, const struct build_id *build) {
    for (size_t at = cache->catalogs.len; at-- > 0;)
        if (build_id_compare(&cache->catalogs.at[at]->build, build) == 0 &&
            strcmp(cache->catalogs.at[at]->service, service) == 0)
            return at;
    return SIZE_MAX;
}

void catalog_cache_trim(struct catalog_cache *cache, uint64_t bytes) {
    enum { MOST_CATALOGS = 1024 }; /* keeps the search short */
    pthread_mutex_lock(&cache->lock);
    uint64_t held = 0;
    for (size_t at = cache->catalogs.len; at-- > 0;) {
        held += cache->catalogs.at[at]->bytes;
        if ((held > bytes || cache->catalogs.len - at > MOST_CATALOGS) && cache->catalogs.at[at]->users == 0)
            catalog_destroy(take_out(cache, at));
    }
    pthread_mutex_unlock(&cache->lock);
}

void catalog_cache_retire(struct catalog_cache *cache, const char *service, const struct build_id *build) {
    pthread_mutex_lock(&cache->lock);
    size_t at = find_catalog(cache, service, build);
    if (at != SIZE_MAX) {
        struct catalog *catalog = take_out(cache, at);
        catalog->retired = true;
        if (catalog->users == 0)
            catalog_destroy(catalog);
    }
    pthread_mutex_unlock(&cache->lock);
}

bool catalog_is_retired(const struct catalog *catalog) {
    return catalog->retired;
}

void catalog_release(struct store *store, struct catalog *catalog) {
    if (!catalog)
        return;
    struct catalog_cache *cache = &store->catalogs;
    pthread_mutex_lock(&cache->lock);
    /* Entries that still wait when the last user leaves are of dumps that were not stored. */
    if (--catalog->users == 0 && (catalog->retired || catalog->waiting.len)) {
        if (!catalog->retired)
            take_out(cache, find_catalog(cache, catalog->service, &catalog->build));
        catalog_destroy(catalog);
    }
    pthread_mutex_unlock(&cache->lock);
    uint64_t cache_bytes = store_limits_now(store).cache_bytes;
    catalog_cache_trim(cache, cache_bytes ? cache_bytes : UINT64_MAX);
}

static bool load_numbering(struct numbering *numbering, struct db *db, enum entry_kind kind, int64_t id,
                           struct err *err) {
    size_t limit;
    if (!entries_limit(db, kind, id, &limit, err))
        return false;
    if (!vec_reserve(&numbering->hashes, limit) || !id_index_reserve(&numbering->index, limit))
        return err_nomem(err);
    SCOPED(rows_end) struct rows rows = entries_rows(db, kind, id, err);
    while (rows_next(&rows)) {
        uint32_t number = (uint32_t)rows_int(&rows, 0);
        struct hash128 hash;
        if (!entry_hash_decode(kind, rows_blob(&rows, 1), &hash, err))
            return false;
        while (numbering->hashes.len < number)
            if (!vec_push(&numbering->unused, (uint32_t)numbering->hashes.len) ||
                !vec_push(&numbering->hashes, (struct hash128){0}))
                return err_nomem(err);
        if (!vec_push(&numbering->hashes, hash) || !id_index_add(&numbering->index, hash.low, number))
            return err_nomem(err);
    }
    return rows_ok(&rows);
}

static bool load(struct store *store, struct catalog *catalog, struct err *err) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    int64_t id;
    forget_entries(catalog);
    if (!store_reader_open(store, NULL, &reader, err) ||
        !db_int(&reader->db, &id, err,
                "SELECT id FROM catalog WHERE service = (SELECT id FROM service WHERE name = ?) AND build = ?",
                DB_TEXT(catalog->service), DB_BLOB({catalog->build.bytes, catalog->build.len})))
        return false;
    for (enum entry_kind kind = 0; id != DB_NONE && kind < ENTRY_KINDS; kind++)
        if (!load_numbering(&catalog->numberings[kind], &reader->db, kind, id, err))
            return false;
    measure(catalog);
    catalog->loaded = true;
    return true;
}

static struct catalog *use_catalog(struct catalog_cache *cache, const char *service, const struct build_id *build) {
    size_t at = find_catalog(cache, service, build);
    struct catalog *catalog = NULL;
    if (at != SIZE_MAX) {
        catalog = take_out(cache, at);
    } else if (vec_reserve(&cache->catalogs, 1) && (catalog = malloc(sizeof *catalog))) {
        *catalog = (struct catalog){
            .build = *build, .bytes = sizeof *catalog, .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
        snprintf(catalog->service, sizeof catalog->service, "%s", service);
    } else {
        return NULL;
    }
    catalog->users++;
    cache->catalogs.at[cache->catalogs.len++] = catalog;
    return catalog;
}

bool catalog_acquire(struct store *store, const char *service, const struct build_id *build, struct catalog **out,
                     struct err *err) {
    pthread_mutex_lock(&store->catalogs.lock);
    struct catalog *catalog = use_catalog(&store->catalogs, service, build);
    pthread_mutex_unlock(&store->catalogs.lock);
    if (!catalog)
        return err_nomem(err);
    pthread_rwlock_rdlock(&catalog->lock);
    bool loaded = catalog->loaded;
    pthread_rwlock_unlock(&catalog->lock);
    if (!loaded) {
        pthread_rwlock_wrlock(&catalog->lock);
        loaded = catalog->loaded || load(store, catalog, err);
        pthread_rwlock_unlock(&catalog->lock);
    }
    if (loaded)
        *out = catalog;
    else
        catalog_release(store, catalog);
    return loaded;
}

static uint32_t find_number(const struct numbering *numbering, struct hash128 hash) {
    struct id_probe probe = id_index_probe(&numbering->index, hash.low);
    uint32_t number;
    while (id_index_next(&numbering->index, &probe, &number))
        if (hash128_equal(numbering->hashes.at[number], hash))
            return number;
    return ID_NONE;
}

/* Numbers a new entry whose content has just been appended to catalog->contents. */
static bool add_entry(struct catalog *catalog, enum entry_kind kind, struct hash128 hash, uint32_t *number,
                      struct err *err) {
    struct numbering *numbering = &catalog->numberings[kind];
    if (numbering->hashes.len >= ID_NONE - 1)
        return err_set(err, ERR_LIMIT, "one build of a service cannot have more than 2^32 stacks");
    if (catalog->contents.failed || !vec_reserve(&catalog->waiting, 1) || !vec_reserve(&numbering->hashes, 1) ||
        !id_index_reserve(&numbering->index, 1))
        return err_nomem(err);
    *number = numbering->unused.len ? numbering->unused.at[--numbering->unused.len] : (uint32_t)numbering->hashes.len++;
    numbering->hashes.at[*number] = hash;
    catalog->waiting.at[catalog->waiting.len++] = (struct waiting_entry){kind, *number, catalog->contents.len};
    return id_index_add(&numbering->index, hash.low, *number);
}

/* A waiting module's content is the length of its build id, the id, and its path with a NUL. */
static bool number_module(struct catalog *catalog, const struct module *module, uint32_t *number, struct err *err) {
    struct hash128 hash = {.low = module->hash};
    if ((*number = find_number(&catalog->numberings[ENTRY_MODULE], hash)) != ID_NONE)
        return true;
    buf_u8(&catalog->contents, module->build_id.len);
    buf_append(&catalog->contents, module->build_id.bytes, module->build_id.len);
    buf_append(&catalog->contents, module->path, strlen(module->path) + 1);
    return add_entry(catalog, ENTRY_MODULE, hash, number, err);
}

static bool number_location(struct catalog *catalog, const struct stack_table *table, uint32_t id, uint32_t *number,
                            struct err *err) {
    struct hash128 hash = {.low = table->location_hashes.at[id]};
    if ((*number = find_number(&catalog->numberings[ENTRY_LOCATION], hash)) != ID_NONE)
        return true;
    struct location location = table->locations.at[id];
    if (location.module != ID_NONE &&
        !number_module(catalog, &table->modules.at[location.module], &location.module, err))
        return false;
    entry_location_encode(&location, &catalog->contents);
    return add_entry(catalog, ENTRY_LOCATION, hash, number, err);
}

/* `locations` remembers the numbers of the table's locations; ID_NONE is not yet known. */
static bool number_stack(struct catalog *catalog, const struct stack_table *table, uint32_t id, uint32_t *locations,
                         uint32_t *number, struct err *err) {
    struct hash128 hash = table->stack_hashes.at[id];
    if ((*number = find_number(&catalog->numberings[ENTRY_STACK], hash)) != ID_NONE)
        return true;
    struct stack stack = stack_table_stack(table, id);
    uint8_t content[STACK_MAX_DEPTH * VARINT_MAX_BYTES];
    uint8_t *end = content;
    for (size_t i = 0; i < stack.depth; i++) {
        uint32_t *location = &locations[stack.locations[i]];
        if (*location == ID_NONE && !number_location(catalog, table, stack.locations[i], location, err))
            return false;
        end = varint_put(end, *location);
    }
    buf_append(&catalog->contents, content, (size_t)(end - content));
    return add_entry(catalog, ENTRY_STACK, hash, number, err);
}

static int compare_leaf_first(const void *left, const void *right, void *table) {
    struct stack a = stack_table_stack(table, *(const uint32_t *)left);
    struct stack b = stack_table_stack(table, *(const uint32_t *)right);
    for (size_t i = 0; i < a.depth && i < b.depth; i++)
        if (a.locations[i] != b.locations[i])
            return ORDER(a.locations[i], b.locations[i]);
    return ORDER(a.depth, b.depth);
}

/* Stacks that allocate at the same place have similar values, so blocks compress better with them side by side. */
static bool number_new_stacks(struct catalog *catalog, const struct stack_table *table, size_t count, uint32_t *numbers,
                              struct err *err) {
    SCOPED(free_scoped) uint32_t *fresh = malloc(count * sizeof *fresh);
    SCOPED(free_scoped) uint32_t *locations = malloc((table->locations.len + 1) * sizeof *locations);
    if (!fresh || !locations)
        return err_nomem(err);
    memset(locations, UINT8_MAX, table->locations.len * sizeof *locations);
    for (size_t id = 0, at = 0; at < count; id++)
        if (numbers[id] == ID_NONE)
            fresh[at++] = (uint32_t)id;
    qsort_r(fresh, count, sizeof *fresh, compare_leaf_first, (void *)table);

    pthread_rwlock_wrlock(&catalog->lock);
    bool ok = true;
    for (size_t at = 0; ok && at < count; at++)
        ok = number_stack(catalog, table, fresh[at], locations, &numbers[fresh[at]], err);
    if (!ok) {
        catalog->contents.len = catalog->waiting.len ? catalog->waiting.at[catalog->waiting.len - 1].end : 0;
        catalog->contents.failed = false;
    }
    measure(catalog);
    pthread_rwlock_unlock(&catalog->lock);
    return ok;
}

/* A lookup reads a slot and then a hash. Each read is started for a whole batch before any is waited for. */
static size_t find_batch(const struct numbering *numbering, const struct hash128 *hashes, size_t count,
                         uint32_t *numbers) {
    size_t unknown = 0;
    for (size_t i = 0; i < count; i++)
        id_index_prefetch(&numbering->index, hashes[i].low);
    for (size_t i = 0; i < count; i++) {
        struct id_probe probe = id_index_probe(&numbering->index, hashes[i].low);
        if (id_index_next(&numbering->index, &probe, &numbers[i]))
            __builtin_prefetch(&numbering->hashes.at[numbers[i]]);
        else
            numbers[i] = ID_NONE;
    }
    for (size_t i = 0; i < count; i++) {
        if (numbers[i] != ID_NONE && !hash128_equal(numbering->hashes.at[numbers[i]], hashes[i]))
            numbers[i] = find_number(numbering, hashes[i]);
        unknown += numbers[i] == ID_NONE;
    }
    return unknown;
}

size_t catalog_find(struct catalog *catalog, const struct hash128 *hashes, size_t count, uint32_t *numbers) {
    enum { BATCH = 64 };
    size_t unknown = 0;
    pthread_rwlock_rdlock(&catalog->lock);
    for (size_t at = 0; at < count; at += BATCH)
        unknown += find_batch(&catalog->numberings[ENTRY_STACK], hashes + at, MIN(BATCH, count - at), numbers + at);
    pthread_rwlock_unlock(&catalog->lock);
    return unknown;
}

bool catalog_number(struct catalog *catalog, const struct stack_table *table, uint32_t *numbers, struct err *err) {
    size_t unknown = catalog_find(catalog, table->stack_hashes.at, stack_table_count(table), numbers);
    return unknown == 0 || number_new_stacks(catalog, table, unknown, numbers, err);
}

static bool write_entry(const struct catalog *catalog, struct db *db, int64_t id, size_t at, struct err *err) {
    const struct waiting_entry *entry = &catalog->waiting.at[at];
    size_t start = at ? entry[-1].end : 0;
    struct bytes content = {entry->end > start ? catalog->contents.data + start : (const uint8_t *)"",
                            entry->end - start};
    uint8_t room[ENTRY_HASH_MAX_BYTES];
    struct bytes hash = entry_hash_encode(entry->kind, catalog->numberings[entry->kind].hashes.at[entry->number], room);
    if (entry->kind == ENTRY_MODULE)
        return db_run(db, err, "INSERT INTO module VALUES (?, ?, ?, ?, NULL)", DB_INT(entry_id(id, entry->number)),
                      DB_BLOB(hash), DB_BLOB({content.data + 1, content.data[0]}),
                      DB_TEXT(content.data + 1 + content.data[0]));
    return db_run(db, err,
                  entry->kind == ENTRY_STACK ? "INSERT INTO stack VALUES (?, ?, ?)"
                                             : "INSERT INTO location VALUES (?, ?, ?)",
                  DB_INT(entry_id(id, entry->number)), DB_BLOB(hash), DB_BLOB(content));
}

static bool write_waiting(struct catalog *catalog, struct db *db, int64_t id, struct err *err) {
    size_t stacks = 0;
    for (size_t at = 0; at < catalog->waiting.len; at++) {
        stacks += catalog->waiting.at[at].kind == ENTRY_STACK;
        if (!write_entry(catalog, db, id, at, err))
            return false;
    }
    vec_deinit(&catalog->waiting);
    buf_deinit(&catalog->contents);
    return db_run(db, err, "UPDATE catalog SET stacks = stacks + ? WHERE id = ?", DB_INT(stacks), DB_INT(id));
}

bool catalog_write(struct catalog *catalog, struct db *db, int64_t id, struct err *err) {
    pthread_rwlock_rdlock(&catalog->lock);
    bool ok = catalog->waiting.len == 0;
    pthread_rwlock_unlock(&catalog->lock);
    if (!ok) {
        pthread_rwlock_wrlock(&catalog->lock);
        ok = write_waiting(catalog, db, id, err);
        pthread_rwlock_unlock(&catalog->lock);
    }
    return ok;
}

bool catalog_write_module(struct catalog *catalog, struct db *db, int64_t id, const struct module *module,
                          int64_t time_ms, struct err *err) {
    pthread_rwlock_rdlock(&catalog->lock);
    uint32_t number = find_number(&catalog->numberings[ENTRY_MODULE], (struct hash128){.low = module->hash});
    pthread_rwlock_unlock(&catalog->lock);
    return db_run(db, err,
                  "UPDATE module SET path = iif(?2 != '' AND (path = '' OR path > ?2), ?2, path),"
                  " first_ms = min(ifnull(first_ms, ?3), ?3)"
                  " WHERE id = ?1 AND (ifnull(first_ms > ?3, 1) OR (?2 != '' AND (path = '' OR path > ?2)))",
                  DB_INT(entry_id(id, number)), DB_TEXT(module->path), DB_INT(time_ms));
}
