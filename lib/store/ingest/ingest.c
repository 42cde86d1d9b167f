#include "lib/store/ingest/ingest.h"

#include "lib/decode/identify.h"
#include "lib/profile/arithmetic.h"
#include "lib/profile/runs.h"
#include "lib/store/db/writer.h"
#include "lib/store/index/series.h"
#include "lib/store/ingest/dump_block.h"
#include "lib/store/ingest/record.h"

/* A dump as it has been read. If `raw` is in use, the profile has no rows and only some of the stacks. */
struct content {
    struct decoded decoded;
    struct raw_dump raw;
};

/* Its content is far larger than its block, so it is not kept. It is read again if the catalog is retired before the
 * commit. */
struct pending_dump {
    struct store *store;
    struct envelope envelope;
    struct decode_input input;
    struct content *given; /* by ingest_prepare_decoded(), which has nothing to read again */
    const char *note;
    int64_t trusted_ms;
    struct buf labels;
    struct catalog *catalog; /* that has numbered the block's stacks, or NULL */
    struct dump_block block;
    VEC(struct module) modules; /* that its stacks use */
    VEC(struct build_id) build_ids;
    struct report_record record;

    enum { DUMP_WAITING, DUMP_DONE, DUMP_REFUSED } state;
    struct err refusal;
};

static void content_deinit(struct content *content) {
    decoded_deinit(&content->decoded);
    raw_dump_deinit(&content->raw);
}

void pending_dump_destroy(struct pending_dump *dump) {
    if (!dump)
        return;
    catalog_release(dump->store, dump->catalog);
    envelope_deinit(&dump->envelope);
    if (dump->given)
        content_deinit(dump->given);
    free(dump->given);
    buf_deinit(&dump->labels);
    buf_deinit(&dump->block.data);
    vec_deinit(&dump->modules);
    vec_deinit(&dump->build_ids);
    free(dump);
}

/* A lone raw MemProf dump is the bulk of all traffic, and is not decoded into a profile. */
static bool is_lone_raw(const struct decode_input *input) {
    uint64_t size;
    struct err ignored;
    return !input->envelope->paired && !input->envelope->inherited_bytes &&
           decode_measure(input->bytes, true, input->max_bytes, &size, &ignored) && size == input->bytes.len;
}

static bool is_end_marker(const struct decode_input *input) {
    return input->envelope->end && !input->bytes.len;
}

static bool read_content(const struct decode_input *input, struct content *out, struct err *err) {
    struct decoded *decoded = &out->decoded;
    struct cursor bytes = cursor_over(input->bytes);
    decoded->time_ms = TIME_NONE;
    if (is_end_marker(input))
        return *input->envelope->process || err_set(err, ERR_MALFORMED, "an end without a dump needs a process");
    if (!is_lone_raw(input))
        return decode(input, decoded, err);
    if (!raw_dump_init(&out->raw, &bytes, input->max_bytes, &decoded->profile.stacks, err))
        return false;
    decoded->source = SOURCE_MEMPROF_RAW;
    decoded->build = out->raw.build;
    decoded->layout = out->raw.layout;
    return profile_extend(&decoded->profile, FIELDS_MEMPROF, err);
}

static bool identify(struct pending_dump *dump, struct decoded *decoded, struct err *err) {
    struct dump_identity identity;
    dump->record.sent_process = dump->envelope.process;
    if (!dump_identify(&dump->envelope, dump->input.bytes, decoded, &identity, err))
        return false;
    dump->record.identity = identity.hash;
    dump->record.anonymous = identity.anonymous;
    dump->note = decoded->dropped;
    return true;
}

static bool settle_time(struct pending_dump *dump, const struct decoded *decoded, struct err *err) {
    const int64_t choices[] = {dump->envelope.time_ms, decoded->time_ms, dump->envelope.file_time_ms};
    int64_t time_ms = dump->record.arrived_ms;
    for (size_t i = COUNT_OF(choices); i-- > 0;)
        if (choices[i] != TIME_NONE)
            time_ms = choices[i];
    if (!report_check_time(dump->record.report.time_ms = time_ms, dump->record.arrived_ms, err))
        return false;
    struct store_limits limits = store_limits_now(dump->store);
    if (limits.retention_ms && time_ms < dump->trusted_ms - limits.retention_ms)
        return err_set(err, ERR_LIMIT, "the profile is from %s, which is already past the retention of %s",
                       text_of_time(time_ms).s, text_of_duration((double)limits.retention_ms).s);
    if (limits.keep_detail_ms && time_ms < dump->trusted_ms - limits.keep_detail_ms)
        dump->store->backfilled_ms = dump->record.arrived_ms;
    return true;
}

