#include "lib/fleet/names.h"

#include "lib/fleet/sums.h"
#include "lib/select/listing.h"
#include "lib/symbols/call_table.h"

static bool is_code(const struct location *location) {
    return (location->kind == LOCATION_ADDRESS || location->kind == LOCATION_OFFSET) && location->module != ID_NONE;
}

static void code_module(struct coder *c, struct module_symbols *module) {
    code_text(c, &module->name);
    CODE(c, module->quality, SYMBOLS_DWARF);
    code_text(c, &module->problem);
}

static void code_frame(struct coder *c, struct frame *frame) {
    code_text(c, &frame->function);
    code_text(c, &frame->file);
    code_text(c, &frame->file_md5);
    frame->file_md5 = frame->file_md5 && frame->file_md5[0] ? frame->file_md5 : NULL;
    CODE(c, frame->guid, UINT64_MAX);
    CODE(c, frame->line, UINT32_MAX);
    CODE(c, frame->line_offset, UINT32_MAX);
    CODE(c, frame->column, UINT32_MAX);
    CODE(c, frame->inlined, true);
    CODE(c, frame->origin, FRAME_DWARF);
}

/* Copies the code locations of the modules that are `wanted`. ids[i] becomes the copy's id of location i, or ID_NONE.
 */
static bool copy_locations(const struct stack_table *table, const bool *wanted, struct stack_table *out, uint32_t *ids,
                           struct err *err) {
    for (size_t i = 0; i < table->locations.len; i++) {
        struct location location = table->locations.at[i];
        ids[i] = ID_NONE;
        if (!is_code(&location) || !wanted[location.module])
            continue;
        const struct module *module = &table->modules.at[location.module];
        if (!stack_table_add_module(out, &module->build_id, module->path, &location.module, err) ||
            !stack_table_add_location(out, &location, &ids[i], err))
            return false;
    }
    return true;
}

struct module_search {
    const struct stack_table *table;
    bool *known;
};

static bool note_known(void *context, const struct module_row *row, struct err *err) {
    const struct module_search *search = context;
    (void)err;
    for (size_t i = 0; i < search->table->modules.len; i++) {
        const struct module *module = &search->table->modules.at[i];
        search->known[i] |= build_id_compare(&module->build_id, &row->build_id) == 0 &&
                            (module->build_id.len || strcmp(module->path, row->path) == 0);
    }
    return true;
}

/* The arguments are a table of locations. For each, the answer has its count of frames, which is 0 if nothing is known,
 * and then its module's symbols and the frames. An asker cannot have this daemon search for files that neither its
 * profiles nor its symbols name. */
static bool serve_frames(struct serving *serving, struct err *err) {
    SCOPED(partial_deinit) struct partial asked = {0};
    SCOPED(stack_table_deinit) struct stack_table own = {0};
    SCOPED(frames_deinit) struct frames frames = {0};
    const struct stack_table *table = &asked.profile.stacks;
    if (!partial_read(&serving->arguments, &asked, err) || !coder_end(&serving->arguments, err))
        return false;
    SCOPED(free_scoped) bool *known = calloc(table->modules.len + 1, sizeof *known);
    SCOPED(free_scoped) uint32_t *ids = calloc(table->locations.len + 1, sizeof *ids);
    if (!known || !ids)
        return err_nomem(err);
    for (size_t i = 0; i < table->modules.len; i++)
        known[i] = table->modules.at[i].build_id.len &&
                   symbols_quality(serving->host->symbols, &table->modules.at[i].build_id);
    if (!store_list_modules(serving->reader, note_known, &(struct module_search){table, known}, err) ||
        !copy_locations(table, known, &own, ids, err) ||
        !symbols_resolve(serving->host->symbols, &own, serving->host->cancelled, &frames, err))
        return false;
    for (size_t i = 0; i < table->locations.len; i++) {
        struct module_symbols *module = ids[i] == ID_NONE ? NULL : &frames.modules.at[own.locations.at[ids[i]].module];
        struct frame_chain chain = module && module->quality ? frames_at(&frames, ids[i]) : (struct frame_chain){0};
        code_count(&serving->answer, chain.count);
        if (module && chain.count)
            code_module(&serving->answer, module);
        for (size_t k = 0; k < chain.count; k++) {
            struct frame frame = chain.frames[k];
            code_frame(&serving->answer, &frame);
        }
    }
    return true;
}

const struct peer_call call_frames = {"frames", serve_frames};

static bool keep_frame(struct frames *frames, struct frame frame, struct err *err) {
    return string_set_keep(&frames->strings, &frame.function, err) &&
           string_set_keep(&frames->strings, &frame.file, err) &&
           (!frame.file_md5 || string_set_keep(&frames->strings, &frame.file_md5, err)) &&
           (vec_push(&frames->items, frame) || err_nomem(err));
}

