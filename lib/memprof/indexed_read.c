/* Cursors here all start at the file's first byte, as its offsets do, and end where the part being read ends. */
#include "lib/memprof/indexed.h"
#include "lib/memprof/indexed_layout.h"

#include <inttypes.h>

enum {
    FIRST_CONTAINER = 8, /* the first with a MemProf section */
    LAST_CONTAINER = 14,
    TABLES_VERSION = 2, /* keeps frames and stacks in hash tables, not arrays */
    FUNCTION_TABLE_OFFSET_AT = 32,
    /* Stacks may end anywhere in a shared run, so a small array could spell a huge tree. No writer does that. */
    MAX_STEPS_PER_RADIX_WORD = 8,
};

struct indexed_reader {
    struct bytes file;
    struct memprof *memprof;
    unsigned version;
    enum memprof_tag tags[TAG_END]; /* in the file's order */
    size_t tag_count, info_bytes;

    VEC(struct memprof_frame_id) frames; /* by position in the array, or in frame_keys */
    struct key_set frame_keys, stack_keys;
    VEC(struct memprof_stack_id) stacks; /* by position in stack_keys */

    size_t radix_at, radix_words;
    uint64_t steps_left;
    struct memprof_stack_id *word_stacks; /* by word: the stack that was read from that frame on, if any */
    VEC(uint32_t) path_words;
    VEC(struct memprof_frame_id) path;

    struct id_index info_index; /* so that the records of a site's inlined functions share its info */
    VEC(uint64_t) callees;
};

static void reader_deinit(struct indexed_reader *reader) {
    vec_deinit(&reader->frames);
    key_set_deinit(&reader->frame_keys);
    key_set_deinit(&reader->stack_keys);
    vec_deinit(&reader->stacks);
    free(reader->word_stacks);
    vec_deinit(&reader->path_words);
    vec_deinit(&reader->path);
    id_index_deinit(&reader->info_index);
    vec_deinit(&reader->callees);
}

/* Gives an error of the model the offset of what caused it. */
static bool failed_at(size_t offset, struct err *err) {
    if (err->cause != ERR_NOMEM)
        err->offset = offset;
    return false;
}

static bool read_offset(struct cursor *c, const char *field, size_t *out, struct err *err) {
    size_t at = c->pos;
    uint64_t offset;
    if (!cursor_u64le(c, field, &offset, err))
        return false;
    if (offset > c->len)
        return err_at(err, ERR_TRUNCATED, at, "%s is %" PRIu64 ", but the file has %zu bytes", field, offset, c->len);
    *out = offset;
    return true;
}

static bool read_frame(struct indexed_reader *reader, struct cursor *c, struct err *err) {
    const uint8_t *at;
    if (!cursor_take(c, "frame", FRAME_BYTES, &at, err))
        return false;
    struct memprof_frame frame = {load_u64le(at), load_u32le(at + 8), load_u32le(at + 12), at[16] != 0};
    struct memprof_frame_id id;
    return memprof_add_frame(reader->memprof, &frame, &id, err) && (vec_push(&reader->frames, id) || err_nomem(err));
}

static uint32_t radix_word(const struct indexed_reader *reader, size_t word) {
    return load_u32le(reader->file.data + reader->radix_at + (word * RADIX_WORD_BYTES));
}

/* Moves *word to the stack's next frame id. */
static bool radix_step(struct indexed_reader *reader, size_t *word, struct err *err) {
    size_t offset = reader->radix_at + (*word * RADIX_WORD_BYTES);
    if (reader->steps_left-- == 0)
        return err_at(err, ERR_LIMIT, offset, "the radix array's stacks overlap without sharing their callers");
    ++*word;
    if (*word < reader->radix_words && radix_word(reader, *word) > INT32_MAX)
        *word += 0U - radix_word(reader, *word);
    if (*word >= reader->radix_words)
        return err_at(err, ERR_MALFORMED, offset, "a stack runs past the end of the radix array");
    if (radix_word(reader, *word) >= reader->frames.len)
        return err_at(err, ERR_MALFORMED, reader->radix_at + (*word * RADIX_WORD_BYTES),
                      "a stack has frame %" PRIu32 " of %zu", radix_word(reader, *word), reader->frames.len);
    return true;
}

