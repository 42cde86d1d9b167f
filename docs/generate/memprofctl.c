/* Describes memprofctl. */
#include "client/command_list.h"
#include "client/help.h"
#include "docs/generate/manual.h"

static const char reference[] =
    ".SH VALUES\n"
    ".TP\n.I TIME\nRFC 3339, a date, Unix seconds, \\fBnow\\fR, or an age such as \\fB2h\\fR\n"
    ".TP\n.I DURATION\nsuch as \\fB500ms\\fR, \\fB10m\\fR, \\fB1h30m\\fR or \\fB90d\\fR\n"
    ".TP\n.I SIZE\nsuch as \\fB64K\\fR or \\fB1.5GiB\\fR (powers of 1024) or \\fB200MB\\fR\n"
    ".SH ENVIRONMENT\n"
    "Beside the variables that the options name, \\fBNO_COLOR\\fR turns color off.\n"
    ".SH EXIT STATUS\n"
    "0 done, 1 failed, 2 wrong usage.\n"
    ".SH SEE ALSO\n"
    ".BR memprofd (8),\nand the manual in \\fIshare/doc/memprofd\\fR under the installation's prefix.\n";

static bool add_command(struct manual *manual, const struct command *command, const char *heading, struct err *err) {
    SCOPED(free_scoped) struct param_spec *specs = command_specs(command);
    struct manual_command entry = {
        .heading = heading,
        .name = command->name,
        .summary = command->summary,
        .details = command->details,
        .operands = command->operands,
        .example = command->example,
    };
    if (!specs || !vec_push(&manual->commands, entry))
        return err_nomem(err);
    return manual_add_options(&manual->commands.at[manual->commands.len - 1].options, specs, err);
}

static bool describe(struct manual *manual, struct err *err) {
    manual->program = (struct manual_command){
        .name = "memprofctl",
        .summary = "send, query and export heap profiles",
        .details = HELP_PURPOSE " Tables are for people, --json is for scripts, and errors go to stderr. "
                                "`memprofctl --version` gives the release.",
        .operands = "COMMAND [ARGUMENT]...",
        .example = HELP_EXAMPLE,
    };
    manual->section = "1";
    manual->reference = reference;
    for (enum command_group group = 0; help_group_titles[group]; group++) {
        const char *heading = help_group_titles[group];
        for (const struct command *const *command = commands; *command; command++) {
            if ((*command)->group != group)
                continue;
            if (!add_command(manual, *command, heading, err))
                return false;
            heading = NULL;
        }
    }
    return manual_add_options(&manual->program.options, global_params, err);
}

int main(int argc, char **argv) {
    return manual_main(argc, argv, describe);
}
