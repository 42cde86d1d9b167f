#include "lib/text/compact.h"

#include "lib/profile/guid.h"
#include "lib/text/compact_syntax.h"
#include "lib/text/compact_version.h"

enum { ITEM_INDENT = 0, CONTINUATION_INDENT = 2, ESCAPE_BYTES = 3 };

/* Allocation sites and call sites alike, as the tree lists them. */
struct site {
    uint32_t stack;
    uint32_t index; /* into allocs or calls */
    uint32_t record;
    bool call;
};

struct compact_writer {
    const struct memprof *memprof;
    struct line_writer writer;
    struct key_set functions; /* GUIDs in ascending order, so an id is a function's number */
    VEC(struct site) sites;
    number_list numbers, usual;
    struct buf word;
};

static void writing_deinit(struct compact_writer *job) {
    line_writer_deinit(&job->writer);
    key_set_deinit(&job->functions);
    vec_deinit(&job->sites);
    vec_deinit(&job->numbers);
    vec_deinit(&job->usual);
    buf_deinit(&job->word);
}

static bool number_functions(struct compact_writer *job, struct err *err) {
    const struct memprof *memprof = job->memprof;
    number_list *guids = &job->numbers;
    if (!vec_reserve(guids, memprof->frames.len + memprof->records.len + memprof->callees.len))
        return err_nomem(err);
    for (size_t i = 0; i < memprof->frames.len; i++)
        guids->at[guids->len++] = memprof->frames.at[i].guid;
    for (size_t i = 0; i < memprof->records.len; i++)
        guids->at[guids->len++] = memprof->records.at[i].guid;
    for (size_t i = 0; i < memprof->callees.len; i++)
        guids->at[guids->len++] = memprof->callees.at[i];
    compact_sort_numbers(guids, true);
    uint32_t id;
    for (size_t i = 0; i < guids->len; i++)
        if (!key_set_add(&job->functions, guids->at[i], &id, err))
            return false;
    return true;
}

static void put_key(struct compact_writer *job, const char *key, bool empty) {
    line_writer_break(&job->writer, 0);
    buf_printf(&job->writer.line, empty ? "%s: []" : "%s:", key);
}

static void start_line(struct compact_writer *job, uint64_t number) {
    line_writer_break(&job->writer, ITEM_INDENT);
    line_writer_put(&job->writer, "- ");
    base36_put(&job->writer.line, number);
    buf_u8(&job->writer.line, MARK_LINE);
}

/* Moves job->word to the line, or to a new one that starts with `number`. */
static void put_word(struct compact_writer *job, bool new_line, uint64_t number) {
    if (new_line || job->writer.line.len + 1 + job->word.len > LINE_WIDTH)
        start_line(job, number);
    buf_u8(&job->writer.line, ' ');
    buf_append(&job->writer.line, job->word.data, job->word.len);
    job->word.len = 0;
}

static void put_fields(struct compact_writer *job) {
    put_key(job, "fields", false);
    line_writer_put(&job->writer, " [");
    for (memprof_schema left = job->memprof->schema; left;) {
        const char *name = memprof_tags[memprof_schema_pop(&left)].name;
        buf_printf(&job->word, left ? "%s, " : "%s", name);
    }
    line_writer_fold(&job->writer, buf_bytes(&job->word), CONTINUATION_INDENT);
    line_writer_put(&job->writer, "]");
    job->word.len = 0;
}

/* No blank is left in a name, so the line can be broken anywhere, and nothing that YAML would take for its own. */
static void put_name(struct line_writer *writer, const char *name) {
    buf_u8(&writer->line, ' ');
    for (const uint8_t *at = (const uint8_t *)name; *at; at++) {
        bool escaped = *at <= ' ' || *at > '~' || strchr("%=!#:'\"", *at);
        if (writer->line.len + (escaped ? ESCAPE_BYTES : 1) > LINE_WIDTH)
            line_writer_break(writer, CONTINUATION_INDENT);
        if (escaped)
            buf_printf(&writer->line, "%c%02X", MARK_ESCAPE, *at);
        else
            buf_u8(&writer->line, *at);
    }
}