/* A raw dump's table has just the locations that it uses, but not all its stacks. */
static bool find_modules(struct pending_dump *dump, const struct content *content, struct err *err) {
    const struct stack_table *table = &content->decoded.profile.stacks;
    SCOPED(free_scoped) bool *used = calloc(table->locations.len + table->modules.len + 1, sizeof *used);
    if (!used)
        return err_nomem(err);
    for (size_t i = 0, count = table->stack_locations.len; i < count; i++)
        used[table->stack_locations.at[i]] = true;
    bool *listed = used + table->locations.len;
    for (size_t i = 0; i < table->locations.len; i++) {
        uint32_t id = table->locations.at[i].module;
        if (!(used[i] || content->raw.table) || id == ID_NONE || listed[id])
            continue;
        listed[id] = true;
        struct module module = table->modules.at[id];
        if (!string_set_keep(&dump->envelope.strings, &module.path, err))
            return false;
        if (!vec_push(&dump->modules, module) || (module.build_id.len && !vec_push(&dump->build_ids, module.build_id)))
            return err_nomem(err);
    }
    return true;
}

/* Leaves dump->catalog NULL if it fails. */
static bool encode(struct pending_dump *dump, struct content *content, struct err *err) {
    struct catalog *catalog;
    if (!catalog_acquire(dump->store, dump->envelope.service, &content->decoded.build, &catalog, err))
        return false;
    if (!(content->raw.table ? dump_block_of_raw(&content->raw, catalog, &dump->block, err)
                             : dump_block_of_profile(&content->decoded, catalog, &dump->block, err))) {
        catalog_release(dump->store, catalog);
        return false;
    }
    dump->record.catalog = dump->catalog = catalog;
    dump->record.block = buf_bytes(&dump->block.data);
    dump->record.report.remainder = dump->block.remainder;
    return true;
}

static bool encode_again(struct pending_dump *dump, struct err *err) {
    SCOPED(content_deinit) struct content content = {0};
    catalog_release(dump->store, dump->catalog);
    dump->catalog = NULL;
    return dump->given ? encode(dump, dump->given, err)
                       : read_content(&dump->input, &content, err) && encode(dump, &content, err);
}

static struct chunk_kind kind_of(const struct envelope *envelope, const struct decoded *decoded) {
    struct chunk_kind kind = {.source = decoded->source,
                              .fields = decoded->profile.fields | envelope->memory.known << FIELD_COUNT};
    kind.fields &= FIELDS_ALL | TOTALS_MEMORY;
    if (envelope->peak) {
        kind.flags = CHUNK_PEAK;
        return kind;
    }
    kind.flags = decoded->cumulative && kind.fields & FIELDS_COUNTER ? CHUNK_CUMULATIVE : 0;
    kind.flags |= kind.flags || envelope->end || kind.fields & TOTALS_GAUGE ? CHUNK_CHAINED : 0;
    return kind;
}

static void describe(struct pending_dump *dump, const struct decoded *decoded) {
    const struct envelope *envelope = &dump->envelope;
    const struct dump_block *block = &dump->block;
    struct report_record *record = &dump->record;
    int64_t time_ms = record->report.time_ms;
    uint64_t life_ms = MAX(block->life_ms, run_length_ms(&decoded->profile, envelope, time_ms));
    record->envelope = envelope;
    record->labels = buf_bytes(&dump->labels);
    record->build = decoded->build;
    record->kind = kind_of(envelope, decoded);
    life_ms = record->kind.fields & FIELD_BIT(FIELD_LIFETIME_MS) ? life_ms : LIFE_UNKNOWN;
    record->report = (struct report){
        .time_ms = time_ms,
        .stands = {time_ms, time_ms},
        .flags = (envelope->has_sequence ? REPORT_HAS_SEQUENCE : 0) | (decoded->cut ? REPORT_CUT : 0) |
                 (life_ms < LONG_LIFE_MS ? REPORT_SHORT_LIVED : 0),
        .end = envelope->peak ? END_NONE : envelope->end,
        .remainder = block->remainder,
        .gap_ms = TIME_NONE,
        .next_ms = TIME_NONE,
        .sequence = envelope->has_sequence ? envelope->sequence : 0,
        .position = envelope->position,
        .interval_ms = (uint64_t)MIN(MAX(envelope->interval_ms, 0), TIME_MAX_MS),
        .stacks = block->rows,
        .dump_bytes = dump->input.bytes.len,
        .life_ms = life_ms,
        .tie = record->identity.low >> TIE_SHIFT,
    };
    memcpy(record->report.totals, block->totals, sizeof block->totals);
    memcpy(record->report.totals + FIELD_COUNT, envelope->memory.bytes, sizeof envelope->memory.bytes);
}