/* Follows a stack only as far as a word that was read before, so all stacks together cost one pass over the array. */
static bool read_radix_stack(struct indexed_reader *reader, size_t word, struct memprof_stack_id *out,
                             struct err *err) {
    struct memprof *memprof = reader->memprof;
    struct memprof_stack_id stack = MEMPROF_NO_CALLERS;
    size_t offset = reader->radix_at + (word * RADIX_WORD_BYTES);
    reader->path.len = reader->path_words.len = 0;
    reader->steps_left++;
    for (uint32_t left = radix_word(reader, word); left > 0; left--) {
        if (!radix_step(reader, &word, err))
            return false;
        struct memprof_stack_id known = reader->word_stacks[word];
        if (known.index && memprof->stacks.at[known.index].depth == left) {
            stack = known;
            break;
        }
        if (!vec_push(&reader->path, reader->frames.at[radix_word(reader, word)]) ||
            !vec_push(&reader->path_words, (uint32_t)word))
            return err_nomem(err);
    }
    if (reader->path.len > 0 && !memprof_extend_stack(memprof, stack, reader->path.at, reader->path.len, &stack, err))
        return failed_at(offset, err);
    *out = stack;
    for (size_t i = 0; i < reader->path_words.len; i++, stack = memprof_callers(memprof, stack))
        reader->word_stacks[reader->path_words.at[i]] = stack;
    return true;
}

static bool read_stack_id(struct indexed_reader *reader, struct cursor *c, struct memprof_stack_id *out,
                          struct err *err) {
    size_t at = c->pos;
    if (reader->version == TABLES_VERSION) {
        uint64_t key;
        if (!cursor_u64le(c, "stack id", &key, err))
            return false;
        uint32_t id = key_set_find(&reader->stack_keys, key);
        if (id == ID_NONE)
            return err_at(err, ERR_MALFORMED, at, "stack 0x%" PRIx64 " is not in the table of stacks", key);
        *out = reader->stacks.at[id];
        return true;
    }
    uint32_t word;
    if (!cursor_u32le(c, "stack id", &word, err))
        return false;
    if (word >= reader->radix_words)
        return err_at(err, ERR_MALFORMED, at, "stack %" PRIu32 " is past the radix array's %zu words", word,
                      reader->radix_words);
    return read_radix_stack(reader, word, out, err);
}

static bool read_info(struct indexed_reader *reader, struct cursor *c, struct memprof_info_id *id, struct err *err) {
    struct memprof *memprof = reader->memprof;
    const uint8_t *at;
    if (!cursor_take(c, "allocation site", reader->info_bytes, &at, err))
        return false;
    uint64_t hash = hash64(at, reader->info_bytes, 0);
    struct memprof_info info;
    for (size_t i = 0; i < reader->tag_count; at += memprof_tags[reader->tags[i++]].bytes)
        info.values[reader->tags[i]] =
            memprof_tags[reader->tags[i]].bytes == WORD_BYTES ? load_u64le(at) : load_u32le(at);
    struct id_probe probe = id_index_probe(&reader->info_index, hash);
    while (id_index_next(&reader->info_index, &probe, &id->index)) {
        struct memprof_values known = memprof_values(memprof, *id);
        bool same = true;
        while (same && known.schema)
            same = info.values[memprof_schema_pop(&known.schema)] == *known.at++;
        if (same)
            return true;
    }
    return memprof_add_info(memprof, memprof->schema, &info, id, err) &&
           (id_index_add(&reader->info_index, hash, id->index) || err_nomem(err));
}

static bool read_alloc_site(struct indexed_reader *reader, struct cursor *c, uint32_t record, struct err *err) {
    size_t at = c->pos;
    struct memprof_stack_id stack;
    struct memprof_info_id info;
    return read_stack_id(reader, c, &stack, err) && read_info(reader, c, &info, err) &&
           (memprof_add_alloc_site(reader->memprof, record, stack, info, err) || failed_at(at, err));
}

static bool read_call_site(struct indexed_reader *reader, struct cursor *c, uint32_t record, struct err *err) {
    size_t at = c->pos;
    struct memprof_stack_id stack;
    uint64_t count = 0;
    if (!read_stack_id(reader, c, &stack, err) ||
        (reader->version >= INDEXED_CALLEE_VERSION && !cursor_count(c, "callee count", WORD_BYTES, &count, err)))
        return false;
    if (!vec_reserve(&reader->callees, count))
        return err_nomem(err);
    for (size_t i = 0; i < count; i++)
        if (!cursor_u64le(c, "callee", &reader->callees.at[i], err))
            return false;
    return memprof_add_call_site(reader->memprof, record, stack, reader->callees.at, count, err) || failed_at(at, err);
}

