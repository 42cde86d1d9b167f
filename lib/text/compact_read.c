#include "lib/text/compact.h"

#include "lib/base/text.h"
#include "lib/profile/guid.h"
#include "lib/text/compact_syntax.h"
#include "lib/text/compact_version.h"

#include <ctype.h>
#include <inttypes.h>

enum key { KEY_VERSION, KEY_FIELDS, KEY_FUNCTIONS, KEY_FRAMES, KEY_TREE, KEY_END };

static const char *const key_names[] = {COMPACT_KEY, "fields", "functions", "frames", "tree", COMPACT_END_KEY};
static const struct yaml_keys root_keys = {"compact text", key_names, COUNT_OF(key_names), 1U << KEY_VERSION};

struct compact_reader {
    struct yaml_reader reader;
    struct memprof *memprof;
    uint64_t max_bytes, used_bytes;
    enum key key;
    bool complete;
    enum memprof_tag fields[TAG_END];
    size_t field_count;
    number_list functions; /* GUIDs */
    VEC(struct memprof_frame_id) frames;
    VEC(struct memprof_stack_id) branch; /* the current stack and its callers, by depth less one */
    number_list callees, holders;
    struct buf name;
};

static void reading_deinit(struct compact_reader *job) {
    yaml_reader_deinit(&job->reader);
    vec_deinit(&job->functions);
    vec_deinit(&job->frames);
    vec_deinit(&job->branch);
    vec_deinit(&job->callees);
    vec_deinit(&job->holders);
    buf_deinit(&job->name);
}

static bool take_field(struct compact_reader *job, const char *name, struct err *err) {
    for (enum memprof_tag tag = TAG_ALLOC_COUNT; tag < TAG_END; tag++) {
        if (strcmp(memprof_tags[tag].name, name) != 0)
            continue;
        if (job->memprof->schema & TAG_BIT(tag))
            return err_set(err, ERR_MALFORMED, "fields has %s twice", name);
        job->memprof->schema |= TAG_BIT(tag);
        job->fields[job->field_count++] = tag;
        return true;
    }
    return err_set(err, ERR_MALFORMED, "unknown field \"%.40s\"", name);
}

static bool take_line_number(struct cursor *text, uint64_t *number, struct err *err) {
    return base36_take(text, "the number that starts a line", UINT32_MAX, number, err) &&
           (base36_skip(text, MARK_LINE) || base36_expected(text, "\">\"", err)) && base36_end_word(text, err);
}

/* Items are numbered by position, so a lost or repeated line would otherwise change every later one's meaning. */
static bool take_position(struct cursor *text, size_t position, struct err *err) {
    uint64_t number;
    return take_line_number(text, &number, err) &&
           (number == position ||
            err_set(err, ERR_MALFORMED, "a line is missing or repeated: %zu items come before this one, not %" PRIu64,
                    position, number));
}

static bool take_escape(struct cursor *text, uint8_t *byte, struct err *err) {
    char digits[3] = "";
    memcpy(digits, text->base + text->pos, cursor_left(text) < 2 ? 0 : 2);
    *byte = (uint8_t)strtoul(digits, NULL, 16);
    if (!isxdigit((uint8_t)digits[0]) || !isxdigit((uint8_t)digits[1]) || *byte == 0)
        return base36_expected(text, "two hexadecimal digits other than 00", err);
    text->pos += 2;
    return true;
}

static bool take_name(struct cursor *text, struct buf *name, struct err *err) {
    name->len = 0;
    while (cursor_left(text) > 0) {
        bool blank = base36_at_word_end(text);
        uint8_t byte = text->base[text->pos++];
        if (byte == MARK_ESCAPE && !take_escape(text, &byte, err))
            return false;
        if (!blank)
            buf_u8(name, byte);
    }
    buf_u8(name, '\0');
    return buf_ok(name, err);
}

