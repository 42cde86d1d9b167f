/* Named values as text. A command-line flag, a parameter of a socket query and one of a URL are all the same thing:
 * --since 2h is ("since", "2h"). Errors have the cause ERR_USAGE and name the flag. */
#pragma once

#include "lib/base/intern.h"

/* A list of these ends with a zeroed one. */
struct param_spec {
    const char *name;  /* without dashes */
    const char *value; /* how help shows the value, such as "TIME"; NULL for a switch */
    const char *help;
    const char *const *choices; /* the values, which end with NULL, for a shell to complete; or NULL */
    bool repeats;
    char letter; /* a short form for the command line, or 0 */
};

#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A command takes several lists, so that commands can share one. Unused places are NULL. */
enum { PARAM_LISTS = 6 };

struct param {
    const char *name, *value; /* a switch has the value "" */
};

/* Owns its strings. A zeroed one is empty and ready. */
struct params {
    VEC(struct param) items;
    struct string_set strings;
};

void params_deinit(struct params *params);
bool params_add(struct params *params, const char *name, const char *value, struct err *err);
const struct param_spec *param_spec_find(const struct param_spec *const lists[static PARAM_LISTS], const char *name);
/* Refuses unknown names, and repeats of those that take one value. */
bool params_check(const struct params *params, const struct param_spec *const lists[static PARAM_LISTS],
                  struct err *err);

/* The first value, or NULL. */
const char *params_get(const struct params *params, const char *name);
/* Each value in turn, then NULL: for (size_t at = 0; (value = params_next(params, "where", &at));) */
const char *params_next(const struct params *params, const char *name, size_t *at);
/* Whether the switch is given, with a value other than "false" or "0". */
bool params_switch(const struct params *params, const char *name);

/* These leave *out, the default, as it is when the parameter is absent. */
bool params_u64(const struct params *params, const char *name, uint64_t min, uint64_t max, uint64_t *out,
                struct err *err);
bool params_number(const struct params *params, const char *name, double *out, struct err *err);
bool params_time(const struct params *params, const char *name, int64_t now_ms, int64_t *out_ms, struct err *err);
bool params_duration(const struct params *params, const char *name, int64_t *out_ms, struct err *err);
/* The index of the value among `choices`, which end with NULL. */
bool choice_parse(const char *text, const char *const *choices, size_t *out, struct err *err);
bool params_choice(const struct params *params, const char *name, const char *const *choices, size_t *out,
                   struct err *err);
