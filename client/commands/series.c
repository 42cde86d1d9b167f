#include "client/answer.h"
#include "client/chart.h"
#include "client/command.h"
#include "client/terminal.h"
#include "lib/base/times.h"

#include <math.h>

enum { USUAL_WIDTH = 100, SPARK_MARGIN = 52, NARROWEST_CHART = 16 };

/* The steps that any series has, and how many of them share a column of a chart. */
struct axis {
    int64_t first_step, step_ms;
    size_t steps, per_column, columns;
};

static int64_t step_of(const json_t *point, int64_t step_ms) {
    uint64_t time_ms = json_u64_at(point, "time_ms");
    return (time_ms < TIME_MAX_MS ? (int64_t)time_ms : TIME_MAX_MS) / step_ms;
}

static struct axis axis_of(const json_t *answer, size_t margin) {
    struct axis axis = {.first_step = INT64_MAX, .step_ms = (int64_t)fmax(1, json_number_at(answer, "step_ms"))};
    int64_t last_step = 0;
    size_t i, j;
    const json_t *series, *point;
    json_array_foreach (json_object_get(answer, "series"), i, series) {
        json_array_foreach (json_object_get(series, "points"), j, point) {
            int64_t step = step_of(point, axis.step_ms);
            axis.first_step = step < axis.first_step ? step : axis.first_step;
            last_step = step > last_step ? step : last_step;
        }
    }
    size_t width = terminal_width() ? terminal_width() : USUAL_WIDTH;
    size_t room = width > margin + NARROWEST_CHART ? width - margin : NARROWEST_CHART;
    axis.steps = last_step >= axis.first_step ? (size_t)(last_step - axis.first_step) + 1 : 1;
    axis.per_column = (axis.steps + room - 1) / room;
    axis.columns = (axis.steps + axis.per_column - 1) / axis.per_column;
    return axis;
}

struct series_summary {
    double lowest, peak, last; /* the peak is the highest maximum; the others are means of steps */
};

/* A column shows the highest value within its steps, so that no spike is lost. */
static struct series_summary fill_columns(const struct axis *axis, const json_t *series, double *columns) {
    struct series_summary summary = {.lowest = NAN};
    for (size_t i = 0; i < axis->columns; i++)
        columns[i] = NAN;
    size_t i;
    const json_t *point;
    json_array_foreach (json_object_get(series, "points"), i, point) {
        double value = json_number_at(point, "value"), highest = fmax(value, json_number_at(point, "max"));
        double *column = &columns[(size_t)(step_of(point, axis->step_ms) - axis->first_step) / axis->per_column];
        *column = fmax(*column, highest);
        summary = (struct series_summary){fmin(summary.lowest, value), fmax(summary.peak, highest), value};
    }
    return summary;
}

static bool print_chart(const json_t *answer, const struct axis *axis, double *values, struct err *err) {
    const char *unit = json_text_at(answer, "unit");
    struct series_summary summary = fill_columns(axis, json_array_get(json_object_get(answer, "series"), 0), values);
    struct short_text start = text_of_time(axis->first_step * axis->step_ms);
    struct short_text end = text_of_time((axis->first_step + (int64_t)axis->steps) * axis->step_ms);
    return chart_print(&(struct chart){values, axis->columns, unit, start.s, end.s}, err) &&
           table_line(STYLE_PLAIN, err, "%s", "") &&
           table_line(STYLE_PLAIN, err, "lowest %s, peak %s, last %s", text_of_amount(summary.lowest, unit).s,
                      text_of_amount(summary.peak, unit).s, text_of_amount(summary.last, unit).s);
}

static void put_group(struct table *table, const json_t *series, const char *absent) {
    SCOPED(free_scoped) char *group = strdup(json_text_at(series, "group"));
    for (char *gap = group; gap && (gap = strchr(gap, '\n'));)
        *gap = ' ';
    if (json_u64_at(series, "rest"))
        table_printf(table, "(%s)", text_of_many(json_u64_at(series, "rest"), "other").s);
    else
        table_text(table, group && !*group ? absent : group);
}

