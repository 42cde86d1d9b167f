#include "lib/store/ingest.h"

#include "lib/decode/identify.h"
#include "lib/store/chain.h"
#include "lib/store/dump_block.h"
#include "lib/store/internal.h"
#include "lib/store/rollup.h"

#include <inttypes.h>

struct pending_dump {
    struct store *store;
    struct envelope envelope;
    /* These two are kept in case the catalog is retired before the commit. If `raw` is in use, the profile has no rows
     * and only some of the stacks. */
    struct decoded decoded;
    struct raw_dump raw;
    struct hash128 identity;
    bool anonymous;
    int64_t time_ms, arrived_ms, trusted_ms;
    size_t dump_bytes;
    struct buf labels;
    struct dump_block block;
    bool encoded;
    VEC(uint32_t) modules; /* that its stacks use */
    VEC(struct build_id) build_ids;
    struct catalog *catalog;

    enum { DUMP_WAITING, DUMP_STORED, DUMP_REPEATED, DUMP_REFUSED } state;
    int64_t profile_id;
    struct err refusal;
};

void pending_dump_destroy(struct pending_dump *dump) {
    if (!dump)
        return;
    catalog_release(dump->store, dump->catalog);
    envelope_deinit(&dump->envelope);
    decoded_deinit(&dump->decoded);
    buf_deinit(&dump->labels);
    raw_dump_deinit(&dump->raw);
    buf_deinit(&dump->block.data);
    vec_deinit(&dump->modules);
    vec_deinit(&dump->build_ids);
    free(dump);
}

static bool identify(struct pending_dump *dump, struct bytes bytes, struct err *err) {
    struct dump_identity identity;
    if (!dump_identify(&dump->envelope, bytes, &dump->decoded, &identity, err))
        return false;
    dump->identity = identity.hash;
    dump->anonymous = identity.anonymous;
    return true;
}

static bool settle_time(struct pending_dump *dump, struct err *err) {
    const int64_t choices[] = {dump->envelope.time_ms, dump->decoded.time_ms, dump->envelope.file_time_ms};
    dump->time_ms = dump->arrived_ms;
    for (size_t i = COUNT_OF(choices); i-- > 0;)
        if (choices[i] != TIME_NONE)
            dump->time_ms = choices[i];
    if (dump->time_ms < 0 || dump->time_ms > TIME_MAX_MS)
        return err_set(err, ERR_MALFORMED, "the profile's time is not between the years 1970 and 9999");
    int64_t retention_ms = store_limits_now(dump->store).retention_ms;
    if (retention_ms && dump->time_ms < dump->trusted_ms - retention_ms)
        return err_set(err, ERR_LIMIT, "the profile is from %s, which is already past the retention of %s",
                       text_of_time(dump->time_ms).s, text_of_duration((double)retention_ms).s);
    return true;
}

/* A raw dump's table has just the locations that it uses, but not all its stacks. */
static bool find_modules(struct pending_dump *dump, struct err *err) {
    const struct stack_table *table = &dump->decoded.profile.stacks;
    SCOPED(free_scoped) bool *used = calloc(table->locations.len + table->modules.len + 1, sizeof *used);
    if (!used)
        return err_nomem(err);
    for (size_t i = 0, count = table->stack_locations.len; i < count; i++)
        used[table->stack_locations.at[i]] = true;
    bool *listed = used + table->locations.len;
    for (size_t i = 0; i < table->locations.len; i++) {
        uint32_t module = table->locations.at[i].module;
        if (!(used[i] || dump->raw.table) || module == ID_NONE || listed[module])
            continue;
        listed[module] = true;
        const struct build_id *build_id = &table->modules.at[module].build_id;
        if (!vec_push(&dump->modules, module) || (build_id->len && !vec_push(&dump->build_ids, *build_id)))
            return err_nomem(err);
    }
    return true;
}

static bool encode(struct pending_dump *dump, struct err *err) {
    catalog_release(dump->store, dump->catalog);
    dump->catalog = NULL;
    dump->encoded = catalog_acquire(dump->store, dump->envelope.service, &dump->decoded.build, &dump->catalog, err) &&
                    (dump->raw.table ? dump_block_of_raw(&dump->raw, dump->catalog, &dump->block, err)
                                     : dump_block_of_profile(&dump->decoded.profile, dump->catalog, &dump->block, err));
    return dump->encoded;
}

