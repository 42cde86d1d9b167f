#include "client/table.h"

#include "client/terminal.h"
#include "lib/base/shorten.h"
#include "lib/base/times.h"

#include <math.h>
#include <stdarg.h>

enum {
    GAP = 2,
    BAR_CELLS = 10,
    /* No column is cut to less than this, even if the table then runs over. */
    NARROWEST = 12,
};

static const char *const style_codes[] = {
    [STYLE_BOLD] = "1",  [STYLE_DIM] = "2",   [STYLE_BAD] = "31",
    [STYLE_GOOD] = "32", [STYLE_WARN] = "33", [STYLE_ACCENT] = "36",
};

void table_deinit(struct table *table) {
    for (size_t i = 0; i < table->cells.len; i++)
        free(table->cells.at[i].text);
    vec_deinit(&table->cells);
}

void table_text(struct table *table, const char *text) {
    char *escaped = !table->failed && text && vec_reserve(&table->cells, 1) ? text_escaped(text) : NULL;
    if (escaped)
        table->cells.at[table->cells.len++] = (struct cell){.text = escaped};
    table->failed = !escaped;
}

static char *format(const char *fmt, va_list args) __attribute__((format(printf, 1, 0)));
static char *format(const char *fmt, va_list args) {
    char *text;
    return vasprintf(&text, fmt, args) < 0 ? NULL : text;
}

void table_printf(struct table *table, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    SCOPED(free_scoped) char *text = format(fmt, args);
    va_end(args);
    table_text(table, text);
}

void table_bytes(struct table *table, double bytes) {
    table_text(table, text_of_bytes(bytes).s);
}

void table_count(struct table *table, uint64_t count) {
    table_text(table, text_of_count(count).s);
}

struct short_text text_of_amount(double value, const char *unit) {
    if (strcmp(unit, "bytes") == 0)
        return text_of_bytes(value);
    double size = fabs(value);
    struct short_text text, magnitude;
    if (strcmp(unit, "milliseconds") == 0)
        magnitude = text_of_duration(size);
    else if (size >= 100 || size == floor(size))
        magnitude = text_of_count(size < 0x1p64 ? (uint64_t)round(size) : UINT64_MAX);
    else
        snprintf(magnitude.s, sizeof magnitude.s, "%.3g", size);
    snprintf(text.s, sizeof text.s, "%s%.38s", value < 0 ? "-" : "", magnitude.s);
    return text;
}

void table_amount(struct table *table, double value, const char *unit) {
    table_text(table, text_of_amount(value, unit).s);
}

void table_percent(struct table *table, double part, double whole) {
    if (whole == 0)
        table_text(table, "");
    else
        table_printf(table, "%.1f%%", 100 * part / whole);
}

struct short_text text_of_answer_time(const char *rfc3339) {
    struct short_text text;
    snprintf(text.s, sizeof text.s, "%.*s%s", (int)strcspn(rfc3339, ".Z"), rfc3339, *rfc3339 ? "Z" : "");
    return text;
}

void table_time(struct table *table, const char *rfc3339) {
    table_text(table, text_of_answer_time(rfc3339).s);
}

void table_bar(struct table *table, double share) {
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    const long full = COUNT_OF(eighths) - 1;
    char bar[BAR_CELLS * sizeof "█"] = "", *end = bar;
    long left = terminal_width() && share > 0 ? lround(fmin(share, 1) * BAR_CELLS * (double)full) : 0;
    for (; left > 0; left -= full)
        end = stpcpy(end, eighths[left < full ? left : full]);
    table_text(table, bar);
    table_style(table, STYLE_ACCENT);
}

void table_style(struct table *table, enum style style) {
    if (!table->failed)
        table->cells.at[table->cells.len - 1].style = style;
}

struct layout {
    size_t count, widths[TABLE_MAX_COLUMNS]; /* 0: left out */
    bool titled, color;
};

static bool can_shrink(enum column_kind kind) {
    return kind != COLUMN_TEXT && kind != COLUMN_NUMBER;
}

