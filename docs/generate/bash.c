/* Completion for bash: the tables that complete.bash reads, and then that file. */
#include "docs/generate/manual.h"

static const char *const offers[] = {[OFFER_NOTHING] = "",
                                     [OFFER_WORDS] = "",
                                     [OFFER_FILES] = "@files",
                                     [OFFER_FOLDERS] = "@folders",
                                     [OFFER_SERVICES] = "@services"};

static void put_values(const char *dashes, const char *name, const struct param_spec *spec, FILE *out) {
    fprintf(out, "        values[%s%s]='%s", dashes, name, offers[manual_offer_for_value(spec)]);
    for (size_t i = 0; spec->choices && spec->choices[i]; i++)
        fprintf(out, "%s%s", i ? " " : "", spec->choices[i]);
    fputs("'\n", out);
}

static void put_command(const struct manual_command *command, FILE *out) {
    fputs("        options+=(", out);
    for (size_t i = 0; i < command->options.len; i++)
        fprintf(out, "%s--%s", i ? " " : "", command->options.at[i].spec.name);
    fputs(")\n", out);
    for (size_t i = 0; i < command->options.len; i++) {
        const struct param_spec *spec = &command->options.at[i].spec;
        if (!spec->value)
            continue;
        put_values("--", spec->name, spec, out);
        if (spec->letter)
            put_values("-", (char[]){spec->letter, 0}, spec, out);
    }
}

void bash_write(const struct manual *manual, FILE *out) {
    fprintf(out, "# shellcheck shell=bash\n_%s_tables() {\n    case $1 in\n    '')\n", manual->program.name);
    put_command(&manual->program, out);
    fputs("        commands='", out);
    for (size_t i = 0; i < manual->commands.len; i++)
        fprintf(out, "%s%s", i ? " " : "", manual->commands.at[i].name);
    fputs("'\n        ;;\n", out);
    for (size_t i = 0; i < manual->commands.len; i++) {
        const struct manual_command *command = &manual->commands.at[i];
        fprintf(out, "    %s)\n", command->name);
        put_command(command, out);
        fprintf(out, "        operands='%s' verbs='", offers[manual_offer_for_operands(command->operands)]);
        manual_put_verbs(command->operands, out);
        fputs("'\n        ;;\n", out);
    }
    fputs("    esac\n}\n\n", out);
    manual_put_script(manual, "complete.bash", out);
}
