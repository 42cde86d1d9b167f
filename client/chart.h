/* Small charts made of block characters. They start at zero, and NAN is a gap. */
#pragma once

#include "client/table.h"

/* One cell with a character for each value. */
void chart_put_spark(struct table *table, const double *values, size_t count);
/* The same for an array of numbers and nulls. */
void chart_put_trend(struct table *table, const json_t *values);

struct chart {
    const double *values;
    size_t count;
    const char *unit;
    const char *start, *end; /* written under the ends of the axis */
};

/* Columns, several lines high, at most as wide as the terminal if `count` leaves CHART_MARGIN of it. */
bool chart_print(const struct chart *chart, struct err *err);

enum { CHART_MARGIN = 12 };