static bool read_record(struct indexed_reader *reader, uint64_t guid, struct cursor *c, struct err *err) {
    if (memprof_find_record(reader->memprof, guid) != ID_NONE)
        return err_at(err, ERR_MALFORMED, c->pos, "function 0x%016" PRIx64 " has two records", guid);
    uint32_t record;
    uint64_t count;
    if (!memprof_add_record(reader->memprof, guid, &record, err) ||
        !cursor_count(c, "allocation site count", RADIX_WORD_BYTES + reader->info_bytes, &count, err))
        return false;
    for (; count > 0; count--)
        if (!read_alloc_site(reader, c, record, err))
            return false;
    if (!cursor_count(c, "call site count", RADIX_WORD_BYTES, &count, err))
        return false;
    for (; count > 0; count--)
        if (!read_call_site(reader, c, record, err))
            return false;
    return true;
}

static bool add_key(struct key_set *keys, uint64_t key, const struct cursor *c, struct err *err) {
    size_t before = keys->keys.len;
    uint32_t id;
    return key_set_add(keys, key, &id, err) &&
           (id == before || err_at(err, ERR_MALFORMED, c->pos, "a table has the key 0x%" PRIx64 " twice", key));
}

static bool read_keyed_frame(struct indexed_reader *reader, uint64_t key, struct cursor *c, struct err *err) {
    return add_key(&reader->frame_keys, key, c, err) && read_frame(reader, c, err);
}

static bool read_keyed_stack(struct indexed_reader *reader, uint64_t key, struct cursor *c, struct err *err) {
    size_t start = c->pos;
    if (!add_key(&reader->stack_keys, key, c, err))
        return false;
    for (reader->path.len = 0; cursor_left(c) > 0;) {
        uint64_t frame_key;
        if (!cursor_u64le(c, "frame id", &frame_key, err))
            return false;
        uint32_t frame = key_set_find(&reader->frame_keys, frame_key);
        if (frame == ID_NONE)
            return err_at(err, ERR_MALFORMED, c->pos - WORD_BYTES, "frame 0x%" PRIx64 " is not in the table of frames",
                          frame_key);
        if (!vec_push(&reader->path, reader->frames.at[frame]))
            return err_nomem(err);
    }
    struct memprof_stack_id stack;
    if (!memprof_add_stack(reader->memprof, reader->path.at, reader->path.len, &stack, err))
        return failed_at(start, err);
    return vec_push(&reader->stacks, stack) || err_nomem(err);
}

struct indexed_table {
    size_t chains_at, buckets_at;
    bool lacks_key_sizes;
    bool (*read_value)(struct indexed_reader *reader, uint64_t key, struct cursor *value, struct err *err);
};

static bool read_item(struct indexed_reader *reader, const struct indexed_table *table, struct cursor *c, uint64_t *key,
                      struct err *err) {
    size_t at = c->pos;
    uint64_t hash, key_bytes = WORD_BYTES, value_bytes;
    const uint8_t *start;
    if (!cursor_u64le(c, "item hash", &hash, err) ||
        (!table->lacks_key_sizes && !cursor_u64le(c, "key size", &key_bytes, err)) ||
        !cursor_u64le(c, "value size", &value_bytes, err) || !cursor_u64le(c, "key", key, err))
        return false;
    if (hash != *key || key_bytes != WORD_BYTES)
        return err_at(err, ERR_MALFORMED, at, "an item's hash or key size does not fit its key");
    struct cursor value = *c;
    if (!cursor_take(c, "value", value_bytes, &start, err))
        return false;
    value.len = c->pos;
    return table->read_value(reader, *key, &value, err) &&
           (cursor_left(&value) == 0 ||
            err_at(err, ERR_MALFORMED, value.pos, "a value has %zu bytes too many", cursor_left(&value)));
}

