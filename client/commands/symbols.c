#include "client/answer.h"
#include "client/command.h"
#include "client/symbol_upload.h"
#include "lib/symbols/elf_walk.h"

#include <sys/stat.h>

struct adding {
    struct connection *connection;
    json_t *files;
    size_t failures;
};

static void adding_deinit(struct adding *adding) {
    connection_close(&adding->connection);
}

/* One bad file does not keep the others from being sent; a daemon that is away does. */
static bool note_failure(struct adding *adding, struct err *err) {
    if (err_is_retryable(err->cause) || err->cause == ERR_USAGE)
        return false;
    err_spell_offset(err);
    command_say("%s", err->msg);
    adding->failures++;
    return true;
}

static bool add_file(struct adding *adding, const char *path, struct err *err) {
    struct symbol_upload sent;
    if (!symbol_upload(adding->connection, path, &sent, err))
        return note_failure(adding, err);
    return json_push(adding->files,
                     json_pack("{so ss ss sb so so}", "path", json_of_text(path), "build_id",
                               text_of_build_id(&sent.build_id).s, "symbols", symbol_quality_name(sent.quality),
                               "changed", sent.changed, "files_sent", json_of_u64(sent.files_sent), "bytes_sent",
                               json_of_u64(sent.bytes_sent)),
                     err);
}

/* A build folder is full of objects, .dwo and .dwp files, which go with their binaries or not at all. */
static bool add_found_file(void *context, const char *path, const struct elf_file *file, struct err *err) {
    if (!file)
        return note_failure(context, err);
    if (!file->is_linked)
        return true;
    if (elf_file_check_binary(file, err))
        return add_file(context, path, err);
    command_say("%s: passed over: %s", path, err->msg);
    return true;
}

static bool add_operand(struct adding *adding, const char *path, struct err *err) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return add_file(adding, path, err);
    size_t before = json_array_size(adding->files) + adding->failures;
    if (!elf_walk(path, NULL, add_found_file, adding, err))
        return false;
    if (json_array_size(adding->files) + adding->failures > before)
        return true;
    err_fill(err, ERR_NOT_FOUND, ERR_NO_OFFSET, "%s holds no program, library or debug file with a build id", path);
    return note_failure(adding, err);
}

static bool is_split_file(const char *path) {
    struct elf_file file;
    struct err unreadable;
    return elf_file_read_path(path, &file, &unreadable) && file.is_split && !file.is_linked;
}

/* The .dwo and .dwp files that a shell pattern brings with their binary have gone along with it. Alone they are
 * refused. */
static bool add_operands(struct adding *adding, const char *const *paths, size_t count, struct err *err) {
    for (size_t i = 0; i < count; i++)
        if (!is_split_file(paths[i]) && !add_operand(adding, paths[i], err))
            return false;
    for (size_t i = 0; i < count && !json_array_size(adding->files); i++)
        if (is_split_file(paths[i]) && !add_file(adding, paths[i], err))
            return false;
    return true;
}

static bool run_add(const struct command *command, const struct invocation *invocation, struct err *err) {
    if (invocation->operands.len < 2)
        return err_set(err, ERR_USAGE, "symbols add needs a FILE or DIR");
    json_auto_t *answer = json_pack("{s[] s[]}", "warnings", "files");
    SCOPED(adding_deinit) struct adding adding = {.files = json_object_get(answer, "files")};
    if (!answer)
        return err_nomem(err);
    if (!connection_open(&invocation->options, &adding.connection, err) ||
        !add_operands(&adding, invocation->operands.at + 1, invocation->operands.len - 1, err))
        return false;
    return command_print(command, invocation, answer, err) &&
           (!adding.failures ||
            err_set(err, ERR_UNSUPPORTED, "%s could not be added", text_of_many(adding.failures, "file").s));
}

static void put_quality(struct table *table, const json_t *row) {
    enum symbol_quality quality = symbol_quality_named(json_text_at(row, "symbols"));
    table_text(table, symbol_quality_name(quality));
    table_style(table, quality == SYMBOLS_DWARF ? STYLE_GOOD : STYLE_WARN);
}

