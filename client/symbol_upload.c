#include "client/symbol_upload.h"

#include "client/command.h"
#include "lib/base/file.h"
#include "lib/symbols/elf_file.h"
#include "lib/symbols/job.h"

#include <sys/stat.h>

struct transfer {
    struct connection *connection;
    const char *program_path; /* as the user gave it */
    struct symbol_upload result;
    bool has_program;             /* the daemon has more than a separate debug file */
    struct key_set missing_parts; /* that it lacks */
};

static void transfer_deinit(struct transfer *transfer) {
    key_set_deinit(&transfer->missing_parts);
}

static bool ask_what_is_held(struct transfer *transfer, struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    json_auto_t *answer = NULL;
    if (!params_add(&params, "build-id", text_of_build_id(&transfer->result.build_id).s, err) ||
        !transfer->connection->query(transfer->connection, "held", &params, NULL, &answer, err))
        return false;
    transfer->result.quality = symbol_quality_named(json_text_at(answer, "symbols"));
    transfer->has_program = json_is_true(json_object_get(answer, "has_program"));
    key_set_deinit(&transfer->missing_parts);
    transfer->missing_parts = (struct key_set){0};
    const json_t *parts = json_object_get(answer, "missing_parts");
    for (size_t i = 0; i < json_array_size(parts); i++) {
        uint32_t id;
        if (!key_set_add(&transfer->missing_parts, strtoull(json_text_at(json_array_get(parts, i), "id"), NULL, 16),
                         &id, err))
            return false;
    }
    return true;
}

static bool send_file(struct transfer *transfer, const char *path, bool is_part, struct err *err) {
    struct symbol_upload *result = &transfer->result;
    SCOPED(fd_scoped) int fd = -1;
    struct stat status;
    if (!elf_file_open(path, &fd, err))
        return false;
    if (fstat(fd, &status) != 0)
        return err_errno(err, "cannot examine %s", path);
    struct payload payload = {.fd = fd, .len = (uint64_t)status.st_size};
    json_auto_t *answer = NULL;
    if (!transfer->connection->send_symbols(transfer->connection, path_base(path), is_part ? &result->build_id : NULL,
                                            &payload, &answer, err))
        return err_prefix(err, "%s", path);
    result->quality = symbol_quality_named(json_text_at(answer, "symbols"));
    result->changed |= json_is_true(json_object_get(answer, "changed"));
    result->files_sent++;
    result->bytes_sent += payload.len;
    return true;
}

/* Finds the parts, and lowers the file's quality if its DWARF is of no use. */
static bool inspect(const struct transfer *transfer, const char *path, struct elf_file *file, struct inspection *found,
                    struct err *err) {
    char real[PATH_MAX];
    if (!realpath(path, real))
        return err_errno(err, "cannot open %s", path);
    struct job job = JOB_INIT(JOB_INSPECT, real);
    job.own_binary_path = real;
    job.table_paths[0] = transfer->program_path;
    if (!job_inspect(&job, found, err))
        return err_prefix(err, "%s", path);
    file->quality = inspection_quality(found, file);
    return true;
}

static bool send_parts(struct transfer *transfer, const struct part_list *parts, struct err *err) {
    SCOPED(string_set_deinit) struct string_set sent = {0}; /* one file can hold several units */
    if (!ask_what_is_held(transfer, err))
        return false;
    for (size_t i = 0; i < parts->items.len; i++) {
        const struct part *part = &parts->items.at[i];
        size_t sent_before = sent.items.len;
        uint32_t id;
        if (!part->found[0] || key_set_find(&transfer->missing_parts, part->id) == ID_NONE)
            continue;
        if (!string_set_add(&sent, part->found, strlen(part->found), &id, err) ||
            (id == sent_before && !send_file(transfer, part->found, true, err)))
            return false;
    }
    return true;
}

static bool offer(struct transfer *transfer, const char *path, struct elf_file file, struct err *err) {
    const struct symbol_upload *held = &transfer->result;
    SCOPED(inspection_deinit) struct inspection found = {0};
    if (file.quality == SYMBOLS_DWARF && held->quality < SYMBOLS_DWARF && !inspect(transfer, path, &file, &found, err))
        return false;
    if (elf_file_is_wanted(&file, held->quality, transfer->has_program) && !send_file(transfer, path, false, err))
        return false;
    if (held->quality == SYMBOLS_PARTIAL && found.parts.items.len && !send_parts(transfer, &found.parts, err))
        return false;
    if (found.reply.verdict != VERDICT_FINE && held->quality < SYMBOLS_DWARF)
        command_say("warning: %s: %s", path, found.reply.problem);
    return true;
}

bool symbol_upload(struct connection *connection, const char *path, struct symbol_upload *out, struct err *err) {
    struct elf_file file, debug;
    char debug_path[PATH_MAX];
    if (!elf_file_read_binary(path, &file, err))
        return false;
    SCOPED(transfer_deinit) struct transfer transfer = {
        .connection = connection, .program_path = path, .result.build_id = file.build_id};
    if (!ask_what_is_held(&transfer, err) || !offer(&transfer, path, file, err))
        return false;
    if (transfer.result.quality < SYMBOLS_DWARF && elf_file_find_debug(path, &file, debug_path, &debug) &&
        !offer(&transfer, debug_path, debug, err))
        return false;
    *out = transfer.result;
    return true;
}
