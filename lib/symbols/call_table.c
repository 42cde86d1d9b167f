#include "lib/symbols/call_table.h"

#include "lib/symbols/lender.h"
#include "lib/symbols/state.h"

enum { LAYOUT_VERSION = 4 };

void call_table_deinit(struct call_table *table) {
    file_content_deinit(&table->cache);
    free(table->reply);
    *table = (struct call_table){0};
}

static bool read_list(struct cursor *c, size_t item_bytes, const void **at, size_t *len, struct err *err) {
    uint64_t count;
    const uint8_t *items;
    if (!cursor_count(c, "count of calls", item_bytes, &count, err) ||
        !cursor_take(c, "calls", count * item_bytes, &items, err))
        return false;
    *at = items;
    *len = count;
    return true;
}

#define READ_LIST(list) read_list(&c, sizeof *out->list.at, (const void **)&out->list.at, &out->list.len, err)

/* The bytes are aligned for the items. */
static bool read_lists(struct bytes bytes, struct call_table *out, struct err *err) {
    struct cursor c = cursor_over(bytes);
    out->whole = bytes;
    return READ_LIST(instructions) && READ_LIST(calls) && READ_LIST(bodies) && READ_LIST(sources);
}

/* The cache is a checksum and the table. It starts from the stamp, so a table of other files fails it. */
static uint64_t checksum_of(struct bytes table, const struct stored_build *build) {
    return hash64(table.data, table.len, build->stamp + build->files[ROLE_PROGRAM].content + LAYOUT_VERSION);
}

static bool read_cache(const char *path, const struct stored_build *build, struct call_table *out) {
    struct err missed;
    if (file_load(path, &out->cache, &missed) && out->cache.bytes.len >= sizeof(uint64_t)) {
        struct bytes table = {out->cache.bytes.data + sizeof(uint64_t), out->cache.bytes.len - sizeof(uint64_t)};
        if (load_u64le(out->cache.bytes.data) == checksum_of(table, build) && read_lists(table, out, &missed))
            return true;
    }
    call_table_deinit(out);
    return false;
}

/* A binary that the symbolizer cannot get through has an empty table, which is not kept. */
static bool ask(struct symbols *symbols, const struct stored_build *build, const char *cache,
                const atomic_bool *cancelled, struct call_table *out, struct err *err) {
    SCOPED(job_reply_deinit) struct job_reply reply = {0};
    struct job job = stored_build_job(build, JOB_CALLS);
    symbols_limit(symbols, &job);
    if (!job_run(&job, cancelled, &reply, err))
        return err->cause == ERR_MALFORMED || err->cause == ERR_LIMIT;
    struct bytes table = {reply.body.base + reply.body.pos, cursor_left(&reply.body)};
    struct buf kept = {0};
    buf_u64le(&kept, checksum_of(table, build));
    buf_append(&kept, table.data, table.len);
    out->reply = kept.data;
    if (!buf_ok(&kept, err) || !read_lists((struct bytes){kept.data + sizeof(uint64_t), table.len}, out, err))
        return false;
    struct err costs_only_time;
    if (cache[0])
        file_replace(cache, buf_bytes(&kept), &costs_only_time);
    return true;
}

static bool borrow(const struct build_id *build_id, struct call_table *out, struct err *err) {
    struct buf lent = {0};
    bool ok = symbol_lender->calls(symbol_lender->context, build_id, &lent, err);
    out->reply = lent.data;
    return ok && (!lent.len || read_lists(buf_bytes(&lent), out, err));
}

bool call_table_load(struct symbols *symbols, const struct build_id *build_id, const atomic_bool *cancelled,
                     struct call_table *out, struct err *err) {
    SCOPED(build_lock_release) struct build_lock lock = {0};
    SCOPED(stored_build_deinit) struct stored_build build = {0};
    char cache[PATH_MAX] = "";
    if (!build_id->len)
        return true;
    if (!build_lock_acquire(symbols, build_id, cancelled, &lock, err) ||
        !symbols_load(symbols, build_id, &build, err) ||
        (build.folder[0] && !path_format(cache, err, "%s/" STORED_BUILD_CALLS, build.folder)))
        return false;
    if (!build.has_dwarf) {
        build_lock_release(&lock);
        lock = (struct build_lock){0};
        return !symbol_lender || borrow(build_id, out, err);
    }
    return (cache[0] && read_cache(cache, &build, out)) || ask(symbols, &build, cache, cancelled, out, err);
}

const struct call_instruction *call_table_instruction(const struct call_table *table, uint64_t address) {
    const struct call_instruction *found = vec_floor(&table->instructions, address);
    return found && found->address == address ? found : NULL;
}

const struct function_body *call_table_body(const struct call_table *table, uint64_t guid) {
    const struct function_body *found = vec_floor(&table->bodies, guid);
    return found && found->guid == guid ? found : NULL;
}

struct source_calls call_table_calls_of(const struct call_table *table, uint64_t guid) {
    const struct source_call *last = vec_floor(&table->calls, guid);
    struct source_calls calls = {0};
    for (size_t end = last ? (size_t)(last - table->calls.at) + 1 : 0; end && table->calls.at[end - 1].caller == guid;)
        calls = (struct source_calls){&table->calls.at[--end], calls.count + 1};
    return calls;
}

struct source_calls source_calls_to(struct source_calls all, uint64_t callee) {
    struct source_calls some = {0};
    for (size_t i = 0; i < all.count; i++)
        if (all.at[i].callee == callee && !some.count++)
            some.at = &all.at[i];
    return some;
}

const struct source_call *source_calls_at(struct source_calls calls, uint32_t line_offset, uint32_t column) {
    for (size_t i = 0; i < calls.count; i++)
        if (calls.at[i].line_offset == (line_offset & LINE_OFFSET_MASK) && calls.at[i].column == column)
            return &calls.at[i];
    return NULL;
}

uint64_t call_table_source_key(const struct frame *frame) {
    return hash64(frame->file_md5, strlen(frame->file_md5), 0);
}

bool call_table_has_source(const struct call_table *table, const struct frame *frame) {
    const uint64_t *found = frame->file_md5 ? vec_floor(&table->sources, call_table_source_key(frame)) : NULL;
    return found && *found == call_table_source_key(frame);
}
