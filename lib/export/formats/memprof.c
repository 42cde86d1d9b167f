#include "lib/export/memprof_model.h"
#include "lib/memprof/indexed.h"

static bool write_indexed(const struct export_input *input, FILE *out, json_t *report, struct err *err) {
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    unsigned version;
    if (!indexed_version_read(input->params, &version, err) || !export_memprof_model(input, &memprof, report, err))
        return false;
    if (version < INDEXED_CALLEE_VERSION && memprof.callees.len > 0 &&
        !json_warn(report, err, "%s callee GUIDs are dropped; --memprof-version 4 keeps them",
                   text_of_count(memprof.callees.len).s))
        return false;
    return indexed_write(&memprof, version, memprof.schema, out, err);
}

const struct exporter exporter_memprof = {
    .name = "memprof",
    .media_type = "application/octet-stream",
    .suffix = ".memprof",
    .mode = SELECT_FOR_COMPILER,
    .needs = export_memprof_needs,
    .write = write_indexed,
};