/* Walks the chains, and checks that the buckets lead to each item, since that is how clang finds it. */
static bool read_table(struct indexed_reader *reader, const struct indexed_table *table, struct err *err) {
    struct cursor c = {reader->file.data, reader->file.len, table->buckets_at};
    uint64_t bucket_count, left;
    const uint8_t *buckets;
    if (!cursor_count(&c, "bucket count", WORD_BYTES, &bucket_count, err) ||
        !cursor_u64le(&c, "item count", &left, err) ||
        !cursor_take(&c, "bucket index", bucket_count * WORD_BYTES, &buckets, err))
        return false;
    if (__builtin_popcountll(bucket_count) != 1)
        return err_at(err, ERR_MALFORMED, table->buckets_at, "%" PRIu64 " buckets are no power of two", bucket_count);
    for (c.pos = table->chains_at; left > 0;) {
        size_t chain_at = c.pos;
        uint16_t length;
        if (!cursor_u16le(&c, "chain length", &length, err))
            return false;
        if (length == 0 || length > left)
            return err_at(err, ERR_MALFORMED, chain_at, "a chain has %u items, with %" PRIu64 " left in the table",
                          length, left);
        for (left -= length; length > 0; length--) {
            uint64_t key;
            if (!read_item(reader, table, &c, &key, err))
                return false;
            if (load_u64le(buckets + ((key & (bucket_count - 1)) * WORD_BYTES)) != chain_at)
                return err_at(err, ERR_MALFORMED, chain_at, "the bucket of key 0x%" PRIx64 " leads elsewhere", key);
        }
    }
    return true;
}

static bool read_schema(struct indexed_reader *reader, struct cursor *c, struct err *err) {
    uint64_t count;
    if (!cursor_count(c, "schema size", WORD_BYTES, &count, err))
        return false;
    for (; count > 0; count--) {
        uint64_t tag;
        if (!cursor_u64le(c, "schema field", &tag, err))
            return false;
        if (tag < TAG_ALLOC_COUNT || tag >= TAG_END || (reader->memprof->schema & TAG_BIT(tag)))
            return err_at(err, ERR_MALFORMED, c->pos - WORD_BYTES, "schema field %" PRIu64 " is unknown or repeated",
                          tag);
        reader->memprof->schema |= TAG_BIT(tag);
        reader->tags[reader->tag_count++] = (enum memprof_tag)tag;
        reader->info_bytes += memprof_tags[tag].bytes;
    }
    return true;
}

static bool read_tables_section(struct indexed_reader *reader, struct cursor *c, struct err *err) {
    struct indexed_table records = {.read_value = read_record}, frames = {.read_value = read_keyed_frame};
    struct indexed_table stacks = {.read_value = read_keyed_stack, .lacks_key_sizes = true};
    if (!read_offset(c, "record index offset", &records.buckets_at, err) ||
        !read_offset(c, "frame table offset", &frames.chains_at, err) ||
        !read_offset(c, "frame index offset", &frames.buckets_at, err) ||
        !read_offset(c, "stack table offset", &stacks.chains_at, err) ||
        !read_offset(c, "stack index offset", &stacks.buckets_at, err) || !read_schema(reader, c, err))
        return false;
    records.chains_at = c->pos;
    return read_table(reader, &frames, err) && read_table(reader, &stacks, err) && read_table(reader, &records, err);
}

/* The summary follows from the records. */
static bool skip_summary(struct cursor *c, struct indexed_facts *facts, struct err *err) {
    size_t data_access_at;
    uint32_t fields;
    const uint8_t *summary;
    if (!read_offset(c, "data access offset", &data_access_at, err) || !cursor_u32le(c, "summary size", &fields, err))
        return false;
    facts->has_data_access = data_access_at != 0;
    return cursor_take(c, "summary", (uint64_t)fields * WORD_BYTES, &summary, err);
}

