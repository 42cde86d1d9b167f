/* From a table's locations to frames: the cache first, and the symbolizer for the rest. */
#include "lib/base/times.h"
#include "lib/symbols/batch.h"
#include "lib/symbols/elf_file.h"
#include "lib/symbols/lender.h"
#include "lib/symbols/state.h"
#include "lib/symbols/symbols.h"

#include <inttypes.h>

struct module_work {
    VEC(uint32_t) locations; /* its addresses and offsets */
    bool has_offsets;
    struct build_id build_id; /* the module's own, or that of the file which was found by its name */
    bool has_namesake;
    struct answers answers;
};

struct symbol_resolution {
    struct symbols *symbols;
    const struct stack_table *table;
    const atomic_bool *cancelled;
    struct frames *out;
    struct module_work *modules; /* by module id */
    uint32_t *address_ids;       /* by location id: into its module's answers, or ID_NONE */
};

/* One module's turn, under its claim. */
struct turn {
    const struct symbol_resolution *resolution;
    const struct build_id *build_id;
    struct module_work *work;
    struct stored_build build;
    enum symbol_quality quality;
    struct buf problem;
};

static void resolution_deinit(struct symbol_resolution *resolution) {
    for (size_t i = 0; resolution->modules && i < resolution->table->modules.len; i++) {
        vec_deinit(&resolution->modules[i].locations);
        answers_deinit(&resolution->modules[i].answers);
    }
    free(resolution->modules);
    free(resolution->address_ids);
}

static void turn_deinit(struct turn *turn) {
    stored_build_deinit(&turn->build);
    buf_deinit(&turn->problem);
}

/* Keeps the first problem, and the lowest quality. */
static void note_problem(struct turn *turn, enum symbol_quality at_most, const char *problem) {
    if (!turn->problem.len)
        buf_printf(&turn->problem, "%s", problem);
    if (turn->quality > at_most)
        turn->quality = at_most;
}

static bool want_addresses(struct turn *turn, struct err *err) {
    const struct symbol_resolution *resolution = turn->resolution;
    SCOPED(vec_scoped) struct code_map map = {0};
    const char *program = turn->build.files[ROLE_PROGRAM].path;
    if (turn->work->has_offsets && !program[0]) {
        note_problem(turn, SYMBOLS_NONE, "a separate debug file cannot place file offsets; add the program itself too");
    } else if (turn->work->has_offsets && !code_map_read(program, &map, err)) {
        if (err_is_retryable(err->cause))
            return false;
        note_problem(turn, SYMBOLS_NONE, err->msg);
    }
    for (size_t i = 0; i < turn->work->locations.len; i++) {
        uint32_t id = turn->work->locations.at[i];
        const struct location *location = &resolution->table->locations.at[id];
        uint64_t address = location->address;
        if ((location->kind == LOCATION_ADDRESS || code_map_address(&map, location->address, &address)) &&
            !answers_want(&turn->work->answers, address, &resolution->address_ids[id], err))
            return false;
    }
    return true;
}

/* Lowers the file's quality on disk, so that senders are asked for it again and a sound copy replaces it. */
static void record_damage(struct turn *turn, const char *problem) {
    struct stored_build *build = &turn->build;
    note_problem(turn, SYMBOLS_DYNAMIC, problem);
    if (!build->folder[0] || build->damage[0])
        return;
    build->files[stored_build_best(build)].quality = SYMBOLS_DYNAMIC;
    build->damage = problem;
    struct err found_again_next_time;
    stored_build_save(build, &found_again_next_time);
    build->damage = "";
}

