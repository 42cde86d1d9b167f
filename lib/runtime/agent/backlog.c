#include "lib/runtime/agent/backlog.h"

void backlog_put(struct backlog *backlog, const struct agent_report *report) {
    struct agent_report *reports = backlog->reports;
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

struct agent_report backlog_take(struct backlog *backlog) {
    struct agent_report report = backlog->reports[--backlog->count];
    backlog->bytes -= report.dump.len;
    return report;
}
