/* What the formats that hold a MemProf profile share: indexed, YAML and compact text. */
#pragma once

#include "lib/export/export.h"
#include "lib/memprof/memprof.h"

/* For exporter.needs. Explains why data from a sampling allocator cannot be exported. */
bool export_memprof_needs(const struct params *params, field_set available, field_set *fields, struct err *err);
/* Builds the sorted model under --full-schema and --stable, and fills the report. *out starts zeroed, and the caller
 * ends it even after a failure. */
bool export_memprof_model(const struct export_input *input, struct memprof *out, json_t *report, struct err *err);
