#include "lib/export/memprof_model.h"
#include "lib/text/llvm_yaml.h"

static bool write_yaml(const struct export_input *input, FILE *out, json_t *report, struct err *err) {
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    return export_memprof_model(input, &memprof, report, err) &&
           llvm_yaml_write(&memprof, !params_switch(input->params, "no-names"), out, err);
}

const struct exporter exporter_yaml = {
    .name = "yaml",
    .media_type = "application/yaml",
    .suffix = ".yaml",
    .mode = SELECT_FOR_COMPILER,
    .needs = export_memprof_needs,
    .write = write_yaml,
};
