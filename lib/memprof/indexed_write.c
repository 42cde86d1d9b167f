/* Every size is worked out first, so the file streams out in one pass and a pipe serves as well as a file. */
#include "lib/base/buf.h"
#include "lib/base/file.h"
#include "lib/base/pages.h"
#include "lib/base/parallel.h"
#include "lib/base/radix_sort.h"
#include "lib/memprof/hint.h"
#include "lib/memprof/indexed.h"
#include "lib/memprof/indexed_layout.h"

#include <errno.h>
#include <sys/param.h>

enum {
    CONTAINER_VERSION = 12, /* the newest that clang 19 reads */
    FUNCTION_TABLE_AT = 520,
    MEMPROF_SECTION_AT = 544,
    COUNTER_SUMMARY_FIELDS = 6,
    SUMMARY_FIELDS = 6,
    RUN_BYTES = 256 << 10,
    FLUSH_BYTES = 4 * RUN_BYTES,
    RUNS_PER_WRITEBACK = 8,
    STACKS_PER_TASK = RUN_BYTES / RADIX_WORD_BYTES,
    SITES_AT_ONCE = 32,
};

struct writer {
    const struct memprof *memprof;
    unsigned version;
    memprof_schema schema;
    FILE *out;
    struct buf pending;   /* each task has a copy of the writer, with its own */
    VEC(size_t) run_ends; /* into items: the table is written in runs of records, a task for each */

    uint32_t *radix_places; /* by stack: where its leaf stands in the radix array, counted from the end */
    uint32_t radix_words;
    size_t radix_tasks;
    size_t field_count, site_bytes; /* of one allocation site */
    uint8_t field_bytes[TAG_END];   /* of each of the schema's fields in turn */
    struct keyed *items;            /* the records by bucket */
    uint64_t *buckets;              /* each chain's offset, or 0 */
    uint64_t bucket_count;
    uint64_t radix_at, chains_at, chains_end, buckets_at;
};

static void writer_deinit(struct writer *writer) {
    vec_deinit(&writer->run_ends);
    free(writer->radix_places);
    free(writer->items);
    free(writer->buckets);
}

static void flush_from(struct writer *writer, size_t least_bytes) {
    if (writer->pending.len < least_bytes || writer->pending.failed)
        return;
    parallel_await_turn();
    fwrite(writer->pending.data, 1, writer->pending.len, writer->out);
    writer->pending.len = 0;
}

/* Depth-first order puts each frame of the tree into the array once. Seen from the array's end, where the root is, a
 * frame follows its caller, or else a jump that leads there. If a site has the stack, its length follows the frame, and
 * is what the site's id points at. */
static bool lay_out_radix(struct writer *writer, struct err *err) {
    const struct memprof *memprof = writer->memprof;
    uint32_t *places = writer->radix_places = pages_for_table(memprof->stacks.len, sizeof *places);
    if (!places)
        return err_nomem(err);
    for (size_t i = 0; i < memprof->allocs.len; i++)
        places[memprof->allocs.at[i].stack.index] = true;
    for (size_t i = 0; i < memprof->calls.len; i++)
        places[memprof->calls.at[i].stack.index] = true;
    uint64_t words = 0;
    for (uint32_t i = 1, has_site = false; i < memprof->stacks.len; i++) {
        uint32_t callers = memprof->stacks.at[i].callers.index;
        words += (callers != 0) & (has_site | (callers != i - 1));
        has_site = places[i];
        places[i] = (uint32_t)words;
        words += 1 + has_site;
    }
    writer->radix_words = (uint32_t)words;
    writer->radix_tasks = howmany(memprof->stacks.len, STACKS_PER_TASK);
    return words <= INT32_MAX || err_set(err, ERR_LIMIT, "too many stacks for one indexed profile");
}

static uint32_t radix_id(const struct writer *writer, struct memprof_stack_id stack) {
    return writer->radix_words - 2 - writer->radix_places[stack.index];
}

