/* Completion for zsh: the tables that complete.zsh reads, and then that file. */
#include "docs/generate/manual.h"

/* Inside single quotes, and with a backslash before each of `special`. */
static void put(const char *text, const char *special, FILE *out) {
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", out);
        else
            fprintf(out, "%s%c", strchr(special, *text) ? "\\" : "", *text);
    }
}

static void put_action(const struct manual *manual, enum offer offer, const char *const *words, FILE *out) {
    static const char *const actions[] = {
        [OFFER_NOTHING] = " ", [OFFER_FILES] = "_files", [OFFER_FOLDERS] = "_files -/"};
    if (offer == OFFER_SERVICES) {
        fprintf(out, ":_%s_services'", manual->program.name);
    } else if (offer == OFFER_WORDS) {
        fputs(":(", out);
        for (size_t i = 0; words && words[i]; i++) {
            fputs(i ? " " : "", out);
            put(words[i], ":", out);
        }
        fputs(")'", out);
    } else {
        fprintf(out, ":%s'", actions[offer]);
    }
}

/* `name` has its dashes, and `joint` says how a value may follow it. */
static void put_option(const struct manual *manual, const struct param_spec *spec, const char *name, char joint,
                       FILE *out) {
    fprintf(out, "            '%s%s%.*s[", spec->repeats ? "*" : "", name, spec->value != NULL, &joint);
    put(spec->help, "\\[]:", out);
    fputs(spec->value ? "]:" : "]'", out);
    if (spec->value) {
        put(spec->value, ":", out);
        put_action(manual, manual_offer_for_value(spec), spec->choices, out);
    }
    fputc('\n', out);
}

static void put_options(const struct manual *manual, const manual_options *options, FILE *out) {
    fputs("        specs+=(\n", out);
    for (size_t i = 0; i < options->len; i++) {
        const struct param_spec *spec = &options->at[i].spec;
        char name[BUFSIZ];
        snprintf(name, sizeof name, "--%s", spec->name);
        put_option(manual, spec, name, '=', out);
        if (spec->letter)
            put_option(manual, spec, (char[]){'-', spec->letter, '\0'}, '+', out);
    }
}

static void put_operands(const struct manual *manual, const char *operands, FILE *out) {
    if (strstr(operands, " | ")) {
        fputs("            '1:action:(", out);
        manual_put_verbs(operands, out);
        fputs(")'\n", out);
    }
    fprintf(out, "            '%s:", strstr(operands, "...") ? "*" : "");
    put(operands, ":", out);
    put_action(manual, manual_offer_for_operands(operands), NULL, out);
    fputc('\n', out);
}

void zsh_write(const struct manual *manual, FILE *out) {
    const char *program = manual->program.name;
    fprintf(out, "#compdef %s\n\n_%s_tables() {\n    case $1 in\n    '')\n", program, program);
    put_options(manual, &manual->program.options, out);
    fputs("        )\n        subcommands=(\n", out);
    for (size_t i = 0; i < manual->commands.len; i++) {
        fprintf(out, "            '%s:", manual->commands.at[i].name);
        put(manual->commands.at[i].summary, "", out);
        fputs("'\n", out);
    }
    fputs("        )\n        ;;\n", out);
    for (size_t i = 0; i < manual->commands.len; i++) {
        const struct manual_command *command = &manual->commands.at[i];
        fprintf(out, "    %s)\n", command->name);
        put_options(manual, &command->options, out);
        if (command->operands)
            put_operands(manual, command->operands, out);
        fputs("        )\n        ;;\n", out);
    }
    fputs("    esac\n}\n\n", out);
    manual_put_script(manual, "complete.zsh", out);
}
