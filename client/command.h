/* memprofctl's commands. A command is the file commands/NAME.c, which defines `command_NAME`. */
#pragma once

#include "client/connection.h"

struct invocation {
    struct params options; /* the command's own, and the global ones such as --socket and --json */
    VEC(const char *) operands;
    bool json;
};

enum command_group { GROUP_SEND, GROUP_ASK, GROUP_FILES, GROUP_OPERATE };

struct command {
    const char *name;
    enum command_group group;
    const char *summary;  /* one line for the list of commands, without a full stop */
    const char *details;  /* more for --help and the manual page, or NULL */
    const char *operands; /* such as "FILE..."; NULL if it takes none */
    bool runs_operands;   /* they are a command line, so our options end at the first */
    const char *example;
    const char *query;                                 /* the query whose parameters it takes as options, or NULL */
    const struct param_spec *options[PARAM_LISTS - 2]; /* its own, which stay on this side */
    /* main() shows the error, and exits with 2 for ERR_USAGE and 1 for the other causes. NULL for a command that
     * only asks its query and shows the answer. */
    bool (*run)(const struct command *command, const struct invocation *invocation, struct err *err);
    /* Prints an answer for people. Text in it is not ours: print it with text_put_escaped() or through table.h. */
    bool (*show)(const struct invocation *invocation, const json_t *answer, struct err *err);
};

/* Sends command->query with those options that it takes, and `extra`, which overrides them and may be NULL. The caller
 * owns *answer. */
bool command_ask(const struct command *command, const struct invocation *invocation, const struct params *extra,
                 FILE *body, json_t **answer, struct err *err);
/* Prints the answer's "warnings" on stderr. */
void command_warn(const json_t *answer);
/* Prints the answer as JSON if --json was given, else its "warnings" on stderr and the rest through command->show.
 * If -o leads to standard output, that is the file's alone, and only the warnings are printed. */
bool command_print(const struct command *command, const struct invocation *invocation, const json_t *answer,
                   struct err *err);
/* A line on stderr, escaped, after "memprofctl: ". Thread: any. */
void command_say(const char *fmt, ...) PRINTF_LIKE(1);
