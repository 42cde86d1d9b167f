#include "docs/generate/manual.h"

#include "lib/base/file.h"

#include <ctype.h>

void manual_deinit(struct manual *manual) {
    for (size_t i = 0; i < manual->commands.len; i++)
        vec_deinit(&manual->commands.at[i].options);
    vec_deinit(&manual->commands);
    vec_deinit(&manual->program.options);
}

bool manual_add_options(manual_options *options, const struct param_spec *specs, struct err *err) {
    for (; specs->name; specs++)
        if (!vec_push(options, (struct manual_option){.spec = *specs}))
            return err_nomem(err);
    return true;
}

enum offer manual_offer_for_value(const struct param_spec *spec) {
    if (spec->choices)
        return OFFER_WORDS;
    if (strcmp(spec->name, "service") == 0 || strcmp(spec->name, "base-service") == 0)
        return OFFER_SERVICES;
    return manual_offer_for_operands(spec->value);
}

enum offer manual_offer_for_operands(const char *operands) {
    static const char *const files[] = {"FILE", "PATH", "ELF", "INPUT", "COMMAND"};
    for (size_t i = 0; operands && i < COUNT_OF(files); i++)
        if (strstr(operands, files[i]))
            return OFFER_FILES;
    return operands && strstr(operands, "DIR") ? OFFER_FOLDERS : OFFER_NOTHING;
}

void manual_put_verbs(const char *operands, FILE *out) {
    for (const char *form = operands; form && islower((unsigned char)*form);) {
        fprintf(out, "%s%.*s", form == operands ? "" : " ", (int)strcspn(form, " "), form);
        form = strstr(form, " | ");
        form = form ? form + strlen(" | ") : NULL;
    }
}

void manual_put_script(const struct manual *manual, const char *name, FILE *out) {
    static const char placeholder[] = "PROGRAM";
    const char *text = "";
#define FILE_ROW(file_name, content) text = strcmp(file_name, name) == 0 ? (content) : text;
#include "completion_files.inc"
#undef FILE_ROW
    for (const char *at; (at = strstr(text, placeholder)); text = at + strlen(placeholder))
        fprintf(out, "%.*s%s", (int)(at - text), text, manual->program.name);
    fputs(text, out);
}

static bool write_page(const struct manual *manual, const struct manual_command *command, const char *folder,
                       struct err *err) {
    bool is_program = command == &manual->program;
    char path[PATH_MAX];
    if (!path_format(path, err, "%s/%s%s%s.%s", folder, manual->program.name, is_program ? "" : "-",
                     is_program ? "" : command->name, manual->section))
        return false;
    SCOPED(stream_scoped) FILE *out = fopen(path, "we");
    if (!out)
        return err_errno(err, "cannot write %s", path);
    roff_write(manual, command, out);
    return file_flush(out, path, err);
}

static bool write_script(const struct manual *manual, void (*write)(const struct manual *, FILE *), const char *folder,
                         const char *prefix, struct err *err) {
    SCOPED(file_draft_deinit) struct file_draft draft = {0};
    char path[PATH_MAX];
    if (!path_format(path, err, "%s/%s%s", folder, prefix, manual->program.name) || !file_draft_init(&draft, path, err))
        return false;
    write(manual, draft.stream);
    return file_draft_commit(&draft, err);
}

/* The build takes the script for bash, which is last, as the sign that all is there. */
static bool write_all(const struct manual *manual, const char *folder, struct err *err) {
    char pages[PATH_MAX];
    if (!path_format(pages, err, "%s/man", folder) || !file_make_folders(pages, 0755, err))
        return false;
    for (size_t i = 0; i < manual->commands.len; i++)
        if (!write_page(manual, &manual->commands.at[i], pages, err))
            return false;
    return write_page(manual, &manual->program, pages, err) && write_script(manual, zsh_write, folder, "_", err) &&
           write_script(manual, bash_write, folder, "", err);
}

int manual_main(int argc, char **argv, bool (*describe)(struct manual *manual, struct err *err)) {
    SCOPED(manual_deinit) struct manual manual = {0};
    struct err err;
    if ((argc == 2 || err_set(&err, ERR_USAGE, "name one folder")) && describe(&manual, &err) &&
        write_all(&manual, argv[1], &err))
        return EXIT_SUCCESS;
    fprintf(stderr, "%s\n", err.msg);
    return EXIT_FAILURE;
}
