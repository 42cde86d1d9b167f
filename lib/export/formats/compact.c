#include "lib/text/compact.h"
#include "lib/export/memprof_model.h"

static bool write_compact(const struct export_input *input, FILE *out, json_t *report, struct err *err) {
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    return export_memprof_model(input, &memprof, report, err) &&
           compact_write(&memprof, !params_switch(input->params, "no-names"), out, err);
}

const struct exporter exporter_compact = {
    .name = "compact",
    .media_type = "application/yaml",
    .suffix = ".compact.yaml",
    .mode = SELECT_FOR_COMPILER,
    .needs = export_memprof_needs,
    .write = write_compact,
};
