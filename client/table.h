/* Aligned tables on standard output. Every cell is escaped. On a terminal a table is fitted to the width and has
 * colour, unless NO_COLOR is set; anywhere else nothing is cut or coloured.
 *
 *     static const struct column columns[] = {{"BYTES", COLUMN_NUMBER}, {"FUNCTION", COLUMN_FUNCTION}, {0}};
 *     SCOPED(table_deinit) struct table table = {.columns = columns};
 *     table_bytes(&table, bytes);
 *     table_text(&table, name);
 *     return table_print(&table, err);
 *
 * Cells fill rows from left to right. Once memory is short they are ignored, and table_print() says so. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/base/vec.h"

enum column_kind {
    COLUMN_TEXT,     /* never cut */
    COLUMN_NUMBER,   /* aligned to the right */
    COLUMN_FUNCTION, /* to fit, it loses parameters and template arguments, innermost first */
    COLUMN_PATH,     /* to fit, it loses its start */
    COLUMN_NOTE,     /* to fit, it loses its end */
};

/* A list of these ends with a zeroed one. A column whose cells are all empty is left out, and so is the heading if all
 * titles are "". */
struct column {
    const char *title;
    enum column_kind kind;
};

enum { TABLE_MAX_COLUMNS = 16 };

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_BAD, STYLE_GOOD, STYLE_WARN, STYLE_ACCENT };

struct cell {
    char *text; /* escaped */
    enum style style;
};

struct table {
    const struct column *columns;
    size_t width_in_files; /* if not 0, it is fitted to this where the output is no terminal */
    VEC(struct cell) cells;
    bool failed;
};

void table_deinit(struct table *table);

void table_text(struct table *table, const char *text);
void table_printf(struct table *table, const char *fmt, ...) PRINTF_LIKE(2);
void table_bytes(struct table *table, double bytes);
void table_count(struct table *table, uint64_t count);
/* A value in one of the units that answers name, such as "bytes". */
void table_amount(struct table *table, double value, const char *unit);
/* "12.3%", or nothing if `whole` is 0. */
void table_percent(struct table *table, double part, double whole);
/* An answer's time, to the second. */
void table_time(struct table *table, const char *rfc3339);
/* A bar for a share from 0 to 1; nothing unless the output is a terminal. */
void table_bar(struct table *table, double share);
/* Gives the cell that was added last a style. */
void table_style(struct table *table, enum style style);

/* Prints nothing for a table without rows. */
bool table_print(const struct table *table, struct err *err);
/* An escaped line of its own, such as a heading. */
bool table_line(enum style style, struct err *err, const char *fmt, ...) PRINTF_LIKE(3);

/* What table_amount() and table_time() show. */
struct short_text text_of_amount(double value, const char *unit);
struct short_text text_of_answer_time(const char *rfc3339);
