#include "client/chart.h"

#include "client/terminal.h"

#include <math.h>

enum { EIGHTHS = 8, HEIGHT = 8, USUAL_WIDTH = 64, WIDEST_COLUMN = 6 };

static const char *const blocks[EIGHTHS + 1] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};

static double peak_of(const double *values, size_t count) {
    double peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = fmax(peak, values[i]);
    return peak;
}

/* The part of the value's column that lies on one of `lines`, counted from the bottom. Zero gets a sliver, to tell it
 * from a gap. */
static const char *block_at(double value, double peak, int line, int lines) {
    if (isnan(value))
        return blocks[0];
    long eighths = lround(fmax(1, peak > 0 ? value / peak * lines * EIGHTHS : 0)) - ((long)line * EIGHTHS);
    return blocks[eighths < 0 ? 0 : eighths > EIGHTHS ? EIGHTHS : eighths];
}

void chart_put_spark(struct table *table, const double *values, size_t count) {
    SCOPED(buf_deinit) struct buf text = {0};
    double peak = peak_of(values, count);
    for (size_t i = 0; i < count; i++)
        buf_printf(&text, "%s", block_at(values[i], peak, 0, 1));
    table->failed |= text.failed;
    table_text(table, count ? (const char *)text.data : "");
    table_style(table, STYLE_ACCENT);
}

void chart_put_trend(struct table *table, const json_t *values) {
    size_t count = json_array_size(values);
    SCOPED(free_scoped) double *numbers = calloc(count + 1, sizeof *numbers);
    table->failed |= !numbers;
    for (size_t i = 0; numbers && i < count; i++)
        numbers[i] = json_is_number(json_array_get(values, i)) ? json_number_value(json_array_get(values, i)) : NAN;
    chart_put_spark(table, numbers, numbers ? count : 0);
}

static size_t column_width(size_t count) {
    size_t room = terminal_width() > CHART_MARGIN ? terminal_width() - CHART_MARGIN : USUAL_WIDTH;
    size_t width = (room < USUAL_WIDTH ? room : USUAL_WIDTH) / count;
    return width < 1 ? 1 : width > WIDEST_COLUMN ? WIDEST_COLUMN : width;
}

bool chart_print(const struct chart *chart, struct err *err) {
    static const struct column columns[] = {{"", COLUMN_NUMBER}, {"", COLUMN_TEXT}, {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    SCOPED(buf_deinit) struct buf text = {0};
    double peak = peak_of(chart->values, chart->count);
    size_t each = column_width(chart->count), width = each * chart->count;
    for (int line = HEIGHT - 1; line >= 0; line--) {
        bool marked = line == HEIGHT - 1 || line == (HEIGHT / 2) - 1;
        table_text(&table, marked ? text_of_amount(peak * (line + 1) / HEIGHT, chart->unit).s : "");
        table_style(&table, STYLE_DIM);
        text.len = 0;
        for (size_t x = 0; x < width; x++)
            buf_printf(&text, "%s", block_at(chart->values[x / each], peak, line, HEIGHT));
        if (!buf_ok(&text, err))
            return false;
        table_text(&table, (const char *)text.data);
        table_style(&table, STYLE_ACCENT);
    }
    size_t start_width = strlen(chart->start), end_width = strlen(chart->end);
    table_text(&table, "");
    if (width > start_width + end_width)
        table_printf(&table, "%s%*s", chart->start, (int)(width - start_width), chart->end);
    else
        table_printf(&table, "%s to %s", chart->start, chart->end);
    table_style(&table, STYLE_DIM);
    return table_print(&table, err);
}