/* Reads the DWARF, unless that has lately crashed or passed a limit. *done tells whether there is a reply. */
static bool try_dwarf(struct turn *turn, const struct job *job, struct job_reply *reply, bool *done, struct err *err) {
    struct symbols *symbols = turn->resolution->symbols;
    char problem[PROBLEM_MAX_BYTES];
    if (!backoff_is_active(symbols, turn->build_id, BACKOFF_DWARF, problem)) {
        int64_t start_ms = time_monotonic_ms();
        if ((*done = job_run(job, turn->resolution->cancelled, reply, err)))
            return true;
        bool crashed = err->cause == ERR_MALFORMED;
        if (!crashed && err->cause != ERR_LIMIT)
            return false;
        snprintf(problem, sizeof problem, "%s%.200s", crashed ? "its DWARF is damaged: " : "", err->msg);
        if (crashed)
            record_damage(turn, problem);
        job_reply_deinit(reply);
        if (!backoff_start(symbols, turn->build_id, BACKOFF_DWARF, time_monotonic_ms() - start_ms, problem, err))
            return false;
    }
    note_problem(turn, SYMBOLS_TABLE, problem);
    return true;
}

/* Leaves *reply empty if not even the symbol tables can be read. *lasting tells whether it is worth caching. */
static bool ask_symbolizer(struct turn *turn, struct job job, struct job_reply *reply, bool *lasting, struct err *err) {
    symbols_limit(turn->resolution->symbols, &job);
    if (!try_dwarf(turn, &job, reply, lasting, err))
        return false;
    if (*lasting && reply->verdict == VERDICT_DAMAGED)
        record_damage(turn, reply->problem);
    if (*lasting && reply->verdict == VERDICT_PARTS_MISSING)
        note_problem(turn, SYMBOLS_PARTIAL, reply->problem);
    if (*lasting || !job.dwarf_path[0])
        return true;
    job.dwarf_path = "";
    if (job_run(&job, turn->resolution->cancelled, reply, err))
        return true;
    job_reply_deinit(reply);
    return err->cause == ERR_MALFORMED || err->cause == ERR_LIMIT;
}

static bool find_frames(struct turn *turn, struct err *err) {
    const struct stored_build *build = &turn->build;
    struct answers *answers = &turn->work->answers;
    struct string_set *strings = &turn->resolution->out->strings;
    char cache[PATH_MAX] = "";
    uint64_t cache_end = 0;
    if (build->folder[0] && (!path_format(cache, err, "%s/" STORED_BUILD_CACHE, build->folder) ||
                             !batch_cache_read(cache, build->stamp, answers, strings, &cache_end, err)))
        return false;

    SCOPED(vec_scoped) VEC(uint64_t) unknown = {0};
    for (size_t id = 0; id < answers->items.len; id++)
        if (!answers->items.at[id].known && !vec_push(&unknown, answers->addresses.keys.at[id]))
            return err_nomem(err);
    if (!unknown.len)
        return true;
    qsort(unknown.at, unknown.len, sizeof *unknown.at, compare_addresses);
    struct job job = stored_build_job(build, JOB_RESOLVE);
    job.addresses = unknown.at;
    job.address_count = unknown.len;

    SCOPED(job_reply_deinit) struct job_reply reply = {0};
    bool lasting = false;
    if (!ask_symbolizer(turn, job, &reply, &lasting, err))
        return false;
    if (!cursor_left(&reply.body))
        return true;
    struct bytes batch = {reply.body.base + reply.body.pos, cursor_left(&reply.body)};
    if (!answers_read(answers, batch, strings, err))
        return false;
    /* Damage that was found just now is not yet in the stamp, which a sound copy of the file would have again. */
    if (cache[0] && lasting && (reply.verdict != VERDICT_DAMAGED || build->damage[0]))
        batch_cache_append(cache, build->stamp, cache_end, batch);
    return true;
}

