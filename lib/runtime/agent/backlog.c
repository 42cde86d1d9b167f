#include "lib/runtime/agent/backlog.h"

void backlog_put(struct backlog *backlog, const struct report *report) {
    struct report *reports = backlog->reports;
    size_t at = backlog->count++;
    for (; at > 0 && reports[at - 1].sequence > report->sequence; at--)
        reports[at] = reports[at - 1];
    reports[at] = *report;
    backlog->bytes += report->dump.len;

    while (backlog->count > BACKLOG_MAX_REPORTS || (backlog->count > 1 && backlog->bytes > BACKLOG_MAX_BYTES)) {
        backlog->bytes -= reports[0].dump.len;
        backlog->dropped++;
        region_deinit(&reports[0].dump);
        memmove(reports, reports + 1, --backlog->count * sizeof *reports);
    }
}

struct report backlog_take(struct backlog *backlog) {
    struct report report = backlog->reports[--backlog->count];
    backlog->bytes -= report.dump.len;
    return report;
}