/* Reads one location. If the peer has better symbols than `held`, it appends the frames and replaces *module. */
static bool read_chain(struct coder *c, enum symbol_quality held, struct module_symbols *module, struct frames *frames,
                       struct err *err) {
    struct module_symbols theirs = {0};
    size_t count = code_count(c, 0);
    if (count)
        code_module(c, &theirs);
    bool is_better = theirs.quality > held;
    for (; count > 0 && !c->failed; count--) {
        struct frame frame = {0};
        code_frame(c, &frame);
        if (is_better && !keep_frame(frames, frame, err))
            return false;
    }
    if (is_better)
        *module = theirs;
    return !is_better || (string_set_keep(&frames->strings, &module->name, err) &&
                          string_set_keep(&frames->strings, &module->problem, err));
}

/* Lays the chains out anew, with the peer's where those are better. The asked locations are in the table's order. */
static bool take_better(struct coder *c, const struct stack_table *table, const uint32_t *ids, struct frames *frames,
                        struct err *err) {
    SCOPED(frames_deinit) struct frames old = {.items = frames->items, .chain_ends = frames->chain_ends};
    frames->items = (typeof(frames->items)){0};
    frames->chain_ends = (typeof(frames->chain_ends)){0};
    SCOPED(free_scoped) enum symbol_quality *held = calloc(frames->modules.len + 1, sizeof *held);
    if (!held)
        return err_nomem(err);
    for (size_t i = 0; i < frames->modules.len; i++)
        held[i] = frames->modules.at[i].quality;
    for (uint32_t i = 0; i < table->locations.len; i++) {
        uint32_t module = table->locations.at[i].module;
        size_t start = frames->items.len;
        if (ids[i] != ID_NONE && !read_chain(c, held[module], &frames->modules.at[module], frames, err))
            return false;
        struct frame_chain chain = frames->items.len == start ? frames_at(&old, i) : (struct frame_chain){0};
        for (size_t k = 0; k < chain.count; k++)
            if (!vec_push(&frames->items, chain.frames[k]))
                return err_nomem(err);
        if (!vec_push(&frames->chain_ends, frames->items.len))
            return err_nomem(err);
    }
    return true;
}

static void list_asked_peers(struct fleet *fleet, struct member_answers *out) {
    FOR_EACH_MEMBER (member, &fleet->members)
        if (member->url && member->was_asked)
            out->at[out->count++].member = member;
}

static bool lend_frames(void *context, const struct stack_table *table, struct frames *frames, struct err *err) {
    struct fleet *fleet = context;
    SCOPED(member_answers_deinit) struct member_answers answers = {0};
    SCOPED(partial_deinit) struct partial asked = {0};
    SCOPED(buf_deinit) struct buf arguments = {0};
    struct coder c = coder_writing(&arguments);
    list_asked_peers(fleet, &answers);
    if (!answers.count)
        return true;
    SCOPED(free_scoped) bool *lacking = calloc(table->modules.len + 1, sizeof *lacking);
    SCOPED(free_scoped) uint32_t *ids = calloc(table->locations.len + 1, sizeof *ids);
    if (!lacking || !ids)
        return err_nomem(err);
    for (size_t i = 0; i < table->modules.len; i++)
        lacking[i] = frames->modules.at[i].quality < SYMBOLS_DWARF;
    if (!copy_locations(table, lacking, &asked.profile.stacks, ids, err))
        return false;
    if (!asked.profile.stacks.locations.len)
        return true;
    partial_write(&c, &asked);
    if (!fleet_call_once(fleet, &call_frames, &(struct selection)SELECTION_INIT, &arguments, &answers, err))
        return false;
    FOR_EACH_ANSWER (answer, &answers)
        if (!take_better(&answer->c, table, ids, frames, err) || !fleet_accept(fleet, answer, err))
            return false;
    return true;
}

static bool serve_calls(struct serving *serving, struct err *err) {
    SCOPED(call_table_deinit) struct call_table table = {0};
    struct build_id build_id = {0};
    code_build_id(&serving->arguments, &build_id);
    if (!coder_end(&serving->arguments, err) ||
        !call_table_load(serving->host->symbols, &build_id, serving->host->cancelled, &table, err))
        return false;
    buf_append(serving->answer.out, table.whole.data, table.whole.len);
    return true;
}

const struct peer_call call_calls = {"calls", serve_calls};

static bool lend_calls(void *context, const struct build_id *build_id, struct buf *out, struct err *err) {
    struct fleet *fleet = context;
    SCOPED(member_answers_deinit) struct member_answers answers = {0};
    SCOPED(buf_deinit) struct buf arguments = {0};
    struct coder c = coder_writing(&arguments);
    struct build_id sent = *build_id;
    code_build_id(&c, &sent);
    list_asked_peers(fleet, &answers);
    if (!fleet_call(fleet, &call_calls, &(struct selection)SELECTION_INIT, &arguments, &answers, err))
        return false;
    FOR_EACH_ANSWER (answer, &answers) {
        if (answer->body.len > out->len) {
            struct buf smaller = *out;
            *out = answer->body;
            answer->body = smaller;
        }
    }
    return true;
}

struct symbol_lender fleet_lender(struct fleet *fleet) {
    return (struct symbol_lender){lend_frames, lend_calls, fleet};
}