static bool describe_module(struct turn *turn, const struct module *module, struct err *err) {
    struct frames *out = turn->resolution->out;
    char search_problem[PROBLEM_MAX_BYTES];
    if (backoff_is_active(turn->resolution->symbols, turn->build_id, BACKOFF_SEARCH, search_problem))
        note_problem(turn, turn->quality, search_problem);
    if (turn->work->has_namesake)
        note_problem(turn, turn->quality,
                     "the file of that name is another build, or the selection holds dumps of several builds");
    if (!buf_ok(&turn->problem, err))
        return false;
    struct build_id_text hex = text_of_build_id(&module->build_id);
    struct module_symbols described = {path_base(module->path), turn->quality, (const char *)turn->problem.data};
    if (!described.name[0] && stored_build_name(&turn->build))
        described.name = stored_build_name(&turn->build);
    if (!described.name[0])
        described.name = module->build_id.len ? hex.s : "[unknown]";
    return string_set_keep(&out->strings, &described.name, err) &&
           string_set_keep(&out->strings, &described.problem, err) &&
           (vec_push(&out->modules, described) || err_nomem(err));
}

static bool resolve_module(const struct symbol_resolution *resolution, size_t id, struct err *err) {
    const struct module *module = &resolution->table->modules.at[id];
    SCOPED(build_lock_release) struct build_lock lock = {0};
    SCOPED(turn_deinit) struct turn turn = {.resolution = resolution, .work = &resolution->modules[id]};
    turn.build_id = &turn.work->build_id;
    bool has_work = turn.build_id->len && turn.work->locations.len;
    if ((has_work && !build_lock_acquire(resolution->symbols, turn.build_id, resolution->cancelled, &lock, err)) ||
        !symbols_load(resolution->symbols, turn.build_id, &turn.build, err))
        return false;
    turn.quality = stored_build_quality(&turn.build);
    stored_build_explain(&turn.build, &turn.problem);
    if (has_work && turn.quality && (!want_addresses(&turn, err) || !find_frames(&turn, err)))
        return false;
    return describe_module(&turn, module, err);
}

static bool sort_locations(struct symbol_resolution *resolution, struct err *err) {
    const struct stack_table *table = resolution->table;
    resolution->modules = calloc(table->modules.len + 1, sizeof *resolution->modules);
    resolution->address_ids = reallocarray(NULL, table->locations.len + 1, sizeof *resolution->address_ids);
    if (!resolution->modules || !resolution->address_ids)
        return err_nomem(err);
    for (uint32_t id = 0; id < table->locations.len; id++) {
        const struct location *location = &table->locations.at[id];
        resolution->address_ids[id] = ID_NONE;
        if ((location->kind != LOCATION_ADDRESS && location->kind != LOCATION_OFFSET) || location->module == ID_NONE)
            continue;
        struct module_work *work = &resolution->modules[location->module];
        work->has_offsets |= location->kind == LOCATION_OFFSET;
        if (!vec_push(&work->locations, id))
            return err_nomem(err);
    }
    return true;
}

/* Gives each module the build id to go by. */
static bool find_build_ids(const struct symbol_resolution *resolution, struct err *err) {
    const struct stack_table *table = resolution->table;
    SCOPED(vec_scoped) VEC(struct sought_file) files = {0};
    SCOPED(vec_scoped) VEC(struct module_work *) seekers = {0};
    SCOPED(vec_scoped) VEC(struct search_target) targets = {0};
    for (size_t id = 0; id < table->modules.len; id++) {
        struct module_work *work = &resolution->modules[id];
        struct sought_file file;
        work->build_id = table->modules.at[id].build_id;
        if (sought_file_init(&file, table, &table->modules.at[id], work->locations.at, work->locations.len) &&
            (!vec_push(&files, file) || !vec_push(&seekers, work)))
            return err_nomem(err);
    }
    if (!symbols_match_names(resolution->symbols, files.at, files.len, err))
        return false;
    for (size_t i = 0; i < files.len; i++) {
        uint64_t key = hash64(files.at[i].path, strlen(files.at[i].path), 0);
        if (!vec_push(&targets, (struct search_target){build_id_of(&key, sizeof key), true, &files.at[i]}))
            return err_nomem(err);
    }
    if (targets.len && !symbols_search(resolution->symbols, targets.at, targets.len, resolution->cancelled, err))
        return false;
    for (size_t i = 0; i < files.len; i++) {
        seekers.at[i]->build_id = files.at[i].found;
        seekers.at[i]->has_namesake = files.at[i].has_namesake && !files.at[i].found.len;
    }
    return true;
}

