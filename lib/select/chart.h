/* Totals over all stacks, for each step of time and each group. They need no block. */
#pragma once

#include "lib/select/chart_request.h"

/* Visits the steps that hold data, by group and then by time. The rest comes last. */
bool store_chart(struct store_reader *reader, const struct selection *selection, const struct chart_request *request,
                 chart_point_fn *visit, void *context, struct err *err);
