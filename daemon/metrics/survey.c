#include "daemon/metrics/survey.h"

#include "daemon/monitor.h"
#include "lib/commands/common/leak_search.h"

#include <math.h>

enum service_figure { INUSE, RESIDENT, LIMIT_RATIO, PROCESSES, VANISHED, OUT_OF_MEMORY, LEAK_RATE, FIGURE_COUNT };

static const struct {
    const char *name, *type, *help;
} families[FIGURE_COUNT] = {
    [INUSE] = {"inuse_bytes", "gauge", "Heap in use in the service's running processes."},
    [RESIDENT] = {"resident_bytes", "gauge", "Their resident memory. A shared page counts once."},
    [LIMIT_RATIO] = {"limit_ratio", "gauge", "Resident memory over the cgroup's limit, where that is highest."},
    [PROCESSES] = {"processes", "gauge", "Running processes."},
    [VANISHED] = {"vanished_total", "counter", "Processes that ended without an exit."},
    [OUT_OF_MEMORY] = {"out_of_memory_total", "counter", "Those of them that were killed for memory."},
    [LEAK_RATE] = {"leak_bytes_per_hour", "gauge", "Growth of the leaks in the running processes."},
};

struct service_figures {
    double figures[FIGURE_COUNT]; /* NAN: not measured */
};

struct surveyed_services {
    struct store_reader *reader;
    struct string_set names;
    VEC(struct service_figures) by_name;
};

static void services_deinit(struct surveyed_services *services) {
    store_reader_close(&services->reader);
    string_set_deinit(&services->names);
    vec_deinit(&services->by_name);
}

static bool note_service(void *context, const struct service_row *row, struct err *err) {
    struct surveyed_services *services = context;
    field_set fields = row->coverage.fields;
    struct service_figures service = {{
        [INUSE] = fields & FIELD_BIT(FIELD_INUSE_BYTES) ? 0 : NAN,
        [RESIDENT] = fields & FIELD_BIT(TOTAL_OF_MEMORY(MEMORY_RESIDENT)) ? 0 : NAN,
        [LIMIT_RATIO] = NAN,
        [VANISHED] = (double)row->vanished,
        [OUT_OF_MEMORY] = (double)row->out_of_memory,
        [LEAK_RATE] = fields & FIELD_BIT(FIELD_INUSE_BYTES) ? 0 : NAN,
    }};
    return string_set_keep(&services->names, &(const char *){row->service}, err) &&
           (vec_push(&services->by_name, service) || err_nomem(err));
}

static bool list_services(struct surveyed_services *services, const struct survey *survey, struct selection *all,
                          struct err *err) {
    *all = (struct selection)SELECTION_INIT;
    all->now_ms = survey->now_ms;
    return store_reader_open(survey->store, survey->cancelled, &services->reader, err) &&
           store_list_services(services->reader, all, note_service, services, err);
}

/* A reader sees the store as of one moment, so every process's service is listed. */
static double *figures_of(const struct surveyed_services *services, const char *name) {
    return services->by_name.at[string_set_find(&services->names, name, strlen(name))].figures;
}

static void put_family(const struct surveyed_services *services, enum service_figure figure, struct buf *out) {
    const char *name = families[figure].name;
    buf_printf(out, "# HELP memprofd_service_%s %s\n# TYPE memprofd_service_%s %s\n", name, families[figure].help, name,
               families[figure].type);
    for (size_t i = 0; i < services->by_name.len; i++) {
        double value = services->by_name.at[i].figures[figure];
        if (isnan(value))
            continue;
        buf_printf(out, "memprofd_service_%s{service=\"", name);
        /* A service's name holds no control characters. */
        for (const char *c = services->names.items.at[i].text; *c; c++)
            buf_printf(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
        buf_printf(out, "\"} %.16g\n", value);
    }
}

bool survey_memory(struct survey *survey, struct err *err) {
    SCOPED(services_deinit) struct surveyed_services services = {0};
    SCOPED(running_deinit) struct running running = {0};
    struct selection all;
    struct store_totals totals;
    if (!list_services(&services, survey, &all, err) || !store_count(services.reader, survey->now_ms, &totals, err) ||
        !running_find(services.reader, &all, survey->now_ms, &running, err))
        return false;
    for (size_t i = 0; i < running.processes.len; i++) {
        const struct running_process *process = &running.processes.at[i];
        double *figures = figures_of(&services, process->service);
        figures[PROCESSES]++;
        figures[INUSE] += (double)process->inuse_bytes;
        figures[RESIDENT] += (double)process->resident_bytes;
        if (process->limit_bytes)
            figures[LIMIT_RATIO] = fmax(figures[LIMIT_RATIO], running_share_of_limit(process));
    }
    monitor_metric(&survey->text, "active_series", "Series that count against max-series.",
                   (double)totals.active_series);
    survey->ages = running.processes.len > 0;
    for (enum service_figure figure = 0; figure < LEAK_RATE; figure++)
        put_family(&services, figure, &survey->text);
    return buf_ok(&survey->text, err);
}

bool survey_leaks(struct survey *survey, struct err *err) {
    SCOPED(services_deinit) struct surveyed_services services = {0};
    SCOPED(leak_search_deinit) struct leak_search search = {.cancelled = survey->cancelled, .only_running = true};
    struct selection all;
    if (!list_services(&services, survey, &all, err) || !leak_search_run(&search, services.reader, &all, err))
        return false;
    for (size_t i = 0; i < search.leaks.len; i++) {
        const struct leak *leak = &search.leaks.at[i];
        figures_of(&services, search.processes.at[leak->process].service)[LEAK_RATE] += leak->growth.bytes_per_hour;
    }
    survey->ages = search.leaks.len > 0;
    put_family(&services, LEAK_RATE, &survey->text);
    return buf_ok(&survey->text, err);
}
