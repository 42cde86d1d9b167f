/* The one list of settings, which gives the flags, the keys of the configuration file and the help. */
#pragma once

#include "daemon/settings.h"

enum setting_kind { SETTING_TEXT, SETTING_COUNT, SETTING_SIZE, SETTING_MODE, SETTING_DURATION, SETTING_AGE };

struct setting {
    const char *heading; /* in the help, of this row and those that follow */
    struct param_spec flag;
    enum setting_kind kind;
    size_t offset;        /* in struct settings; not used by a setting that repeats */
    const char *fallback; /* the default, as a user would write it */
    uint64_t min, max;    /* of a number; a `max` of 0 is none */
    bool (*check)(const char *text, struct err *err);
    bool needs_restart;
};

enum { SETTINGS_MAX = 64 };

/* It ends with a zeroed one. */
extern const struct setting setting_table[];

/* NULL if there is none. */
const struct setting *setting_find(const char *name);
/* Checks a value and stores it in *settings, which borrows it. */
bool setting_parse(const struct setting *setting, const char *text, struct settings *settings, struct err *err);