/* A lone raw MemProf dump is the bulk of all traffic, and is not decoded into a profile. */
static bool is_lone_raw(const struct decode_input *input) {
    uint64_t size;
    struct err ignored;
    return !input->envelope->paired && !input->envelope->inherited_bytes &&
           decode_measure(input->bytes, true, input->max_bytes, &size, &ignored) && size == input->bytes.len;
}

static bool read_dump(struct pending_dump *dump, const struct decode_input *input, struct err *err) {
    struct decoded *decoded = &dump->decoded;
    struct cursor bytes = cursor_over(input->bytes);
    if (!is_lone_raw(input))
        return decode(input, decoded, err);
    if (!raw_dump_init(&dump->raw, &bytes, input->max_bytes, &decoded->profile.stacks, err))
        return false;
    decoded->source = SOURCE_MEMPROF_RAW;
    decoded->time_ms = TIME_NONE;
    decoded->build = dump->raw.build;
    decoded->layout = dump->raw.layout;
    return profile_extend(&decoded->profile, FIELDS_MEMPROF, err);
}

static bool prepare(struct pending_dump *dump, const struct decode_input *input, struct err *err) {
    if (!service_check(input->envelope->service, err) || !envelope_copy(&dump->envelope, input->envelope, err) ||
        !profile_extend(&dump->decoded.profile, 0, err) || !settle_time(dump, err) ||
        !identify(dump, input->bytes, err))
        return false;
    labels_encode(dump->envelope.labels.at, dump->envelope.labels.len, &dump->labels);
    return buf_ok(&dump->labels, err) && encode(dump, err) && find_modules(dump, err);
}

/* `decoded` is NULL unless that has been done. */
static bool create(struct store *store, const struct decode_input *input, struct decoded *decoded, int64_t now_ms,
                   struct pending_dump **out, struct err *err) {
    struct pending_dump *dump = calloc(1, sizeof *dump);
    if (!dump)
        return err_nomem(err);
    if (decoded) {
        dump->decoded = *decoded;
        *decoded = (struct decoded){0};
    }
    dump->store = store;
    dump->arrived_ms = now_ms;
    dump->trusted_ms = store_trusted_time(store, now_ms);
    dump->dump_bytes = input->bytes.len;
    if ((!decoded && !read_dump(dump, input, err)) || !prepare(dump, input, err)) {
        pending_dump_destroy(dump);
        return false;
    }
    *out = dump;
    return true;
}

bool ingest_prepare(struct store *store, const struct decode_input *input, int64_t now_ms, struct pending_dump **out,
                    struct err *err) {
    return create(store, input, NULL, now_ms, out, err);
}

bool ingest_prepare_decoded(struct store *store, const struct decode_input *input, struct decoded *decoded,
                            int64_t now_ms, struct pending_dump **out, struct err *err) {
    SCOPED(decoded_deinit) struct decoded taken = *decoded;
    *decoded = (struct decoded){0};
    return create(store, input, &taken, now_ms, out, err);
}

/* The rows that a profile's own row refers to. */
struct parents {
    int64_t service, series, process, catalog;
};

/* Runs `find`, and `add` with the same values if that gave no row. */
static bool find_or_add(struct db *db, const char *find, const char *add, const struct db_value *values, int64_t *id,
                        struct err *err) {
    if (!db_query_int(db, find, values, id, err))
        return false;
    if (*id != DB_NONE)
        return true;
    if (!db_query_int(db, add, values, id, err))
        return false;
    *id = sqlite3_last_insert_rowid(db->handle);
    return true;
}

static bool add_parents(struct db *db, const struct pending_dump *dump, struct parents *out, struct err *err) {
    const struct build_id *build = &dump->decoded.build;
    return find_or_add(db, "SELECT id FROM service WHERE name = ?", "INSERT INTO service (name) VALUES (?)",
                       DB_VALUES(DB_TEXT(dump->envelope.service)), &out->service, err) &&
           find_or_add(db, "SELECT id FROM series WHERE service = ? AND labels = ?",
                       "INSERT INTO series (service, labels) VALUES (?, ?)",
                       DB_VALUES(DB_INT(out->service), DB_BLOB(buf_bytes(&dump->labels))), &out->series, err) &&
           find_or_add(db, "SELECT id FROM process WHERE service = ? AND name = ?",
                       "INSERT INTO process (service, name) VALUES (?, ?)",
                       DB_VALUES(DB_INT(out->service), DB_TEXT(dump->envelope.process)), &out->process, err) &&
           find_or_add(db, "SELECT id FROM catalog WHERE service = ? AND build = ?",
                       "INSERT INTO catalog (service, build) VALUES (?, ?)",
                       DB_VALUES(DB_INT(out->service), DB_BLOB({build->bytes, build->len})), &out->catalog, err);
}