static bool take_function(struct compact_reader *job, struct cursor *text, struct err *err) {
    if (!take_position(text, job->functions.len, err))
        return false;
    bool empty_record = base36_skip(text, MARK_EMPTY);
    if (empty_record && !base36_end_word(text, err))
        return false;
    uint64_t guid = 0;
    bool has_guid = base36_skip(text, MARK_GUID);
    if (has_guid && !(base36_take(text, "a GUID", UINT64_MAX, &guid, err) && base36_end_word(text, err)))
        return false;
    if (!take_name(text, &job->name, err))
        return false;
    const char *name = (const char *)job->name.data;
    if (!has_guid && !*name)
        return base36_expected(text, "a name or a GUID", err);
    if (!has_guid)
        guid = guid_of_canonical(name);
    uint32_t record;
    return (!*name || memprof_add_name(job->memprof, guid, name, err)) &&
           (!empty_record || memprof_add_record(job->memprof, guid, &record, err)) &&
           (vec_push(&job->functions, guid) || err_nomem(err));
}

static bool take_index(struct cursor *text, const char *what, size_t count, uint64_t *out, struct err *err) {
    if (count == 0)
        return err_set(err, ERR_MALFORMED, "%s is used before any is listed", what);
    return base36_take(text, what, count - 1, out, err);
}

/* A number that is left out is 0. */
static bool take_sparse(struct cursor *text, const char *what, uint64_t max, uint64_t *out, struct err *err) {
    *out = 0;
    return cursor_left(text) == 0 || !isalnum(text->base[text->pos]) || base36_take(text, what, max, out, err);
}

static bool take_frame(struct compact_reader *job, struct cursor *text, struct err *err) {
    uint64_t function, line_offset = 0, column = 0;
    if (!take_index(text, "a function", job->functions.len, &function, err) ||
        (base36_skip(text, MARK_PART) && !take_sparse(text, "a line offset", UINT32_MAX, &line_offset, err)) ||
        (base36_skip(text, MARK_PART) && !take_sparse(text, "a column", UINT32_MAX, &column, err)))
        return false;
    struct memprof_frame frame = {.guid = job->functions.at[function],
                                  .line_offset = (uint32_t)line_offset,
                                  .column = (uint32_t)column,
                                  .inlined = base36_skip(text, MARK_INLINED)};
    struct memprof_frame_id id;
    return memprof_add_frame(job->memprof, &frame, &id, err) && (vec_push(&job->frames, id) || err_nomem(err));
}

static bool take_frames(struct compact_reader *job, struct cursor *text, struct err *err) {
    if (!take_position(text, job->frames.len, err))
        return false;
    while (cursor_left(text) > 0)
        if (!take_frame(job, text, err) || !base36_end_word(text, err))
            return false;
    return true;
}

static struct memprof_stack_id current_stack(const struct compact_reader *job) {
    return job->branch.len ? job->branch.at[job->branch.len - 1] : MEMPROF_NO_CALLERS;
}

static bool take_function_list(struct compact_reader *job, struct cursor *text, number_list *guids, struct err *err) {
    if (!base36_take_list(text, "a function", job->functions.len - 1, guids, err))
        return false;
    for (size_t i = 0; i < guids->len; i++)
        guids->at[i] = job->functions.at[guids->at[i]];
    return true;
}

static bool take_holders(struct compact_reader *job, struct cursor *text, bool call_site, struct err *err) {
    if (base36_skip(text, MARK_HOLDERS))
        return take_function_list(job, text, &job->holders, err);
    return compact_usual_holders(job->memprof, current_stack(job), call_site, &job->holders, err);
}

static bool charge_sites(struct compact_reader *job, size_t site_bytes, struct err *err) {
    unsigned __int128 bytes = (unsigned __int128)job->holders.len * site_bytes;
    if (bytes > job->max_bytes - job->used_bytes)
        return err_set(err, ERR_LIMIT, "the sites take more than max-dump-size, %s",
                       text_of_bytes((double)job->max_bytes).s);
    job->used_bytes += (uint64_t)bytes;
    return true;
}

static bool take_values(struct compact_reader *job, struct cursor *text, struct memprof_info_id *id, struct err *err) {
    struct memprof_info info = {0};
    for (size_t i = 0; i < job->field_count && (i == 0 || base36_skip(text, ',')); i++) {
        enum memprof_tag tag = job->fields[i];
        if (!take_sparse(text, memprof_tags[tag].name, memprof_tag_max(tag), &info.values[tag], err))
            return false;
    }
    if (!base36_at_word_end(text) && text->base[text->pos] != MARK_HOLDERS)
        return base36_expected(text, "no more values than there are fields", err);
    return memprof_add_info(job->memprof, job->memprof->schema, &info, id, err);
}