static bool read_arrays_section(struct indexed_reader *reader, struct cursor *c, struct indexed_facts *facts,
                                struct err *err) {
    size_t offsets_at = c->pos;
    struct indexed_table records = {.read_value = read_record};
    if (!read_offset(c, "radix array offset", &reader->radix_at, err) ||
        !read_offset(c, "record table offset", &records.chains_at, err) ||
        !read_offset(c, "record index offset", &records.buckets_at, err) ||
        (reader->version >= INDEXED_CALLEE_VERSION && !skip_summary(c, facts, err)) || !read_schema(reader, c, err))
        return false;
    if (reader->radix_at < c->pos || records.chains_at < reader->radix_at ||
        (reader->radix_at - c->pos) % FRAME_BYTES != 0 ||
        (records.chains_at - reader->radix_at) % RADIX_WORD_BYTES != 0)
        return err_at(err, ERR_MALFORMED, offsets_at, "the offsets do not enclose whole arrays of frames and stacks");
    while (c->pos < reader->radix_at)
        if (!read_frame(reader, c, err))
            return false;
    reader->radix_words = (records.chains_at - reader->radix_at) / RADIX_WORD_BYTES;
    if (reader->radix_words > INT32_MAX)
        return err_at(err, ERR_LIMIT, offsets_at, "the radix array is longer than its ids can reach");
    reader->steps_left = (uint64_t)MAX_STEPS_PER_RADIX_WORD * reader->radix_words;
    reader->word_stacks = calloc(reader->radix_words + 1, sizeof *reader->word_stacks);
    return (reader->word_stacks || err_nomem(err)) && read_table(reader, &records, err);
}

/* Leaves the cursor at the MemProf section. */
static bool read_container(struct cursor *c, struct indexed_facts *facts, struct err *err) {
    uint64_t version, functions;
    size_t table_at, section_at;
    c->pos = WORD_BYTES;
    if (!cursor_u64le(c, "version", &version, err))
        return false;
    facts->container_version = (uint32_t)version;
    if (!(version & INDEXED_HAS_MEMPROF) || facts->container_version < FIRST_CONTAINER)
        return err_at(err, ERR_UNSUPPORTED, WORD_BYTES, "this indexed LLVM profile holds no MemProf data");
    if (facts->container_version > LAST_CONTAINER)
        return err_at(err, ERR_UNSUPPORTED, WORD_BYTES, "indexed profile version %u is newer than %d, the last known",
                      facts->container_version, LAST_CONTAINER);
    if (!cursor_seek(c, "header", FUNCTION_TABLE_OFFSET_AT, err) ||
        !read_offset(c, "function table offset", &table_at, err) ||
        !read_offset(c, "MemProf offset", &section_at, err) ||
        !cursor_seek(c, "function table", table_at + WORD_BYTES, err) ||
        !cursor_u64le(c, "function count", &functions, err))
        return false;
    facts->has_counters = functions > 0;
    c->pos = section_at;
    return true;
}

bool indexed_recognizes(struct bytes bytes) {
    return bytes.len >= WORD_BYTES && load_u64le(bytes.data) == INDEXED_MAGIC;
}

static bool read_file(struct bytes bytes, struct memprof *out, struct indexed_facts *facts, struct err *err) {
    struct cursor c = cursor_over(bytes);
    uint64_t version;
    if (!read_container(&c, facts, err) || !cursor_u64le(&c, "MemProf version", &version, err))
        return false;
    /* Version 0 has no number, and begins with an offset. */
    if (version < TABLES_VERSION || version > INDEXED_CALLEE_VERSION)
        return err_at(err, ERR_UNSUPPORTED, c.pos - WORD_BYTES,
                      "MemProf version %" PRIu64 " cannot be read: make the file with llvm-profdata merge "
                      "--memprof-version=3, or use the raw dumps",
                      version < c.pos ? version : 0);
    facts->version = (unsigned)version;
    SCOPED(reader_deinit) struct indexed_reader reader = {.file = bytes, .memprof = out, .version = facts->version};
    return version == TABLES_VERSION ? read_tables_section(&reader, &c, err)
                                     : read_arrays_section(&reader, &c, facts, err);
}

bool indexed_read(struct bytes bytes, struct memprof *out, struct indexed_facts *facts, struct err *err) {
    *facts = (struct indexed_facts){0};
    if (!indexed_recognizes(bytes))
        return err_at(err, ERR_MALFORMED, 0, "not an indexed LLVM profile");
    /* The format does not say where it ends. */
    const uint8_t *second = memmem(bytes.data + WORD_BYTES, bytes.len - WORD_BYTES, bytes.data, WORD_BYTES);
    if (second)
        return err_at(err, ERR_MALFORMED, (uint64_t)(second - bytes.data),
                      "several profiles are joined here; give each a file of its own");
    return read_file(bytes, out, facts, err) && memprof_sort(out, err);
}
