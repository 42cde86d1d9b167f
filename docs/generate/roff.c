/* Manual pages. */
#include "docs/generate/manual.h"

#include <ctype.h>

/* Unescaped, several ASCII characters are shown as their typographic kin, which a shell does not take. */
static void put(const char *text, FILE *out) {
    static const char special[] = "\\-'`~^\"";
    static const char *const escapes[] = {"\\e", "\\-", "\\(aq", "\\(ga", "\\(ti", "\\(ha", "\\(dq"};
    for (const char *at = text; *at; at++) {
        if (*at == '.' && (at == text || at[-1] == '\n'))
            fputs("\\&", out);
        const char *found = strchr(special, *at);
        if (found)
            fputs(escapes[found - special], out);
        else
            fputc(*at, out);
    }
}

static void put_between(const char *before, const char *text, const char *after, FILE *out) {
    fputs(before, out);
    put(text, out);
    fputs(after, out);
}

static void put_name(const struct manual *manual, const struct manual_command *command, const char *joint, FILE *out) {
    put(manual->program.name, out);
    if (command != &manual->program)
        put_between(joint, command->name, "", out);
}

/* A line that starts with a space is part of a table, and keeps its shape. */
static void put_details(const char *text, FILE *out) {
    while (*text) {
        char line[BUFSIZ];
        int len = (int)strcspn(text, "\n");
        snprintf(line, sizeof line, "%.*s", len, text);
        if (*line == ' ')
            put_between(".nf\n", line, "\n.fi\n", out);
        else if (*line)
            put_between(".PP\n", line, "\n", out);
        text += len + (text[len] == '\n');
    }
}

static void put_option(const struct manual_option *option, FILE *out) {
    const struct param_spec *spec = &option->spec;
    if (option->heading)
        put_between(".SS ", option->heading, "\n", out);
    fputs(".TP\n", out);
    if (spec->letter)
        fprintf(out, "\\fB\\-%c\\fR, ", spec->letter);
    put_between("\\fB\\-\\-", spec->name, "\\fR", out);
    if (spec->value)
        put_between(" \\fI", spec->value, "\\fR", out);
    put_between("\n", spec->help, "", out);
    if (option->fallback)
        put_between(" (default: ", option->fallback, ")", out);
    fputs(option->needs_restart ? "; a change needs a restart" : "", out);
    fputs(spec->repeats && !strstr(spec->help, "repeat") ? "; repeats\n" : "\n", out);
}

static void put_commands(const struct manual *manual, FILE *out) {
    fputs(".SH COMMANDS\n", out);
    for (size_t i = 0; i < manual->commands.len; i++) {
        const struct manual_command *command = &manual->commands.at[i];
        if (command->heading)
            put_between(".SS ", command->heading, "\n", out);
        fputs(".TP\n.BR ", out);
        put_name(manual, command, "\\-", out);
        fprintf(out, " (%s)\n", manual->section);
        put_between("", command->summary, "\n", out);
    }
}

void roff_write(const struct manual *manual, const struct manual_command *command, FILE *out) {
    bool is_program = command == &manual->program;
    fputs(".TH ", out);
    put_name(manual, command, "\\-", out);
    fprintf(out, " %s \"\" \"memprofd " MEMPROFD_VERSION "\" \"memprofd manual\"\n.nh\n.ad l\n.SH NAME\n",
            manual->section);
    put_name(manual, command, "\\-", out);
    put_between(" \\- ", command->summary, "\n.SH SYNOPSIS\n.B ", out);
    put_name(manual, command, " ", out);
    put_between("\n[\\fIOPTION\\fR]... ", command->operands ? command->operands : "", "\n", out);
    fputs(".SH DESCRIPTION\n", out);
    if (!is_program) {
        fputc(toupper((unsigned char)*command->summary), out);
        put_between("", command->summary + 1, ".\n", out);
    }
    put_details(command->details ? command->details : "", out);
    if (is_program && manual->commands.len)
        put_commands(manual, out);
    fputs(".SH OPTIONS\n", out);
    for (size_t i = 0; i < command->options.len; i++)
        put_option(&command->options.at[i], out);
    if (!is_program)
        fprintf(out, ".PP\nThe options of every command are in\n.BR %s (%s).\n", manual->program.name, manual->section);
    put_between(".SH EXAMPLE\n.EX\n", command->example, "\n.EE\n", out);
    if (is_program)
        fputs(manual->reference, out);
    else
        fprintf(out, ".SH SEE ALSO\n.BR %s (%s)\n", manual->program.name, manual->section);
}
