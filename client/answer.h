/* The parts that many answers have, for people. */
#pragma once

#include "client/table.h"
#include "lib/base/params.h"

/* The line that opens an answer: `lead`, then the services, profiles, processes and times of a "selection". */
bool answer_print_selection(const char *lead, const json_t *selection, struct err *err);
/* Whether its selection holds no profile, which its warnings explain. */
bool answer_is_empty(const json_t *answer);
/* "1 profile", "2,000 profiles". */
struct short_text text_of_items(uint64_t count, const char *one, const char *many);
/* `lead`, "±" and the standard error under `key`; "" if there is none. */
struct short_text text_of_error(const char *lead, const json_t *object, const char *key);
/* Says how many rows --limit has left out, if any. */
bool answer_print_rest(size_t shown, uint64_t all, struct err *err);

/* The column of a label's values. */
struct column answer_label_column(const char *key);
/* Whether its rows are places in the code, which call each other, and not groups such as hosts. */
bool answer_rows_nest(const json_t *answer);
/* The column of a row's "name" in an answer that has "by". */
struct column answer_name_column(const json_t *answer);
/* Two cells: the row's name, and where it lies. */
void answer_put_place(struct table *table, const json_t *answer, const json_t *row);
/* A row's "frames", one to a line. A terminal gets only the innermost, unless `whole` is set. */
bool answer_print_frames(const json_t *row, bool whole, struct err *err);
/* One cell: an array of strings, or an object as KEY=VALUE pairs. */
void answer_put_words(struct table *table, const json_t *words);
/* One cell: a member of a profile's "totals", or nothing. */
void answer_put_total(struct table *table, const json_t *row, const char *field);
/* One cell: a member that is a number of bytes, or nothing if it is null. */
void answer_put_bytes(struct table *table, const json_t *object, const char *key);

/* --whole-stacks. */
extern const struct param_spec stack_options[];