static uint64_t record_bytes(const struct writer *writer, const struct memprof_record *record) {
    uint64_t bytes = (2 * WORD_BYTES) + ((uint64_t)record->alloc_count * writer->site_bytes) +
                     ((uint64_t)record->call_count * RADIX_WORD_BYTES);
    for (uint32_t i = 0; writer->version >= INDEXED_CALLEE_VERSION && i < record->call_count; i++)
        bytes += WORD_BYTES * (1 + (uint64_t)writer->memprof->calls.at[record->first_call + i].callee_count);
    return bytes;
}

static size_t chain_length(const struct writer *writer, size_t first) {
    return keyed_run(writer->items + first, writer->memprof->records.len - first);
}

/* As many buckets as LLVM takes: the least power of two that leaves them under three quarters full. */
static bool lay_out_table(struct writer *writer, struct err *err) {
    const struct memprof *memprof = writer->memprof;
    size_t count = memprof->records.len;
    for (writer->bucket_count = 1; count > 2 && writer->bucket_count <= count * 4 / 3;)
        writer->bucket_count *= 2;
    writer->items = calloc(count + 1, sizeof *writer->items);
    writer->buckets = calloc(writer->bucket_count, sizeof *writer->buckets);
    if (!writer->items || !writer->buckets)
        return err_nomem(err);
    for (uint32_t i = 0; i < count; i++)
        writer->items[i] = (struct keyed){memprof->records.at[i].guid & (writer->bucket_count - 1), i};
    if (!radix_sort(writer->items, count, err))
        return false;
    uint64_t at = writer->chains_at, run_at = at;
    for (size_t i = 0; i < count; i++) {
        uint64_t *bucket = &writer->buckets[writer->items[i].key];
        if (!*bucket) {
            if (chain_length(writer, i) > UINT16_MAX)
                return err_set(err, ERR_LIMIT, "more than %d functions' GUIDs end in the same bits", UINT16_MAX);
            *bucket = at;
            at += CHAIN_HEAD_BYTES;
        }
        at += ITEM_HEAD_BYTES + record_bytes(writer, &memprof->records.at[writer->items[i].value]);
        if (at - run_at < RUN_BYTES && i + 1 < count)
            continue;
        if (!vec_push(&writer->run_ends, i + 1))
            return err_nomem(err);
        run_at = at;
    }
    writer->chains_end = at;
    writer->buckets_at = (at + WORD_BYTES - 1) / WORD_BYTES * WORD_BYTES;
    return true;
}

static bool lay_out(struct writer *writer, struct err *err) {
    writer->site_bytes = RADIX_WORD_BYTES;
    for (memprof_schema left = writer->schema; left;)
        writer->site_bytes += writer->field_bytes[writer->field_count++] =
            (uint8_t)memprof_tags[memprof_schema_pop(&left)].bytes;
    if (!lay_out_radix(writer, err))
        return false;
    uint64_t at = MEMPROF_SECTION_AT + (4 * WORD_BYTES);
    if (writer->version >= INDEXED_CALLEE_VERSION)
        at += WORD_BYTES + sizeof(uint32_t) + (SUMMARY_FIELDS * WORD_BYTES);
    at += WORD_BYTES * (1 + writer->field_count);
    writer->radix_at = at + (writer->memprof->frames.len * FRAME_BYTES);
    writer->chains_at = writer->radix_at + ((uint64_t)writer->radix_words * RADIX_WORD_BYTES);
    return lay_out_table(writer, err);
}

static void put_words(struct writer *writer, const uint64_t *words, size_t count) {
    for (size_t i = 0; i < count; i++) {
        buf_u64le(&writer->pending, words[i]);
        flush_from(writer, FLUSH_BYTES);
    }
}

#define PUT_WORDS(writer, ...)                                                                                         \
    put_words(writer, (const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__})))

