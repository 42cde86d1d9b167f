#include "lib/commands/common/per.h"

const char *const per_names[] = {[PER_PROCESS] = "process", [PER_HOUR] = "hour", [PER_NOTHING] = NULL};

bool per_read(const struct params *params, const struct metric *metric, enum per *out, struct err *err) {
    size_t per = PER_NOTHING;
    if (!params_choice(params, "per", per_names, &per, err))
        return false;
    if (per != PER_NOTHING && metric->divisor)
        return err_set(err, ERR_USAGE, "--per: %s is a mean already", metric->name);
    if (per == PER_HOUR && metric_is_gauge(metric))
        return err_set(err, ERR_USAGE, "--per hour: %s does not add up over time; try --metric alloc_bytes",
                       metric->name);
    *out = (enum per)per;
    return true;
}

const char *per_name(enum per per) {
    return per_names[per];
}

/* In-use values come only from the processes that were running, not from all that ever ran. */
static bool count_processes(const struct metric *metric, const struct coverage *coverage, double *out,
                            struct err *err) {
    if (coverage->coarse && !metric_is_gauge(metric))
        return err_set(err, ERR_UNSUPPORTED, "--per process: data older than keep-detail knows no process");
    double processes = metric_is_gauge(metric) ? coverage->standing : (double)coverage->processes;
    *out = processes > 0 ? processes : 1;
    return true;
}

static bool count_hours(const struct load *load, double *out, struct err *err) {
    int64_t since_ms = load->selection.since_ms == TIME_NONE ? load->coverage.first_ms : load->selection.since_ms;
    int64_t until_ms = load->selection.until_ms == TIME_NONE ? load->coverage.last_ms : load->selection.until_ms;
    if (since_ms == TIME_NONE || until_ms <= since_ms)
        return err_set(err, ERR_USAGE,
                       "--per hour: one side's profiles span no time; give its range with --since and --until, or "
                       "--base-since and --base-until");
    *out = (double)(until_ms - since_ms) / HOUR_MS;
    return true;
}

bool per_divisor(enum per per, const struct metric *metric, const struct load *load, double *out, struct err *err) {
    if (per == PER_PROCESS)
        return count_processes(metric, &load->coverage, out, err);
    if (per == PER_HOUR)
        return count_hours(load, out, err);
    *out = 1;
    return true;
}