static bool search(const struct symbol_resolution *resolution, struct err *err) {
    SCOPED(vec_scoped) VEC(struct search_target) targets = {0};
    for (size_t id = 0; id < resolution->table->modules.len; id++) {
        const struct module_work *work = &resolution->modules[id];
        struct search_target target = {.build_id = work->build_id, .needs_offsets = work->has_offsets};
        if (target.build_id.len && work->locations.len && !vec_push(&targets, target))
            return err_nomem(err);
    }
    return symbols_search(resolution->symbols, targets.at, targets.len, resolution->cancelled, err);
}

/* The one frame of a location that came with names, or that nothing is known of. */
static bool add_plain_frame(const struct location *location, struct frames *out, struct err *err) {
    char made_up[NAME_MAX + sizeof "+0x0123456789abcdef"];
    struct frame frame = {.function = made_up, .file = "", .origin = FRAME_UNKNOWN};
    if (location->kind == LOCATION_NAMED) {
        frame = (struct frame){.file = location->file, .line = location->line, .origin = FRAME_NAMED};
        frame.function = location->function;
    } else if (location->kind == LOCATION_FRAME) {
        frame = (struct frame){.file = "", .guid = location->address, .origin = FRAME_IMPORTED};
        frame.line_offset = location->line;
        frame.function = location->function[0] ? location->function : made_up;
        snprintf(made_up, sizeof made_up, "0x%016" PRIx64, location->address);
    } else if (location->module == ID_NONE) {
        snprintf(made_up, sizeof made_up, "0x%" PRIx64, location->address);
    } else {
        snprintf(made_up, sizeof made_up, "%.*s+0x%" PRIx64, NAME_MAX, out->modules.at[location->module].name,
                 location->address);
    }
    frame.column = location->column;
    frame.inlined = location->inlined;
    return string_set_keep(&out->strings, &frame.function, err) && string_set_keep(&out->strings, &frame.file, err) &&
           (vec_push(&out->items, frame) || err_nomem(err));
}

static bool add_chain(const struct symbol_resolution *resolution, uint32_t id, struct err *err) {
    const struct location *location = &resolution->table->locations.at[id];
    struct frames *out = resolution->out;
    if (location->kind == LOCATION_MARK)
        return true;
    if (resolution->address_ids[id] == ID_NONE)
        return add_plain_frame(location, out, err);
    const struct answers *answers = &resolution->modules[location->module].answers;
    struct batch_answer answer = answers->items.at[resolution->address_ids[id]];
    if (!answer.count)
        return add_plain_frame(location, out, err);
    if (!vec_reserve(&out->items, answer.count))
        return err_nomem(err);
    memcpy(out->items.at + out->items.len, answers->frames.at + answer.first, answer.count * sizeof *out->items.at);
    out->items.len += answer.count;
    return true;
}

bool symbols_resolve(struct symbols *symbols, const struct stack_table *table, const atomic_bool *cancelled,
                     struct frames *out, struct err *err) {
    SCOPED(resolution_deinit) struct symbol_resolution resolution = {
        .symbols = symbols, .table = table, .cancelled = cancelled, .out = out};
    if (!sort_locations(&resolution, err) || !find_build_ids(&resolution, err) || !search(&resolution, err))
        return false;
    size_t most_frames = table->locations.len;
    for (size_t id = 0; id < table->modules.len; most_frames += resolution.modules[id++].answers.frames.len)
        if (!resolve_module(&resolution, id, err))
            return false;
    if (!vec_reserve(&out->chain_ends, table->locations.len) || !vec_reserve(&out->items, most_frames))
        return err_nomem(err);
    for (uint32_t id = 0; id < table->locations.len; id++) {
        if (!add_chain(&resolution, id, err))
            return false;
        out->chain_ends.at[out->chain_ends.len++] = out->items.len;
    }
    return (!symbol_lender || symbol_lender->frames(symbol_lender->context, table, out, err)) &&
           frames_share_names(out, table, err);
}