/* The header, and the summary and table of an instrumentation profile without functions. */
static void put_container(struct writer *writer) {
    static const uint64_t cutoffs[] = {10000,  100000, 200000, 300000, 400000, 500000, 600000, 700000,
                                       800000, 900000, 950000, 990000, 999000, 999900, 999990, 999999};
    uint64_t binary_ids_at = writer->buckets_at + ((2 + writer->bucket_count) * WORD_BYTES);
    PUT_WORDS(writer, INDEXED_MAGIC, CONTAINER_VERSION | INDEXED_HAS_MEMPROF, 0, 0, FUNCTION_TABLE_AT,
              MEMPROF_SECTION_AT, binary_ids_at, 0, binary_ids_at + WORD_BYTES);
    PUT_WORDS(writer, COUNTER_SUMMARY_FIELDS, COUNT_OF(cutoffs));
    put_words(writer, (const uint64_t[COUNTER_SUMMARY_FIELDS]){0}, COUNTER_SUMMARY_FIELDS);
    for (size_t i = 0; i < COUNT_OF(cutoffs); i++)
        PUT_WORDS(writer, cutoffs[i], 0, 0);
    PUT_WORDS(writer, 1, 0, 0);
}

static uint64_t written_value(const struct writer *writer, struct memprof_info_id info, enum memprof_tag tag) {
    return writer->schema & TAG_BIT(tag) ? memprof_value(writer->memprof, info, tag) : 0;
}

static bool put_summary(struct writer *writer, struct err *err) {
    const struct memprof *memprof = writer->memprof;
    const struct hint_thresholds defaults = HINT_THRESHOLDS_INIT;
    SCOPED(free_scoped) bool *counted = calloc(memprof->stacks.len, sizeof *counted);
    if (!counted)
        return err_nomem(err);
    uint64_t contexts[HINT_COUNT] = {0}, largest[HINT_COUNT] = {0};
    for (size_t i = 0; i < memprof->allocs.len; i++) {
        const struct memprof_alloc_site *site = &memprof->allocs.at[i];
        if (counted[site->stack.index])
            continue;
        counted[site->stack.index] = true;
        enum hint hint = hint_classify(
            &defaults, hint_averages_of(written_value(writer, site->info, TAG_ALLOC_COUNT),
                                        written_value(writer, site->info, TAG_TOTAL_LIFETIME),
                                        written_value(writer, site->info, TAG_TOTAL_LIFETIME_ACCESS_DENSITY)));
        uint64_t bytes = written_value(writer, site->info, TAG_TOTAL_SIZE);
        contexts[hint]++;
        largest[hint] = bytes > largest[hint] ? bytes : largest[hint];
    }
    buf_u32le(&writer->pending, SUMMARY_FIELDS);
    PUT_WORDS(writer, contexts[HINT_COLD] + contexts[HINT_NOT_COLD] + contexts[HINT_HOT], contexts[HINT_COLD],
              contexts[HINT_HOT], largest[HINT_COLD], largest[HINT_NOT_COLD], largest[HINT_HOT]);
    return true;
}

static bool put_section_head(struct writer *writer, struct err *err) {
    PUT_WORDS(writer, writer->version, writer->radix_at, writer->chains_at, writer->buckets_at);
    if (writer->version >= INDEXED_CALLEE_VERSION) {
        PUT_WORDS(writer, 0); /* no profile of static data */
        if (!put_summary(writer, err))
            return false;
    }
    PUT_WORDS(writer, writer->field_count);
    for (memprof_schema left = writer->schema; left;)
        buf_u64le(&writer->pending, memprof_schema_pop(&left));
    return true;
}

