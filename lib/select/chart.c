#include "lib/select/chart.h"

#include "lib/select/charting.h"
#include "lib/select/elsewhere.h"

bool store_chart(struct store_reader *reader, const struct selection *selection, const struct chart_request *request,
                 chart_point_fn *visit, void *context, struct err *err) {
    if (request->step_ms <= 0)
        return err_set(err, ERR_USAGE, "--step must be longer than 0");
    if (is_elsewhere(reader, selection))
        return reader->elsewhere->chart(reader->fleet, selection, request, visit, context, err);
    SCOPED(charting_deinit) struct charting chart;
    charting_init(&chart, selection, request);
    return (!chart_is_ranked(request) ||
            (charting_score(&chart, reader, selection, err) && charting_keep_largest(&chart, err))) &&
           charting_sum(&chart, reader, selection, err) && charting_visit(&chart, visit, context, err);
}