static bool has_empty_record(const struct memprof *memprof, uint64_t guid) {
    uint32_t record = memprof_find_record(memprof, guid);
    return record != ID_NONE && memprof->records.at[record].alloc_count == 0 &&
           memprof->records.at[record].call_count == 0;
}

static void put_functions(struct compact_writer *job, bool names) {
    struct buf *line = &job->writer.line;
    put_key(job, "functions", job->functions.keys.len == 0);
    for (size_t i = 0; i < job->functions.keys.len; i++) {
        uint64_t guid = job->functions.keys.at[i];
        const char *name = names ? memprof_name(job->memprof, guid) : NULL;
        bool named = name && *name;
        start_line(job, i);
        if (has_empty_record(job->memprof, guid))
            buf_printf(line, " %c", MARK_EMPTY);
        if (!named || guid_of_canonical(name) != guid) {
            buf_printf(line, " %c", MARK_GUID);
            base36_put(line, guid);
        }
        if (named)
            put_name(&job->writer, name);
    }
}

/* Zeros are left out, and so are the separators after the last number that is written. */
static void put_sparse(struct buf *word, const uint64_t *values, size_t count, char separator) {
    while (count > 0 && values[count - 1] == 0)
        count--;
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            buf_u8(word, separator);
        if (values[i])
            base36_put(word, values[i]);
    }
}

static void put_frames(struct compact_writer *job) {
    put_key(job, "frames", job->memprof->frames.len == 0);
    for (size_t i = 0; i < job->memprof->frames.len; i++) {
        const struct memprof_frame *frame = &job->memprof->frames.at[i];
        const uint64_t place[] = {0, frame->line_offset, frame->column};
        base36_put(&job->word, key_set_find(&job->functions, frame->guid));
        put_sparse(&job->word, place, COUNT_OF(place), MARK_PART);
        if (frame->inlined)
            buf_u8(&job->word, MARK_INLINED);
        put_word(job, i == 0, i);
    }
}