static unsigned traits_of(const struct pending_dump *dump) {
    field_set fields = dump->decoded.profile.fields;
    unsigned traits = (dump->decoded.cumulative && fields & ~FIELDS_INUSE ? TRAIT_CUMULATIVE : 0) |
                      (dump->envelope.end ? TRAIT_EXITING : 0);
    return traits | (traits || fields & FIELDS_INUSE ? TRAIT_CHAINED : 0) | (dump->anonymous ? TRAIT_ANONYMOUS : 0);
}

/* SQLite's integers are signed. */
static int64_t storable(uint64_t number) {
    return (int64_t)MIN(number, (uint64_t)INT64_MAX);
}

static bool add_profile(struct db *db, struct pending_dump *dump, const struct parents *parents, struct bytes identity,
                        struct err *err) {
    const struct envelope *envelope = &dump->envelope;
    const struct profile *profile = &dump->decoded.profile;
    unsigned traits = traits_of(dump);
    int64_t sequence = envelope->has_sequence ? storable(envelope->sequence) : DB_NONE;
    struct totals_room room;
    struct place place = {0};
    place_append(&place, (uint64_t)dump->time_ms);
    place_append(&place, envelope->has_sequence ? envelope->sequence : 0);
    place_append(&place, envelope->position);
    place_append(&place, traits & TRAIT_CUMULATIVE ? totals_progress(&dump->block.totals, profile->fields) : 0);
    place_append(&place, dump->identity.low);
    if ((traits & TRAIT_CHAINED && !chain_rank(db, parents->process, sequence, dump->arrived_ms, &place.rank, err)) ||
        !db_run(db, err,
                "INSERT INTO profile (service, series, catalog, process, time_ms, from_ms, end_ms, source, fields,"
                " traits, rank, place, identity, sequence, position, interval_ms, arrived_ms, stacks, dump_bytes,"
                " totals) VALUES (?, ?, ?, ?, ?5, ?5, ?5, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                DB_INT(parents->service), DB_INT(parents->series), DB_INT(parents->catalog), DB_INT(parents->process),
                DB_INT(dump->time_ms), DB_INT(dump->decoded.source), DB_INT(profile->fields), DB_INT(traits),
                DB_INT(place.rank), DB_BLOB({place.bytes, place.len}), DB_BLOB(identity), DB_INT(sequence),
                DB_INT(storable(envelope->position)), DB_INT(MIN(envelope->interval_ms, TIME_MAX_MS)),
                DB_INT(dump->arrived_ms), DB_INT(dump->block.rows), DB_INT(dump->dump_bytes),
                DB_BLOB(totals_encode(&dump->block.totals, &room))))
        return false;
    dump->profile_id = sqlite3_last_insert_rowid(db->handle);
    return db_run(db, err, "INSERT INTO block VALUES (?, ?)", DB_INT(dump->profile_id),
                  DB_BLOB(buf_bytes(&dump->block.data))) &&
           (!(traits & TRAIT_CHAINED) || chain_insert(db, dump->profile_id, dump->arrived_ms, err));
}

static bool store_dump(struct db *db, struct pending_dump *dump, struct bytes identity, struct err *err) {
    struct parents parents;
    if (!add_parents(db, dump, &parents, err) || !catalog_write(dump->catalog, db, parents.catalog, err))
        return false;
    for (size_t i = 0; i < dump->modules.len; i++)
        if (!catalog_write_path(dump->catalog, db, parents.catalog,
                                &dump->decoded.profile.stacks.modules.at[dump->modules.at[i]], err))
            return false;
    return add_profile(db, dump, &parents, identity, err) &&
           (!dump->envelope.dropped || db_run(db, err, "UPDATE process SET dropped = max(dropped, ?) WHERE id = ?",
                                              DB_INT(storable(dump->envelope.dropped)), DB_INT(parents.process))) &&
           rollup_ask(db, parents.service, dump->time_ms, dump->arrived_ms, err) &&
           service_touch(db, parents.service, err) && store_note_time(db, dump->trusted_ms, err);
}