static bool prepare(struct pending_dump *dump, const struct envelope *envelope, struct content *content,
                    struct err *err) {
    struct decoded *decoded = &content->decoded;
    if (!service_check(envelope->service, err) || !envelope_copy(&dump->envelope, envelope, err) ||
        !profile_extend(&decoded->profile, 0, err) || !settle_time(dump, decoded, err) || !identify(dump, decoded, err))
        return false;
    labels_encode(dump->envelope.labels.at, dump->envelope.labels.len, &dump->labels);
    if (!buf_ok(&dump->labels, err) ||
        (!dump->record.is_marker && !(encode(dump, content, err) && find_modules(dump, content, err))))
        return false;
    describe(dump, decoded);
    return true;
}

static bool create(struct store *store, const struct decode_input *input, struct content *content, int64_t now_ms,
                   struct pending_dump **out, struct err *err) {
    struct pending_dump *dump = calloc(1, sizeof *dump);
    if (!dump)
        return err_nomem(err);
    dump->store = store;
    dump->input = *input;
    dump->input.envelope = &dump->envelope;
    dump->record.is_marker = is_end_marker(input);
    dump->record.arrived_ms = now_ms;
    dump->trusted_ms = store_trusted_time(store, now_ms);
    if (!prepare(dump, input->envelope, content, err)) {
        pending_dump_destroy(dump);
        return false;
    }
    *out = dump;
    return true;
}

bool ingest_prepare(struct store *store, const struct decode_input *input, int64_t now_ms, struct pending_dump **out,
                    struct err *err) {
    SCOPED(content_deinit) struct content content = {0};
    return read_content(input, &content, err) && create(store, input, &content, now_ms, out, err);
}

bool ingest_prepare_decoded(struct store *store, const struct decode_input *input, struct decoded *decoded,
                            int64_t now_ms, struct pending_dump **out, struct err *err) {
    SCOPED(content_deinit) struct content content = {.decoded = *decoded};
    SCOPED(free_scoped) struct content *given = malloc(sizeof *given);
    *decoded = (struct decoded){0};
    if (!(given || err_nomem(err)) || !create(store, input, &content, now_ms, out, err))
        return false;
    *((*out)->given = given) = content;
    content = (struct content){0};
    given = NULL;
    return true;
}

static bool write_modules(struct db *db, const struct pending_dump *dump, struct err *err) {
    for (size_t i = 0; i < dump->modules.len; i++)
        if (!catalog_write_module(dump->catalog, db, dump->record.kind.catalog, &dump->modules.at[i],
                                  dump->record.report.time_ms, err))
            return false;
    return true;
}

static bool write_dump(struct db *db, struct pending_dump *dump, struct err *err) {
    struct report_record *record = &dump->record;
    if (!record_write(dump->store, record, &dump->refusal, err))
        return false;
    dump->state = record->outcome == RECORD_REFUSED ? DUMP_REFUSED : DUMP_DONE;
    return record->outcome != RECORD_STORED ||
           (write_modules(db, dump, err) && store_note_time(dump->store, dump->trusted_ms, err));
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
        bool numbered = dump->record.is_marker || (dump->catalog && !catalog_is_retired(dump->catalog));
        dump->state = numbered || encode_again(dump, &dump->refusal) ? DUMP_WAITING : DUMP_REFUSED;
    }
    if (store_write_locked(store, WRITE_DURABLE, write_batch, &batch, &err))
        return true;
    for (size_t i = 0; i < count; i++) {
        catalog_cache_retire(&store->catalogs, dumps[i]->envelope.service, &dumps[i]->record.build);
        dumps[i]->state = DUMP_REFUSED;
        dumps[i]->refusal = err;
    }
    return batch.written || count == 1 || err_is_retryable(err.cause);
}

void ingest_commit(struct store *store, struct pending_dump *const *dumps, size_t count) {
    store_lock_writer(store);
    if (!commit_together(store, dumps, count))
        for (size_t i = 0; i < count; i++)
            commit_together(store, &dumps[i], 1);
    store_unlock_writer(store);
}

bool ingest_outcome(const struct pending_dump *dump, struct receipt *out, struct err *err) {
    if (dump->state == DUMP_WAITING)
        return err_set(err, ERR_UNAVAILABLE, "the profile has not been stored");
    if (dump->state == DUMP_REFUSED) {
        *err = dump->refusal;
        return false;
    }
    *out = (struct receipt){
        .profile_id = dump->record.report.id,
        .repeat = dump->record.outcome == RECORD_REPEATED,
        .source = dump->record.kind.source,
        .stacks = dump->block.rows,
        .time_ms = dump->record.report.time_ms,
        .build_ids = dump->build_ids.at,
        .build_id_count = dump->build_ids.len,
        .note = dump->note,
    };
    return true;
}