static int compare(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

/* Orders by all but the record. Sites that are equal here are written as one. */
static int compare_content(const struct memprof *memprof, const struct site *a, const struct site *b) {
    if (a->stack != b->stack || a->call != b->call)
        return a->stack != b->stack ? compare(a->stack, b->stack) : compare(a->call, b->call);
    if (!a->call)
        return memprof_info_compare(memprof, memprof->allocs.at[a->index].info, memprof->allocs.at[b->index].info);
    const struct memprof_call_site *x = &memprof->calls.at[a->index], *y = &memprof->calls.at[b->index];
    int order = compare(x->callee_count, y->callee_count);
    for (size_t i = 0; order == 0 && i < x->callee_count; i++)
        order = compare(memprof->callees.at[x->first_callee + i], memprof->callees.at[y->first_callee + i]);
    return order;
}

static int compare_sites(const void *left, const void *right, void *memprof) {
    const struct site *a = left, *b = right;
    int order = compare_content(memprof, a, b);
    return order ? order : compare(a->record, b->record);
}

static bool order_sites(struct compact_writer *job, struct err *err) {
    const struct memprof *memprof = job->memprof;
    if (!vec_reserve(&job->sites, memprof->allocs.len + memprof->calls.len + 1))
        return err_nomem(err);
    for (uint32_t i = 0; i < memprof->allocs.len; i++)
        job->sites.at[job->sites.len++] =
            (struct site){memprof->allocs.at[i].stack.index, i, memprof->allocs.at[i].record, false};
    for (uint32_t i = 0; i < memprof->calls.len; i++)
        job->sites.at[job->sites.len++] =
            (struct site){memprof->calls.at[i].stack.index, i, memprof->calls.at[i].record, true};
    qsort_r(job->sites.at, job->sites.len, sizeof *job->sites.at, compare_sites, (void *)memprof);
    return true;
}

/* Turns the GUIDs in job->numbers into the functions' numbers, and spells them. */
static void put_function_list(struct compact_writer *job) {
    for (size_t i = 0; i < job->numbers.len; i++)
        job->numbers.at[i] = key_set_find(&job->functions, job->numbers.at[i]);
    base36_put_list(&job->word, job->numbers.at, job->numbers.len);
}

static void spell_values(struct compact_writer *job, struct memprof_info_id info) {
    uint64_t values[TAG_END];
    size_t count = 0;
    for (memprof_schema left = job->memprof->schema; left;)
        values[count++] = memprof_value(job->memprof, info, memprof_schema_pop(&left));
    buf_u8(&job->word, MARK_ALLOC);
    put_sparse(&job->word, values, count, ',');
}

static bool spell_callees(struct compact_writer *job, const struct memprof_call_site *call, struct err *err) {
    buf_u8(&job->word, MARK_CALL);
    job->numbers.len = 0;
    for (size_t i = 0; i < call->callee_count; i++)
        if (!vec_push(&job->numbers, job->memprof->callees.at[call->first_callee + i]))
            return err_nomem(err);
    if (call->callee_count > 0)
        put_function_list(job);
    return true;
}

/* Spells the site at *next together with those that differ from it only in their record, and steps past them. */
static bool spell_site(struct compact_writer *job, size_t *next, struct err *err) {
    const struct memprof *memprof = job->memprof;
    const struct site *site = &job->sites.at[*next];
    if (!site->call)
        spell_values(job, memprof->allocs.at[site->index].info);
    else if (!spell_callees(job, &memprof->calls.at[site->index], err))
        return false;
    number_list *holders = &job->numbers;
    holders->len = 0;
    for (; *next < job->sites.len && compare_content(memprof, site, &job->sites.at[*next]) == 0; ++*next)
        if (!vec_push(holders, memprof->records.at[job->sites.at[*next].record].guid))
            return err_nomem(err);
    if (!compact_usual_holders(memprof, (struct memprof_stack_id){site->stack}, site->call, &job->usual, err))
        return false;
    if (holders->len != job->usual.len || memcmp(holders->at, job->usual.at, holders->len * sizeof *holders->at) != 0) {
        buf_u8(&job->word, MARK_HOLDERS);
        put_function_list(job);
    }
    return true;
}

/* The stacks are in depth-first order already. A line runs down one branch. */
static bool put_tree(struct compact_writer *job, struct err *err) {
    const struct memprof *memprof = job->memprof;
    put_key(job, "tree", job->sites.len == 0);
    size_t next = 0;
    for (uint32_t id = 1; id < memprof->stacks.len; id++) {
        const struct memprof_stack *stack = &memprof->stacks.at[id];
        base36_put(&job->word, stack->leaf.index);
        put_word(job, stack->depth == 1 || stack->callers.index != id - 1, stack->depth - 1);
        while (next < job->sites.len && job->sites.at[next].stack == id) {
            if (!spell_site(job, &next, err))
                return false;
            put_word(job, false, stack->depth);
        }
    }
    return true;
}

bool compact_write(const struct memprof *memprof, bool names, FILE *out, struct err *err) {
    SCOPED(writing_deinit) struct compact_writer job = {.memprof = memprof, .writer.out = out};
    if (!number_functions(&job, err) || !order_sites(&job, err))
        return false;
    line_writer_put(&job.writer, "---");
    compact_put_version(&job.writer, COMPACT_KEY);
    put_fields(&job);
    put_functions(&job, names);
    put_frames(&job);
    if (!put_tree(&job, err))
        return false;
    compact_put_end(&job.writer);
    return buf_ok(&job.word, err) && line_writer_finish(&job.writer, err);
}
