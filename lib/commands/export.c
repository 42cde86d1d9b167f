/* The selection as a file. */
#include "lib/export/export.h"
#include "lib/commands/common/load.h"

/* A format for people shows a metric, which decides how its profiles are selected. */
static bool choose_mode(struct load *load, const struct query *query, const struct exporter *exporter,
                        enum select_mode *mode, struct err *err) {
    const struct metric *metric;
    *mode = exporter->mode;
    if (exporter->mode == SELECT_FOR_COMPILER)
        return true;
    if (!metric_choose(query->params, load->available, &metric, err))
        return false;
    load->selection.sources = metric->sources;
    *mode = metric->mode;
    return true;
}

static bool check_unfiltered(const struct params *params, const struct exporter *exporter, struct err *err) {
    for (const struct param_spec *spec = view_params; exporter->mode == SELECT_FOR_COMPILER && spec->name; spec++)
        if (params_get(params, spec->name))
            return err_set(err, ERR_USAGE, "--%s does not apply to the %s format, which is for the compiler",
                           spec->name, exporter->name);
    return true;
}

/* The reader is closed before the file is written, which lasts as long as the asker takes to read it. */
static bool load_for_export(struct load *load, struct query *query, const struct exporter *exporter, json_t *answer,
                            struct err *err) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    if (!query_open_reader(query, &reader, err) || !load_select(load, query, reader, err))
        return false;
    if (!load->available || (exporter->mode == SELECT_FOR_COMPILER && !load->coverage.profiles))
        return load_explain_empty(load, reader, err);
    field_set fields;
    enum select_mode mode;
    if ((exporter->mode != SELECT_FOR_COMPILER && !load_settle_metric(load, query, answer, err)) ||
        !exporter->needs(query->params, load->available, &fields, err) ||
        !choose_mode(load, query, exporter, &mode, err) || !load_profile(load, query, reader, mode, fields, err))
        return false;
    if (load_is_empty(load))
        return load_explain_empty(load, reader, err);
    return load_describe(load, reader, answer, "selection", err);
}

static json_t *json_of_file_name(const struct load *load, const struct exporter *exporter) {
    const char *stem = load->services.items.len == 1 ? load->services.items.at[0].text : "heap";
    return json_sprintf("%s%s", service_file_name(stem).s, exporter->suffix);
}

static bool run(const struct query *asked, json_t *answer, struct err *err) {
    struct query settled = *asked, *query = &settled;
    const struct exporter *exporter;
    SCOPED(load_deinit) struct load load = LOAD_INIT;
    if (!exporter_choose(query->params, &exporter, err) || !view_check(query->params, err) ||
        !check_unfiltered(query->params, exporter, err) || !load_for_export(&load, query, exporter, answer, err))
        return false;
    const struct export_input input = {
        .profile = &load.profile,
        .coverage = &load.coverage,
        .params = query->params,
        .symbols = query->symbols,
        .cancelled = query->cancelled,
        .runs = &load.runs,
    };
    json_auto_t *report = NULL;
    if (!export_profile(exporter, &input, query->body, &report, err))
        return false;
    if (json_array_extend(json_object_get(answer, "warnings"), json_object_get(report, "warnings")) ||
        json_object_del(report, "warnings") || json_object_update(answer, report))
        return err_nomem(err);
    return json_put(answer, "media_type", json_string(exporter->media_type), err) &&
           json_put(answer, "file_name", json_of_file_name(&load, exporter), err);
}

const struct query_command query_export = {
    .name = "export",
    .right = RIGHT_READ,
    .gives_file = true,
    .params = {selection_params, export_params, view_params},
    .run = run,
};