static bool print_groups(const json_t *answer, const struct axis *axis, double *values, struct err *err) {
    const struct column columns[] = {answer_label_column(json_text_at(answer, "by")),
                                     {"LOWEST", COLUMN_NUMBER},
                                     {"PEAK", COLUMN_NUMBER},
                                     {"LAST", COLUMN_NUMBER},
                                     {"TREND", COLUMN_TEXT},
                                     {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    const char *unit = json_text_at(answer, "unit");
    size_t i;
    const json_t *series;
    json_array_foreach (json_object_get(answer, "series"), i, series) {
        struct series_summary summary = fill_columns(axis, series, values);
        put_group(&table, series, "(none)");
        table_amount(&table, summary.lowest, unit);
        table_amount(&table, summary.peak, unit);
        table_amount(&table, summary.last, unit);
        chart_put_spark(&table, values, axis->columns);
    }
    return table_print(&table, err);
}

static bool print_points(const json_t *answer, struct err *err) {
    const json_t *first =
        json_array_get(json_object_get(json_array_get(json_object_get(answer, "series"), 0), "points"), 0);
    const struct column columns[] = {{"TIME", COLUMN_TEXT},
                                     answer_label_column(json_text_at(answer, "by")),
                                     {json_object_get(first, "max") ? "MEAN" : "VALUE", COLUMN_NUMBER},
                                     {"MAX", COLUMN_NUMBER},
                                     {0}};
    SCOPED(table_deinit) struct table table = {.columns = columns};
    size_t i, j;
    const json_t *series, *point;
    json_array_foreach (json_object_get(answer, "series"), i, series) {
        json_array_foreach (json_object_get(series, "points"), j, point) {
            table_text(&table, json_text_at(point, "time"));
            put_group(&table, series, "");
            table_amount(&table, json_number_at(point, "value"), json_text_at(answer, "unit"));
            table_text(&table, json_object_get(point, "max")
                                   ? text_of_amount(json_number_at(point, "max"), json_text_at(answer, "unit")).s
                                   : "");
        }
    }
    return table_print(&table, err);
}

static bool show_series(const struct invocation *invocation, const json_t *answer, struct err *err) {
    if (!json_array_size(json_object_get(answer, "series")))
        return true;
    const char *by = json_text_at(answer, "by");
    struct axis axis = axis_of(answer, *by ? SPARK_MARGIN : CHART_MARGIN);
    SCOPED(free_scoped) double *values = calloc(axis.columns, sizeof *values);
    if (!values)
        return err_nomem(err);
    if (!table_line(STYLE_BOLD, err, "%s%s%s, in steps of %s", json_text_at(answer, "metric"), *by ? " by " : "", by,
                    text_of_duration((double)axis.step_ms).s) ||
        !answer_print_selection("", json_object_get(answer, "selection"), err))
        return false;
    putchar('\n');
    if (params_switch(&invocation->options, "points") || axis.steps == 1)
        return print_points(answer, err);
    return *by ? print_groups(answer, &axis, values, err) : print_chart(answer, &axis, values, err);
}

static const struct param_spec series_options[] = {
    {.name = "points", .help = "list every value instead of drawing a chart"},
    {0},
};

const struct command command_series = {
    .name = "series",
    .group = GROUP_ASK,
    .summary = "chart a metric over time",
    .details = "A point is what top gives for its step: allocations are summed, and in-use values are averaged. For "
               "in-use values each step also has its maximum, which includes peaks between two reports, and charts "
               "draw that. They "
               "start at zero, and each is scaled to its own peak.",
    .example = "memprofctl series --service shop --since 7d --by version",
    .query = "series",
    .options = {series_options},
    .show = show_series,
};