static bool check_series_limit(struct db *db, struct pending_dump *dump, struct err *err) {
    uint64_t max_series = store_limits_now(dump->store).max_series;
    int64_t over = DB_NONE;
    if (max_series &&
        !db_int(db, &over, err,
                "SELECT 1 FROM state WHERE series >= ? AND NOT EXISTS (SELECT 1 FROM series"
                " WHERE service = (SELECT id FROM service WHERE name = ?) AND labels = ?)",
                DB_INT(storable(max_series)), DB_TEXT(dump->envelope.service), DB_BLOB(buf_bytes(&dump->labels))))
        return false;
    if (over != DB_NONE) {
        dump->state = DUMP_REFUSED;
        err_fill(&dump->refusal, ERR_LIMIT, ERR_NO_OFFSET,
                 "the store has its limit of %" PRIu64 " series (max-series), and this service and set of labels would"
                 " be one more",
                 max_series);
    }
    return true;
}

static bool write_dump(struct db *db, struct pending_dump *dump, struct err *err) {
    uint64_t words[] = {htole64(dump->identity.low), htole64(dump->identity.high)};
    struct bytes identity = {(const uint8_t *)words, sizeof words};
    if (!db_int(db, &dump->profile_id, err, "SELECT id FROM profile WHERE identity = ?", DB_BLOB(identity)))
        return false;
    dump->state = dump->profile_id == DB_NONE ? DUMP_STORED : DUMP_REPEATED;
    return dump->state == DUMP_REPEATED ||
           (check_series_limit(db, dump, err) && (dump->state == DUMP_REFUSED || store_dump(db, dump, identity, err)));
}

struct batch {
    struct pending_dump *const *dumps;
    size_t count;
    bool written; /* so that only the commit itself can have failed */
};

static bool write_batch(struct db *db, void *context, struct err *err) {
    struct batch *batch = context;
    for (size_t i = 0; i < batch->count; i++)
        if (batch->dumps[i]->state == DUMP_WAITING && !write_dump(db, batch->dumps[i], err))
            return false;
    batch->written = true;
    return true;
}

/* False if it is worth trying the dumps one by one. */
static bool commit_together(struct store *store, struct pending_dump *const *dumps, size_t count) {
    struct batch batch = {.dumps = dumps, .count = count};
    struct err err;
    for (size_t i = 0; i < count; i++) {
        struct pending_dump *dump = dumps[i];
        bool numbered = dump->encoded && !catalog_is_retired(dump->catalog);
        dump->state = numbered || encode(dump, &dump->refusal) ? DUMP_WAITING : DUMP_REFUSED;
    }
    if (store_write_locked(store, DURABLE, write_batch, &batch, &err))
        return true;
    for (size_t i = 0; i < count; i++) {
        catalog_cache_retire(&store->catalogs, dumps[i]->envelope.service, &dumps[i]->decoded.build);
        dumps[i]->state = DUMP_REFUSED;
        dumps[i]->refusal = err;
    }
    return batch.written || count == 1 || err_is_retryable(err.cause);
}

void ingest_commit(struct store *store, struct pending_dump *const *dumps, size_t count) {
    pthread_mutex_lock(&store->write_lock);
    if (!commit_together(store, dumps, count))
        for (size_t i = 0; i < count; i++)
            commit_together(store, &dumps[i], 1);
    pthread_mutex_unlock(&store->write_lock);
}

bool ingest_outcome(const struct pending_dump *dump, struct receipt *out, struct err *err) {
    if (dump->state == DUMP_WAITING)
        return err_set(err, ERR_UNAVAILABLE, "the profile has not been stored");
    if (dump->state == DUMP_REFUSED) {
        *err = dump->refusal;
        return false;
    }
    *out = (struct receipt){
        .profile_id = dump->profile_id,
        .repeat = dump->state == DUMP_REPEATED,
        .source = dump->decoded.source,
        .stacks = dump->block.rows,
        .time_ms = dump->time_ms,
        .build_ids = dump->build_ids.at,
        .build_id_count = dump->build_ids.len,
        .note = dump->decoded.dropped,
    };
    return true;
}
