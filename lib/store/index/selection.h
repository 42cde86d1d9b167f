/* Which profiles a question is about. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/params.h"
#include "lib/base/pattern.h"
#include "lib/profile/envelope.h"
#include "lib/profile/profile.h"

enum match_kind { MATCH_EQUAL, MATCH_NOT_EQUAL, MATCH_PATTERN, MATCH_NOT_PATTERN };

/* An absent label has the value "", except service_name, which then has the service's. A pattern must match the whole
 * value. */
struct label_match {
    const char *key, *value;
    enum match_kind kind;
    struct pattern *pattern;
};

/* Narrows a selection to some services. It is not part of the stored form. */
struct service_filter {
    bool (*admits)(const struct service_filter *filter, const char *service);
};

/* Start from SELECTION_INIT. Strings are borrowed, except those of the matches. */
struct selection {
    const char *service;                   /* NULL: all */
    const struct service_filter *services; /* NULL: all */
    VEC(struct label_match) matches;
    const char *process;        /* this one, and those whose name goes on from it with a slash; NULL: all */
    const char *host;           /* NULL: all */
    int64_t since_ms, until_ms; /* since <= time < until; TIME_NONE leaves that end open */
    int64_t profile_id;         /* one profile, by the id that listings give; 0: all */
    source_set sources;         /* 0: all */
    struct build_id build;      /* only the reports of this program; empty: all */
    int64_t min_life_ms;        /* only reports with an object that lived so long, or may have */
    int64_t now_ms;             /* reports after this are in the future; 0: none is */
    int64_t moment_ms;          /* without a range, gauges are taken then; 0: the reports decide */
    struct string_set strings;
};

#define SELECTION_INIT {.since_ms = TIME_NONE, .until_ms = TIME_NONE}

/* --service, --where, --process, --host, --since, --until and --profile. */
extern const struct param_spec selection_params[];

static inline bool selection_has_source(const struct selection *selection, enum source source) {
    return !selection->sources || selection->sources & SOURCE_BIT(source);
}

static inline bool selection_has_range(const struct selection *selection) {
    return selection->since_ms != TIME_NONE || selection->until_ms != TIME_NONE;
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

/* The value that a series of the service has for the key. */
const char *label_value(const char *service, const struct label *labels, size_t count, const char *key);
bool label_match_test(const struct label_match *match, const char *value, bool *matches, struct err *err);
bool selection_match_labels(const struct selection *selection, const char *service, const struct label *labels,
                            size_t count, bool *matches, struct err *err);
/* Whether --process and --host select it. */
bool selection_has_process(const struct selection *selection, const char *process, const char *host);

/* The stored form of a selection, without its two clocks. Equal selections give equal bytes. */
void selection_encode(const struct selection *selection, struct buf *out);
/* *out starts as SELECTION_INIT, and then owns all its strings. */
bool selection_decode(struct bytes stored, struct selection *out, struct err *err);
