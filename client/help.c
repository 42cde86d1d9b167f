#include "client/help.h"

#include "client/command_list.h"
#include "lib/base/arguments.h"

#include <ctype.h>

enum { SUMMARY_COLUMN = 14 };

const char *const help_group_titles[] = {
    [GROUP_SEND] = "Send to the daemon",
    [GROUP_ASK] = "Ask the daemon",
    [GROUP_FILES] = "Work on files, without a daemon",
    [GROUP_OPERATE] = "Look after the daemon",
    NULL,
};

static void print_example(const char *example, FILE *out) {
    fputs("\nExample:\n", out);
    for (const char *line = example; *line; line += *line == '\n') {
        int len = (int)strcspn(line, "\n");
        fprintf(out, "  %.*s\n", len, line);
        line += len;
    }
}

static void print_global_options(FILE *out) {
    fputs("\nOptions of every command:\n", out);
    argument_print_help(global_params, out);
}

void help_print_overview(FILE *out) {
    fputs("Usage: memprofctl [--socket PATH | --server URL] COMMAND [OPTION]...\n\n" HELP_PURPOSE "\n", out);
    for (enum command_group group = 0; help_group_titles[group]; group++) {
        fprintf(out, "\n%s:\n", help_group_titles[group]);
        for (const struct command *const *command = commands; *command; command++)
            if ((*command)->group == group)
                argument_print_wrapped((*command)->summary, (size_t)fprintf(out, "  %s", (*command)->name),
                                       SUMMARY_COLUMN, out);
    }
    print_global_options(out);
    print_example(HELP_EXAMPLE, out);
    fputs("\n`memprofctl COMMAND --help` explains a command, and `memprofctl --version` gives the release.\n"
          "Exit status: 0 done, 1 failed, 2 wrong usage.\n",
          out);
}

void help_print_command(const struct command *command, const struct param_spec *specs, FILE *out) {
    fprintf(out, "Usage: memprofctl %s [OPTION]...%s%s\n\n%c%s.\n", command->name, command->operands ? " " : "",
            command->operands ? command->operands : "", toupper((unsigned char)command->summary[0]),
            command->summary + 1);
    if (command->details) {
        fputc('\n', out);
        argument_print_wrapped(command->details, 0, 0, out);
    }
    if (specs->name) {
        fputs("\nOptions:\n", out);
        argument_print_help(specs, out);
    }
    print_global_options(out);
    print_example(command->example, out);
}
