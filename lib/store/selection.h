/* Which profiles a question is about. */
#pragma once

#include "lib/base/params.h"
#include "lib/base/pattern.h"
#include "lib/profile/envelope.h"
#include "lib/profile/profile.h"

enum match_kind { MATCH_EQUAL, MATCH_NOT_EQUAL, MATCH_PATTERN, MATCH_NOT_PATTERN };

/* An absent label has the value "". A pattern must match the whole value. */
struct label_match {
    const char *key, *value;
    enum match_kind kind;
    struct pattern *pattern;
};

/* Start from SELECTION_INIT. Strings are borrowed, except those of the matches. */
struct selection {
    const char *service; /* NULL: all */
    VEC(struct label_match) matches;
    const char *process;        /* NULL: all */
    int64_t since_ms, until_ms; /* since <= time < until; TIME_NONE leaves that end open */
    int64_t profile_id;         /* one profile, by the id that listings give; 0: all */
    source_set sources;         /* 0: all */
    struct string_set strings;
};

#define SELECTION_INIT {.since_ms = TIME_NONE, .until_ms = TIME_NONE}

/* --service, --where, --process, --since, --until and --profile. */
extern const struct param_spec selection_params[];

static inline bool selection_has_source(const struct selection *selection, enum source source) {
    return !selection->sources || selection->sources & SOURCE_BIT(source);
}

void selection_deinit(struct selection *selection);
/* Reads the parameters whose names are `prefix` ("" or "base-") and one of the above, into what *selection already
 * holds. It borrows from `params`. */
bool selection_read(struct selection *selection, const struct params *params, const char *prefix, int64_t now_ms,
                    struct err *err);
/* Adds "K=V", "K!=V", "K=~RE" or "K!~RE". */
bool selection_add_where(struct selection *selection, const char *text, struct err *err);
bool selection_add_match(struct selection *selection, const char *key, enum match_kind kind, const char *value,
                         struct err *err);
bool selection_match_labels(const struct selection *selection, const struct label *labels, size_t count, bool *matches,
                            struct err *err);