static bool take_alloc_site(struct compact_reader *job, struct cursor *text, struct err *err) {
    struct memprof_info_id info;
    if (!take_values(job, text, &info, err) || !take_holders(job, text, false, err) ||
        !charge_sites(job, sizeof(struct memprof_alloc_site), err))
        return false;
    uint32_t record;
    for (size_t i = 0; i < job->holders.len; i++)
        if (!memprof_add_record(job->memprof, job->holders.at[i], &record, err) ||
            !memprof_add_alloc_site(job->memprof, record, current_stack(job), info, err))
            return false;
    return true;
}

static bool take_call_site(struct compact_reader *job, struct cursor *text, struct err *err) {
    number_list *callees = &job->callees;
    callees->len = 0;
    bool has_callees = !base36_at_word_end(text) && text->base[text->pos] != MARK_HOLDERS;
    if ((has_callees && !take_function_list(job, text, callees, err)) || !take_holders(job, text, true, err) ||
        !charge_sites(job, sizeof(struct memprof_call_site) + (callees->len * sizeof *callees->at), err))
        return false;
    uint32_t record;
    for (size_t i = 0; i < job->holders.len; i++)
        if (!memprof_add_record(job->memprof, job->holders.at[i], &record, err) ||
            !memprof_add_call_site(job->memprof, record, current_stack(job), callees->at, callees->len, err))
            return false;
    return true;
}

static bool take_tree_word(struct compact_reader *job, struct cursor *text, struct err *err) {
    if (job->branch.len > 0 && base36_skip(text, MARK_ALLOC))
        return take_alloc_site(job, text, err);
    if (job->branch.len > 0 && base36_skip(text, MARK_CALL))
        return take_call_site(job, text, err);
    uint64_t frame;
    struct memprof_stack_id stack;
    return take_index(text, "a frame", job->frames.len, &frame, err) &&
           memprof_extend_stack(job->memprof, current_stack(job), &job->frames.at[frame], 1, &stack, err) &&
           (vec_push(&job->branch, stack) || err_nomem(err));
}

static bool take_branch(struct compact_reader *job, struct cursor *text, struct err *err) {
    uint64_t depth;
    if (!take_line_number(text, &depth, err))
        return false;
    if (depth > job->branch.len)
        return err_set(err, ERR_MALFORMED, "the line keeps %" PRIu64 " frames of a stack that has %zu", depth,
                       job->branch.len);
    job->branch.len = depth;
    while (cursor_left(text) > 0)
        if (!take_tree_word(job, text, err) || !base36_end_word(text, err))
            return false;
    return true;
}

static bool take_line(struct compact_reader *job, struct bytes line, struct err *err) {
    struct cursor text = cursor_over(line);
    switch (job->key) {
    case KEY_FIELDS:
        return take_field(job, (const char *)line.data, err);
    case KEY_FUNCTIONS:
        return take_function(job, &text, err);
    case KEY_FRAMES:
        return take_frames(job, &text, err);
    default:
        return take_branch(job, &text, err);
    }
}

static bool take_item(void *context, struct err *err) {
    struct compact_reader *job = context;
    struct bytes line;
    return yaml_reader_scalar(&job->reader, "an item", &line, err) &&
           (take_line(job, line, err) || yaml_reader_blame(&job->reader, err)) && yaml_reader_next(&job->reader, err);
}

static bool take_section(void *context, size_t key, struct err *err) {
    struct compact_reader *job = context;
    job->key = (enum key)key;
    job->complete = key == KEY_END;
    if (key == KEY_VERSION)
        return compact_take_version(&job->reader, err);
    if (key == KEY_END)
        return compact_take_end(&job->reader, err);
    return yaml_reader_sequence(&job->reader, key_names[key], take_item, job, err);
}

bool compact_read(struct text_input input, uint64_t max_bytes, struct memprof *out, struct err *err) {
    SCOPED(reading_deinit) struct compact_reader job = {.memprof = out, .max_bytes = max_bytes};
    bool closed;
    return yaml_reader_init(&job.reader, input, err) &&
           yaml_reader_mapping(&job.reader, &root_keys, take_section, &job, err) &&
           (job.complete || compact_cut_off(&job.reader, err)) && yaml_reader_finish(&job.reader, &closed, err) &&
           memprof_sort(out, err);
}
