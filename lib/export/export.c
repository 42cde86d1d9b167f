#include "lib/export/export.h"

#include "lib/analysis/metric.h"
#include "lib/base/buf.h"
#include "lib/export/for_clang.h"
#include "lib/memprof/hint.h"
#include "lib/memprof/indexed_version.h"
#include "lib/symbols/elf_file.h"

#define ROW(name) extern const struct exporter exporter_##name;
#include "exporters.inc"
#undef ROW

static const struct exporter *const exporters[] = {
#define ROW(name) &exporter_##name,
#include "exporters.inc"
#undef ROW
};

static const char *const format_names[] = {
#define ROW(name) #name,
#include "exporters.inc"
#undef ROW
    NULL,
};

const struct param_spec export_params[] = {
    {.name = "format",
     .value = "FORMAT",
     .choices = format_names,
     .help = "memprof (the default), pprof, folded, yaml, compact or html"},
    {.name = "metric",
     .value = "NAME",
     .choices = metric_names,
     .help = "what folded counts, and what pprof and html show first"},
    INDEXED_VERSION_PARAM_SPEC,
    {.name = "full-schema", .help = "write all 27 MemProf fields, not just the four that clang reads"},
    {.name = "full-names", .help = "keep C++ names whole even if the file becomes huge (folded)"},
    {.name = "only-metric", .help = "write --metric as the only sample type (pprof)"},
    {.name = "no-names", .help = "write GUIDs only (yaml, compact)"},
    {.name = "stable", .help = "round each context's numbers to its class, so that only a new hint changes the file"},
    BUILD_PARAM_SPEC,
    HINT_PARAM_SPECS,
    {0},
};

bool exporter_choose(const struct params *params, const struct exporter **out, struct err *err) {
    size_t chosen = SIZE_MAX;
    /* A wrong value is a mistake even for a format that has no use for it. */
    const struct metric *metric;
    unsigned version;
    if (!params_choice(params, "format", format_names, &chosen, err) || !metric_choose(params, 0, &metric, err) ||
        !metric_check_stacks(metric, err) || !indexed_version_read(params, &version, err))
        return false;
    *out = chosen == SIZE_MAX ? &exporter_memprof : exporters[chosen];
    return true;
}

bool exporter_of_path(const char *path, const struct exporter **out, struct err *err) {
    SCOPED(buf_deinit) struct buf suffixes = {0};
    size_t longest = 0;
    for (size_t i = 0; i < COUNT_OF(exporters); i++) {
        size_t len = strlen(exporters[i]->suffix);
        buf_printf(&suffixes, "%s%s", i ? ", " : "", exporters[i]->suffix);
        if (len > longest && len <= strlen(path) && strcasecmp(path + strlen(path) - len, exporters[i]->suffix) == 0) {
            longest = len;
            *out = exporters[i];
        }
    }
    return longest ||
           (buf_ok(&suffixes, err) && err_set(err, ERR_USAGE, "give --format, or a file name that ends with one of %s",
                                              (const char *)suffixes.data));
}

struct reported_module {
    const struct module *module;
    const struct module_symbols *symbols;
};

static int compare_modules(const void *left, const void *right) {
    const struct module *a = ((const struct reported_module *)left)->module,
                        *b = ((const struct reported_module *)right)->module;
    int order = build_id_compare(&a->build_id, &b->build_id);
    return order ? order : strcmp(a->path, b->path);
}

static bool report_modules(const struct export_input *input, json_t *report, struct err *err) {
    size_t count = input->frames->modules.len;
    SCOPED(free_scoped) struct reported_module *rows = calloc(count + 1, sizeof *rows);
    if (!rows)
        return err_nomem(err);
    for (size_t i = 0; i < count; i++)
        rows[i] = (struct reported_module){&input->profile->stacks.modules.at[i], &input->frames->modules.at[i]};
    qsort(rows, count, sizeof *rows, compare_modules);
    for (size_t i = 0; i < count; i++) {
        const struct module_symbols *symbols = rows[i].symbols;
        json_t *row = json_pack("{so ss ss so}", "name", json_of_text(symbols->name), "build_id",
                                text_of_build_id(&rows[i].module->build_id).s, "symbols",
                                symbol_quality_name(symbols->quality), "problem", json_of_text(symbols->problem));
        if (!json_push(json_object_get(report, "modules"), row, err) ||
            (*symbols->problem && !json_warn(report, err, "%s: %s", symbols->name, symbols->problem)))
            return false;
    }
    return true;
}

bool export_symbolized(const struct exporter *exporter, const struct export_input *input, FILE *out, json_t **report,
                       struct err *err) {
    const struct coverage *coverage = input->coverage;
    json_auto_t *result = json_pack("{ss so so so s[] s[]}", "format", exporter->name, "profiles",
                                    json_of_u64(coverage->profiles), "first_time", json_of_time(coverage->first_ms),
                                    "last_time", json_of_time(coverage->last_ms), "modules", "warnings");
    if (!result)
        return err_nomem(err);
    if (!report_modules(input, result, err) || !exporter->write(input, out, result, err))
        return false;
    *report = json_incref(result);
    return true;
}

static bool export_for_clang(const struct exporter *exporter, const struct export_input *input, FILE *out,
                             json_t **report, struct err *err) {
    SCOPED(for_clang_deinit) struct for_clang prepared = {0};
    json_auto_t *result = NULL;
    unsigned version;
    if (!indexed_version_read(input->params, &version, err) ||
        !for_clang_init(&prepared,
                        &(struct for_clang_input){input->profile, input->runs, input->params, input->symbols,
                                                  input->cancelled, .wants_calls = version >= INDEXED_CALLEE_VERSION},
                        err))
        return false;
    struct export_input symbolized = *input;
    symbolized.profile = prepared.copied ? &prepared.copy : input->profile;
    symbolized.frames = &prepared.frames;
    if (!export_symbolized(exporter, &symbolized, out, &result, err) ||
        !lead_build_report(&prepared.builds, result, err))
        return false;
    *report = json_incref(result);
    return true;
}

bool export_profile(const struct exporter *exporter, const struct export_input *input, FILE *out, json_t **report,
                    struct err *err) {
    const struct metric *metric;
    if (!metric_choose(input->params, 0, &metric, err))
        return false;
    if (exporter->mode == SELECT_FOR_COMPILER || metric->cold_only)
        return export_for_clang(exporter, input, out, report, err);
    SCOPED(frames_deinit) struct frames frames = {0};
    struct export_input symbolized = *input;
    symbolized.frames = &frames;
    return symbols_resolve(input->symbols, &input->profile->stacks, input->cancelled, &frames, err) &&
           export_symbolized(exporter, &symbolized, out, report, err);
}