static void put_frames(struct writer *writer) {
    for (size_t i = 0; i < writer->memprof->frames.len; i++) {
        const struct memprof_frame *frame = &writer->memprof->frames.at[i];
        buf_u64le(&writer->pending, frame->guid);
        buf_u32le(&writer->pending, frame->line_offset);
        buf_u32le(&writer->pending, frame->column);
        buf_u8(&writer->pending, frame->inlined);
        flush_from(writer, FLUSH_BYTES);
    }
}

/* Stores all eight bytes, and leaves those past `bytes` to be overwritten. */
static uint8_t *put_number(uint8_t *at, uint64_t value, size_t bytes) {
    value = htole64(value);
    memcpy(at, &value, sizeof value);
    return at + bytes;
}

/* The word that leads from a stack's leaf to its caller, or 0 if the caller stands next to it. */
static uint32_t radix_jump(const struct writer *writer, size_t stack) {
    uint32_t callers = writer->memprof->stacks.at[stack].callers.index;
    return callers ? writer->radix_places[callers] + 1 - writer->radix_places[stack] : 0;
}

/* Writes a share of the stacks, from the last to the first. A word that is not needed is written too, and then
 * overwritten, as a branch would often be mispredicted. */
static void put_radix(struct writer *writer, size_t task) {
    const struct memprof *memprof = writer->memprof;
    size_t end = memprof->stacks.len - (task * STACKS_PER_TASK),
           first = end > STACKS_PER_TASK ? end - STACKS_PER_TASK : 1;
    uint32_t next_start =
        end < memprof->stacks.len ? writer->radix_places[end] - !!radix_jump(writer, end) : writer->radix_words;
    uint8_t *at = buf_room(&writer->pending, (3 * (end - first) * RADIX_WORD_BYTES) + WORD_BYTES);
    if (!at)
        return;
    for (size_t i = end; i-- > first;) {
        struct memprof_stack stack = memprof->stacks.at[i];
        uint32_t place = writer->radix_places[i], jump = radix_jump(writer, i);
        at = put_number(at, stack.depth, (size_t)(next_start - place - 1) * RADIX_WORD_BYTES);
        at = put_number(at, stack.leaf.index, RADIX_WORD_BYTES);
        at = put_number(at, jump, (size_t)!!jump * RADIX_WORD_BYTES);
        next_start = place - !!jump;
    }
    writer->pending.len = (size_t)(at - writer->pending.data);
}

static uint8_t *put_info(const struct writer *writer, uint8_t *at, struct memprof_info_id info) {
    struct memprof_values values = memprof_values(writer->memprof, info);
    memprof_schema left = writer->schema;
    bool is_as_stored = values.schema == left;
    for (size_t i = 0, count = writer->field_count; i < count; i++)
        at = put_number(at,
                        is_as_stored ? values.at[i] : memprof_value(writer->memprof, info, memprof_schema_pop(&left)),
                        writer->field_bytes[i]);
    return at;
}

/* What the sites refer to lies all over memory, so it is fetched for several of them at once. */
static void put_alloc_sites(struct writer *writer, const struct memprof_alloc_site *sites, size_t count) {
    const struct memprof *memprof = writer->memprof;
    for (const struct memprof_alloc_site *site = sites; site < sites + count; site++) {
        const uint64_t *info = &memprof->info_words.at[site->info.index];
        __builtin_prefetch(info);
        __builtin_prefetch(info + MIN(writer->field_count, memprof->info_words.len - site->info.index));
        __builtin_prefetch(&writer->radix_places[site->stack.index]);
    }
    uint8_t *at = buf_room(&writer->pending, (count * writer->site_bytes) + WORD_BYTES);
    if (!at)
        return;
    for (const struct memprof_alloc_site *site = sites; site < sites + count; site++)
        at = put_info(writer, put_number(at, radix_id(writer, site->stack), RADIX_WORD_BYTES), site->info);
    writer->pending.len += count * writer->site_bytes;
    flush_from(writer, FLUSH_BYTES);
}