static bool show_added(const json_t *files, struct err *err) {
    static const struct column columns[] = {
        {"BUILD ID", COLUMN_TEXT}, {"SYMBOLS", COLUMN_TEXT}, {"SENT", COLUMN_NUMBER}, {"FILE", COLUMN_PATH}, {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        table_text(&table, json_text_at(file, "build_id"));
        put_quality(&table, file);
        if (json_u64_at(file, "files_sent"))
            table_bytes(&table, json_number_at(file, "bytes_sent"));
        else
            table_text(&table, "held");
        table_text(&table, json_text_at(file, "path"));
    }
    return table_print(&table, err);
}

static void put_binary(struct table *table, const json_t *binary, double total_bytes) {
    const char *build_id = json_text_at(binary, "build_id"), *name = json_text_at(binary, "name");
    table_text(table, build_id[0] ? build_id : "none");
    put_quality(table, binary);
    table_bytes(table, json_number_at(binary, "bytes"));
    table_percent(table, json_number_at(binary, "bytes"), total_bytes);
    if (json_u64_at(binary, "disk_bytes"))
        table_bytes(table, json_number_at(binary, "disk_bytes"));
    else
        table_text(table, "");
    if (json_text_at(binary, "path")[0])
        name = json_text_at(binary, "path");
    table_text(table, strcmp(name, build_id) == 0 ? "" : name);
    answer_put_words(table, json_object_get(binary, "services"));
}

static bool show_binaries(const json_t *answer, bool only_missing, struct err *err) {
    static const struct column columns[] = {
        {"BUILD ID", COLUMN_TEXT},  {"SYMBOLS", COLUMN_TEXT}, {"BYTES", COLUMN_NUMBER},  {"SHARE", COLUMN_NUMBER},
        {"ON DISK", COLUMN_NUMBER}, {"FILE", COLUMN_PATH},    {"SERVICES", COLUMN_NOTE}, {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    const json_t *binaries = json_object_get(answer, "binaries");
    for (size_t i = 0; i < json_array_size(binaries); i++)
        put_binary(&table, json_array_get(binaries, i), json_number_at(answer, "total_bytes"));
    if (!json_array_size(binaries) && !json_array_size(json_object_get(answer, "warnings")))
        command_say(only_missing ? "no symbols are missing" : "there are no symbols; `symbols add FILE` sends some");
    if (!table_print(&table, err))
        return false;
    for (size_t i = 0; i < json_array_size(binaries); i++) {
        const json_t *binary = json_array_get(binaries, i);
        if (json_text_at(binary, "problem")[0] &&
            !table_line(STYLE_WARN, err, "%s: %s", json_text_at(binary, "name"), json_text_at(binary, "problem")))
            return false;
    }
    return true;
}

static bool show_symbols(const struct invocation *invocation, const json_t *answer, struct err *err) {
    const json_t *files = json_object_get(answer, "files");
    return files ? show_added(files, err) : show_binaries(answer, params_switch(&invocation->options, "missing"), err);
}

static bool run_symbols(const struct command *command, const struct invocation *invocation, struct err *err) {
    const char *verb = invocation->operands.len ? invocation->operands.at[0] : "list";
    if (strcmp(verb, "add") == 0)
        return run_add(command, invocation, err);
    if (strcmp(verb, "list") != 0 || invocation->operands.len > 1)
        return err_set(err, ERR_USAGE, "expected `symbols add FILE|DIR...` or `symbols list`");
    json_auto_t *answer = NULL;
    return command_ask(command, invocation, NULL, NULL, &answer, err) &&
           command_print(command, invocation, answer, err);
}

const struct command command_symbols = {
    .name = "symbols",
    .group = GROUP_SEND,
    .summary = "send binaries for their symbols, or list those held and missing",
    .details = "add sends programs, libraries and debug files, each with its separate debug file and .dwo files, and "
               "skips what the daemon holds already. They may come before or after the profiles. list shows each "
               "binary with the bytes of the stacks that pass through it; the options belong to list.",
    .operands = "add FILE|DIR... | list",
    .example = "memprofctl symbols add build/bin && memprofctl symbols list --missing",
    .query = "symbols",
    .run = run_symbols,
    .show = show_symbols,
};
