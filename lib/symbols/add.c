/* Taking a file in. */
#include "lib/symbols/elf_file.h"
#include "lib/symbols/state.h"
#include "lib/symbols/symbols.h"

#include <unistd.h>

/* One file on its way into a stored build, whose lock the caller has. */
struct incoming_file {
    struct symbols *symbols;
    int fd;
    const char *name;
    struct elf_file file;
    struct stored_build build;
    struct file_draft copy;
    uint64_t content;
    bool changed;
};

static void incoming_file_deinit(struct incoming_file *incoming) {
    file_draft_deinit(&incoming->copy);
    if (incoming->build.folder[0]) /* goes only if a failed first arrival left it empty */
        rmdir(incoming->build.folder);
    stored_build_deinit(&incoming->build);
}

/* The symbolizer reads the copy, so it never sees where the file came from or what lies beside it. */
static bool draft_copy(struct incoming_file *incoming, enum job_kind kind, struct job *job, struct err *err) {
    struct file_draft *copy = &incoming->copy;
    char path[PATH_MAX];
    if (!file_make_folders(incoming->build.folder, 0777, err) ||
        !stored_build_file_path(&incoming->build, 0, path, err) || !file_draft_init(copy, path, err) ||
        !stored_file_hash(incoming->fd, copy->stream, &incoming->content, err) ||
        !file_flush(copy->stream, incoming->build.folder, err))
        return false;
    *job = (struct job)JOB_INIT(kind, copy->temporary);
    symbols_limit(incoming->symbols, job);
    return stored_build_file_path(&incoming->build, incoming->content, copy->path, err);
}

static bool commit(struct incoming_file *incoming, struct err *err) {
    incoming->changed = true; /* also after a failure, which may come when the index is already in place */
    return file_draft_commit(&incoming->copy, err) && file_sync_folder(incoming->symbols->dir, err) &&
           stored_build_save(&incoming->build, err);
}

static bool is_better(const struct stored_build *build, enum role role, enum symbol_quality quality) {
    return quality > build->files[role].quality && quality > build->files[ROLE_PROGRAM].quality;
}

static bool add_binary(struct incoming_file *incoming, struct err *err) {
    struct stored_build *build = &incoming->build;
    enum role role = incoming->file.has_code ? ROLE_PROGRAM : ROLE_DEBUG;
    enum symbol_quality quality = incoming->file.quality;
    SCOPED(inspection_deinit) struct inspection found = {.reply.problem = ""};
    struct job job;
    if (!is_better(build, role, quality))
        return true;
    if (!draft_copy(incoming, JOB_INSPECT, &job, err) || (quality == SYMBOLS_DWARF && !job_inspect(&job, &found, err)))
        return false;
    quality = inspection_quality(&found, &incoming->file);
    if (!is_better(build, role, quality))
        return true;

    build->files[role] = (struct stored_file){.quality = quality, .content = incoming->content, .name = incoming->name};
    if (build->files[ROLE_DEBUG].quality <= build->files[ROLE_PROGRAM].quality)
        build->files[ROLE_DEBUG] = (struct stored_file){.name = ""};
    if (stored_build_best(build) == role) {
        build->has_dwarf = found.has_dwarf;
        build->damage = found.reply.problem;
        /* Parts were held only if the old file's DWARF proved damaged, and the damage may have been theirs. */
        vec_deinit(&build->parts.items);
        build->parts = found.parts;
        found.parts = (struct part_list){0};
    }
    struct err left_for_later;
    if (!commit(incoming, err))
        return false;
    stored_build_sweep(build, &left_for_later);
    return true;
}

static bool identify_part(struct incoming_file *incoming, struct key_set *ids, struct err *err) {
    SCOPED(job_reply_deinit) struct job_reply reply = {0};
    SCOPED(vec_scoped) struct part_list parts = {0};
    struct job job;
    uint32_t id;
    if (!draft_copy(incoming, JOB_IDENTIFY, &job, err))
        return false;
    if (!incoming->file.is_split)
        return key_set_add(ids, part_id_of_shared(&incoming->file.build_id), &id, err);
    if (!job_run(&job, NULL, &reply, err) || !part_list_read(&reply.body, &parts, err))
        return false;
    if (reply.verdict == VERDICT_DAMAGED)
        return err_set(err, ERR_MALFORMED, "%s", reply.problem);
    for (size_t i = 0; i < parts.items.len; i++)
        if (!key_set_add(ids, parts.items.at[i].id, &id, err))
            return false;
    return true;
}

static bool add_part(struct incoming_file *incoming, const struct build_id *binary, struct err *err) {
    struct stored_build *build = &incoming->build;
    SCOPED(key_set_deinit) struct key_set ids = {0};
    if (!stored_build_quality(build))
        return err_set(err, ERR_NOT_FOUND, "its binary, %s, must be sent first", text_of_build_id(binary).s);
    if (!identify_part(incoming, &ids, err))
        return false;
    bool belongs = false, needed = false;
    for (size_t i = 0; i < build->parts.items.len; i++) {
        struct part *part = &build->parts.items.at[i];
        if (key_set_find(&ids, part->id) == ID_NONE)
            continue;
        belongs = true;
        if (!part->content) {
            part->content = incoming->content;
            needed = true;
        }
    }
    if (!belongs)
        return err_set(err, ERR_UNSUPPORTED, "it is no part of this build of %s", stored_build_name(build));
    return !needed || commit(incoming, err);
}

bool symbols_add(struct symbols *symbols, int fd, const char *name, const struct build_id *part_of,
                 struct symbols_added *out, struct err *err) {
    if (!symbols->dir)
        return err_set(err, ERR_USAGE, "there is no folder to keep symbols in");
    char base[NAME_MAX + 1];
    snprintf(base, sizeof base, "%s", path_base(name));
    SCOPED(build_lock_release) struct build_lock lock = {0};
    SCOPED(incoming_file_deinit) struct incoming_file incoming = {.symbols = symbols, .fd = fd, .name = base};
    if (!elf_file_read(fd, &incoming.file, err) || (!part_of && !elf_file_check_binary(&incoming.file, err)))
        return false;
    const struct build_id *build_id = part_of ? part_of : &incoming.file.build_id;
    if (!build_lock_acquire(symbols, build_id, NULL, &lock, err) ||
        (!stored_build_load(symbols->dir, build_id, &incoming.build, err) && err->cause != ERR_DAMAGED))
        return false;
    bool ok = part_of ? add_part(&incoming, build_id, err) : add_binary(&incoming, err);
    if (incoming.changed)
        symbols_changed(symbols, build_id);
    if (ok)
        *out = (struct symbols_added){*build_id, stored_build_quality(&incoming.build), incoming.changed};
    return ok;
}