/* Takes a column at a time from the widest. A function counts half, as it is what the reader came for. */
static void fit(const struct table *table, struct layout *layout, size_t available) {
    size_t total = 0;
    for (size_t i = 0; i < layout->count; i++) {
        if (can_shrink(table->columns[i].kind) && layout->widths[i] > available)
            layout->widths[i] = available;
        total += layout->widths[i] ? layout->widths[i] + GAP : 0;
    }
    for (; total > available + GAP; total--) {
        size_t widest = 0, most = 0;
        for (size_t i = 0; i < layout->count; i++) {
            size_t weight = layout->widths[i] * (table->columns[i].kind == COLUMN_FUNCTION ? 1 : 2);
            if (can_shrink(table->columns[i].kind) && layout->widths[i] > NARROWEST && weight > most) {
                widest = i;
                most = weight;
            }
        }
        if (!most)
            return;
        layout->widths[widest]--;
    }
}

static struct layout lay_out(const struct table *table) {
    struct layout layout = {.count = 1, .color = terminal_has_color()};
    while (layout.count < TABLE_MAX_COLUMNS && table->columns[layout.count].title)
        layout.count++;
    for (size_t i = 0; i < table->cells.len; i++) {
        size_t width = text_width(table->cells.at[i].text);
        if (width > layout.widths[i % layout.count])
            layout.widths[i % layout.count] = width;
    }
    for (size_t i = 0; i < layout.count; i++) {
        size_t width = text_width(table->columns[i].title);
        layout.titled |= width > 0;
        if (layout.widths[i] && width > layout.widths[i])
            layout.widths[i] = width;
    }
    size_t width = terminal_width() ? terminal_width() : table->width_in_files;
    if (width)
        fit(table, &layout, width);
    return layout;
}

static void put_styled(const char *text, enum style style, bool color) {
    if (color && style != STYLE_PLAIN)
        printf("\033[%sm%s\033[0m", style_codes[style], text);
    else
        fputs(text, stdout);
}

/* *owed is the padding that is due before more text, so that no line ends in spaces. */
static void put_cell(const struct table *table, const struct layout *layout, size_t column, const char *text,
                     enum style style, size_t *owed) {
    size_t width = layout->widths[column], used = text_width(text);
    size_t padding = used < width ? width - used : 0;
    bool right = table->columns[column].kind == COLUMN_NUMBER;
    if (!width)
        return;
    if (*text) {
        printf("%*s", (int)(*owed + (right ? padding : 0)), "");
        put_styled(text, style, layout->color);
        *owed = right ? 0 : padding;
    } else {
        *owed += width;
    }
    *owed += GAP;
}

static void shorten(char *text, enum column_kind kind, size_t width) {
    if (kind == COLUMN_FUNCTION)
        shorten_function(text, width);
    else if (kind == COLUMN_PATH)
        shorten_start(text, width);
    else if (kind == COLUMN_NOTE)
        shorten_end(text, width);
}

bool table_print(const struct table *table, struct err *err) {
    if (table->failed)
        return err_nomem(err);
    if (!table->cells.len)
        return true;
    struct layout layout = lay_out(table);
    size_t owed = 0;
    for (size_t column = 0; layout.titled && column < layout.count; column++)
        put_cell(table, &layout, column, table->columns[column].title, STYLE_BOLD, &owed);
    for (size_t i = 0, column = 0; i < table->cells.len; i++, column = column + 1 < layout.count ? column + 1 : 0) {
        if (column == 0 && (i > 0 || layout.titled)) {
            putchar('\n');
            owed = 0;
        }
        const struct cell *cell = &table->cells.at[i];
        shorten(cell->text, table->columns[column].kind, layout.widths[column]);
        put_cell(table, &layout, column, cell->text, cell->style, &owed);
    }
    putchar('\n');
    return true;
}

bool table_line(enum style style, struct err *err, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    SCOPED(free_scoped) char *text = format(fmt, args);
    va_end(args);
    SCOPED(free_scoped) char *escaped = text ? text_escaped(text) : NULL;
    if (!escaped)
        return err_nomem(err);
    put_styled(escaped, style, terminal_has_color());
    putchar('\n');
    return true;
}
