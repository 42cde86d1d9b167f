/* A program's command line, from which its manual pages and its shell completion are written. */
#pragma once

#include "lib/base/params.h"

#include <stdio.h>
#include <string.h>

struct manual_option {
    const char *heading; /* of this option and those that follow, or NULL */
    struct param_spec spec;
    const char *fallback; /* the default, if the help does not give it */
    bool needs_restart;
};

typedef VEC(struct manual_option) manual_options;

struct manual_command {
    const char *heading; /* as above */
    const char *name, *summary;
    const char *details, *operands; /* may be NULL */
    const char *example;
    manual_options options;
};

struct manual {
    struct manual_command program; /* its options are also those of each command */
    const char *section;
    const char *reference; /* in roff, the sections that follow the options */
    VEC(struct manual_command) commands;
};

void manual_deinit(struct manual *manual);
/* `specs` ends with a zeroed one. */
bool manual_add_options(manual_options *options, const struct param_spec *specs, struct err *err);
/* A generator's main(). It writes man/, NAME for bash and _NAME for zsh into the folder argv[1]. */
int manual_main(int argc, char **argv, bool (*describe)(struct manual *manual, struct err *err));

/* What a shell can offer for a value or an operand. */
enum offer { OFFER_NOTHING, OFFER_WORDS, OFFER_FILES, OFFER_FOLDERS, OFFER_SERVICES };
enum offer manual_offer_for_value(const struct param_spec *spec);
enum offer manual_offer_for_operands(const char *operands);
/* Writes the words that operands such as "add FILE... | list" start with, with spaces between. */
void manual_put_verbs(const char *operands, FILE *out);
/* Writes complete.bash or complete.zsh, with the program's name for PROGRAM. */
void manual_put_script(const struct manual *manual, const char *name, FILE *out);

/* `command` is one of the manual's commands, or its program. */
void roff_write(const struct manual *manual, const struct manual_command *command, FILE *out);
void bash_write(const struct manual *manual, FILE *out);
void zsh_write(const struct manual *manual, FILE *out);
