/* Taking a file in. */
#include "lib/symbols/elf_file.h"
#include "lib/symbols/state.h"

#include <unistd.h>

/* One file on its way into a holding, whose claim the caller has. */
struct arrival {
    struct symbols *symbols;
    int fd;
    const char *name;
    struct elf_file file;
    struct holding holding;
    struct file_draft copy;
    uint64_t content;
    bool changed;
};

static void arrival_deinit(struct arrival *arrival) {
    file_draft_deinit(&arrival->copy);
    if (arrival->holding.folder[0]) /* goes only if a failed first arrival left it empty */
        rmdir(arrival->holding.folder);
    holding_deinit(&arrival->holding);
}

/* The symbolizer reads the copy, so it never sees where the file came from or what lies beside it. */
static bool draft_copy(struct arrival *arrival, enum job_kind kind, struct job *job, struct err *err) {
    struct file_draft *copy = &arrival->copy;
    char path[PATH_MAX];
    if (!file_make_folders(arrival->holding.folder, 0777, err) || !holding_file_path(&arrival->holding, 0, path, err) ||
        !file_draft_init(copy, path, err) || !held_file_hash(arrival->fd, copy->stream, &arrival->content, err) ||
        !file_flush(copy->stream, arrival->holding.folder, err))
        return false;
    *job = (struct job)JOB_INIT(kind, copy->temporary);
    symbols_limit(arrival->symbols, job);
    return holding_file_path(&arrival->holding, arrival->content, copy->path, err);
}

static bool commit(struct arrival *arrival, struct err *err) {
    arrival->changed = true; /* also after a failure, which may come when the index is already in place */
    return file_draft_commit(&arrival->copy, err) && file_sync_folder(arrival->symbols->dir, err) &&
           holding_save(&arrival->holding, err);
}

static bool is_better(const struct holding *holding, enum role role, enum symbol_quality quality) {
    return quality > holding->files[role].quality && quality > holding->files[ROLE_PROGRAM].quality;
}

static bool add_binary(struct arrival *arrival, struct err *err) {
    struct holding *holding = &arrival->holding;
    enum role role = arrival->file.has_code ? ROLE_PROGRAM : ROLE_DEBUG;
    enum symbol_quality quality = arrival->file.quality;
    SCOPED(inspection_deinit) struct inspection found = {.reply.problem = ""};
    struct job job;
    if (!is_better(holding, role, quality))
        return true;
    if (!draft_copy(arrival, JOB_INSPECT, &job, err) || (quality == SYMBOLS_DWARF && !job_inspect(&job, &found, err)))
        return false;
    quality = inspection_quality(&found, &arrival->file);
    if (!is_better(holding, role, quality))
        return true;

    holding->files[role] = (struct held_file){.quality = quality, .content = arrival->content, .name = arrival->name};
    if (holding->files[ROLE_DEBUG].quality <= holding->files[ROLE_PROGRAM].quality)
        holding->files[ROLE_DEBUG] = (struct held_file){.name = ""};
    if (holding_best(holding) == role) {
        holding->has_dwarf = found.has_dwarf;
        holding->damage = found.reply.problem;
        /* Parts were held only if the old file's DWARF proved damaged, and the damage may have been theirs. */
        vec_deinit(&holding->parts.items);
        holding->parts = found.parts;
        found.parts = (struct part_list){0};
    }
    struct err left_for_later;
    if (!commit(arrival, err))
        return false;
    holding_sweep(holding, &left_for_later);
    return true;
}

static bool identify_part(struct arrival *arrival, struct key_set *ids, struct err *err) {
    SCOPED(job_reply_deinit) struct job_reply reply = {0};
    SCOPED(vec_scoped) struct part_list parts = {0};
    struct job job;
    uint32_t id;
    if (!draft_copy(arrival, JOB_IDENTIFY, &job, err))
        return false;
    if (!arrival->file.is_split)
        return key_set_add(ids, part_id_of_shared(&arrival->file.build_id), &id, err);
    if (!job_run(&job, NULL, &reply, err) || !part_list_read(&reply.body, &parts, err))
        return false;
    if (reply.verdict == VERDICT_DAMAGED)
        return err_set(err, ERR_MALFORMED, "%s", reply.problem);
    for (size_t i = 0; i < parts.items.len; i++)
        if (!key_set_add(ids, parts.items.at[i].id, &id, err))
            return false;
    return true;
}

static bool add_part(struct arrival *arrival, const struct build_id *binary, struct err *err) {
    struct holding *holding = &arrival->holding;
    SCOPED(key_set_deinit) struct key_set ids = {0};
    if (!holding_quality(holding))
        return err_set(err, ERR_NOT_FOUND, "its binary, %s, must be sent first", text_of_build_id(binary).s);
    if (!identify_part(arrival, &ids, err))
        return false;
    bool belongs = false, needed = false;
    for (size_t i = 0; i < holding->parts.items.len; i++) {
        struct part *part = &holding->parts.items.at[i];
        if (key_set_find(&ids, part->id) == ID_NONE)
            continue;
        belongs = true;
        if (!part->content) {
            part->content = arrival->content;
            needed = true;
        }
    }
    if (!belongs)
        return err_set(err, ERR_UNSUPPORTED, "it is no part of this build of %s", holding_name(holding));
    return !needed || commit(arrival, err);
}

bool symbols_add(struct symbols *symbols, int fd, const char *name, const struct build_id *part_of,
                 struct symbols_added *out, struct err *err) {
    if (!symbols->dir)
        return err_set(err, ERR_USAGE, "there is no folder to keep symbols in");
    char base[NAME_MAX + 1];
    snprintf(base, sizeof base, "%s", path_base(name));
    SCOPED(claim_end) struct claim claim = {0};
    SCOPED(arrival_deinit) struct arrival arrival = {.symbols = symbols, .fd = fd, .name = base};
    if (!elf_file_read(fd, &arrival.file, err) || (!part_of && !elf_file_check_binary(&arrival.file, err)))
        return false;
    const struct build_id *build_id = part_of ? part_of : &arrival.file.build_id;
    if (!claim_begin(symbols, build_id, NULL, &claim, err) ||
        (!holding_load(symbols->dir, build_id, &arrival.holding, err) && err->cause != ERR_DAMAGED))
        return false;
    bool ok = part_of ? add_part(&arrival, build_id, err) : add_binary(&arrival, err);
    if (arrival.changed)
        symbols_changed(symbols, build_id);
    if (ok)
        *out = (struct symbols_added){*build_id, holding_quality(&arrival.holding), arrival.changed};
    return ok;
}