static void put_record(struct writer *writer, const struct memprof_record *record) {
    const struct memprof *memprof = writer->memprof;
    PUT_WORDS(writer, record->guid, WORD_BYTES, record_bytes(writer, record), record->guid, record->alloc_count);
    for (size_t i = 0; i < record->alloc_count; i += SITES_AT_ONCE)
        put_alloc_sites(writer, memprof->allocs.at + record->first_alloc + i,
                        MIN(record->alloc_count - i, SITES_AT_ONCE));
    PUT_WORDS(writer, record->call_count);
    for (uint32_t i = 0; i < record->call_count; i++) {
        const struct memprof_call_site *site = &memprof->calls.at[record->first_call + i];
        buf_u32le(&writer->pending, radix_id(writer, site->stack));
        if (writer->version < INDEXED_CALLEE_VERSION)
            continue;
        PUT_WORDS(writer, site->callee_count);
        if (site->callee_count > 0)
            put_words(writer, memprof->callees.at + site->first_callee, site->callee_count);
    }
}

static bool put_head(struct writer *writer, struct err *err) {
    put_container(writer);
    if (!put_section_head(writer, err))
        return false;
    put_frames(writer);
    return true;
}

static void put_run(struct writer *writer, size_t run) {
    for (size_t i = run ? writer->run_ends.at[run - 1] : 0; i < writer->run_ends.at[run]; i++) {
        if (i == 0 || writer->items[i].key != writer->items[i - 1].key)
            buf_u16le(&writer->pending, (uint16_t)chain_length(writer, i));
        put_record(writer, &writer->memprof->records.at[writer->items[i].value]);
    }
}

static void put_tail(struct writer *writer) {
    for (uint64_t at = writer->chains_end; at < writer->buckets_at; at++)
        buf_u8(&writer->pending, 0);
    PUT_WORDS(writer, writer->bucket_count, writer->memprof->records.len);
    put_words(writer, writer->buckets, writer->bucket_count);
    PUT_WORDS(writer, 0, 0); /* no binary ids, and no vtable names */
}

struct file_pieces {
    const struct writer *writer;
    struct buf buffers[PARALLEL_MAX];
    int write_errno; /* of the first write that failed, on whichever thread */
};

static void file_pieces_deinit(struct file_pieces *pieces) {
    for (size_t worker = 0; worker < PARALLEL_MAX; worker++)
        buf_deinit(&pieces->buffers[worker]);
}

/* The head, each share of the radix array, each run of records, and the tail. */
static bool put_piece(void *context, size_t worker, size_t task, struct err *err) {
    struct file_pieces *pieces = context;
    struct writer writer = *pieces->writer;
    writer.pending = pieces->buffers[worker];
    if (task % RUNS_PER_WRITEBACK == 2)
        file_start_writeback(writer.out);
    bool ok = true;
    if (task == 0)
        ok = put_head(&writer, err);
    else if (task <= writer.radix_tasks)
        put_radix(&writer, task - 1);
    else if (task <= writer.radix_tasks + writer.run_ends.len)
        put_run(&writer, task - 1 - writer.radix_tasks);
    else
        put_tail(&writer);
    flush_from(&writer, 1);
    parallel_await_turn();
    if (!pieces->write_errno && ferror(writer.out))
        pieces->write_errno = errno;
    pieces->buffers[worker] = writer.pending;
    return ok && buf_ok(&writer.pending, err);
}

bool indexed_write(const struct memprof *memprof, unsigned version, memprof_schema schema, FILE *out, struct err *err) {
    SCOPED(writer_deinit) struct writer writer = {.memprof = memprof, .version = version, .schema = schema, .out = out};
    SCOPED(file_pieces_deinit) struct file_pieces pieces = {.writer = &writer};
    if (!lay_out(&writer, err) || !parallel_run(writer.radix_tasks + writer.run_ends.len + 2, put_piece, &pieces, err))
        return false;
    errno = pieces.write_errno;
    return true;
}
