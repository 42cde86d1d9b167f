#include "lib/export/memprof_model.h"

#include "lib/analysis/own_code.h"
#include "lib/export/anchors.h"
#include "lib/export/for_clang.h"
#include "lib/memprof/from_profile.h"
#include "lib/memprof/indexed.h"
#include "lib/memprof/stable.h"

#include <sys/param.h>

static memprof_schema chosen_schema(const struct params *params) {
    return params_switch(params, "full-schema") ? SCHEMA_FULL : SCHEMA_CLANG;
}

bool export_memprof_needs(const struct params *params, field_set available, field_set *fields, struct err *err) {
    struct hint_thresholds thresholds = HINT_THRESHOLDS_INIT;
    unsigned version;
    if (!indexed_version_read(params, &version, err) || !hint_thresholds_read(&thresholds, params, err))
        return false;
    if (params_switch(params, "stable") && params_switch(params, "full-schema"))
        return err_set(err, ERR_USAGE, "--stable keeps only the fields that clang reads; leave out --full-schema");
    if ((available & FIELDS_CLANG) != FIELDS_CLANG)
        return err_set(
            err, ERR_UNSUPPORTED,
            "a MemProf profile cannot be made of this data: clang needs each context's lifetime and access "
            "density, which jemalloc, gperftools, Go, heaptrack and the plain sampler do not record. Profile with "
            "`memprofctl run --touch` or a build made with -fmemory-profile, or use --format pprof");
    *fields = (memprof_schema_fields(chosen_schema(params)) | FIELD_BIT(FIELD_SAMPLES)) & available;
    return true;
}

static bool report_tally(const struct memprof *memprof, const struct memprof_tally *tally, json_t *report,
                         struct err *err) {
    if (!json_put(report, "stacks", json_of_u64(tally->contexts), err) ||
        !json_put(report, "functions", json_of_u64(memprof->records.len), err) ||
        !json_put(report, "scaled_stacks", json_of_u64(tally->scaled_contexts), err) ||
        !json_put(report, "bytes_total", json_of_u64(tally->bytes_total), err) ||
        !json_put(report, "bytes_left_out", json_of_u64(tally->bytes_left_out), err) ||
        !for_clang_report_other_versions(tally->bytes_other_versions, tally->bytes_total, report, err))
        return false;
    return tally->bytes_left_out == 0 ||
           json_warn(report, err,
                     "%s of %s (%.1f%%) are left out, as no frame of the program's own in their stacks has DWARF",
                     text_of_bytes((double)tally->bytes_left_out).s, text_of_bytes((double)tally->bytes_total).s,
                     100.0 * (double)tally->bytes_left_out / (double)tally->bytes_total);
}

/* Each context has one info, which all records that hold it share. */
static bool report_cold(const struct memprof *memprof, const struct params *params, json_t *report, struct err *err) {
    struct hint_thresholds thresholds = HINT_THRESHOLDS_INIT;
    uint64_t bytes = 0;
    if (!hint_thresholds_read(&thresholds, params, err))
        return false;
    for (struct memprof_info_id info = {0}; info.index < memprof->info_words.len;
         info = memprof_next_info(memprof, info))
        if (hint_classify(&thresholds, memprof_averages(memprof, info)) == HINT_COLD)
            bytes = add_saturating(bytes, memprof_value(memprof, info, TAG_TOTAL_SIZE));
    return json_put(report, "cold_bytes", json_of_u64(bytes), err);
}

/* clang 19 can read any version but the last, and always gives hot hints. */
static bool stabilize(struct memprof *memprof, const struct params *params, struct err *err) {
    struct hint_thresholds thresholds = HINT_THRESHOLDS_INIT;
    unsigned version;
    if (!indexed_version_read(params, &version, err))
        return false;
    thresholds.hot_hints = version < INDEXED_CALLEE_VERSION;
    return hint_thresholds_read(&thresholds, params, err) && memprof_stabilize(memprof, &thresholds, err);
}

bool export_memprof_model(const struct export_input *input, struct memprof *out, json_t *report, struct err *err) {
    struct memprof_tally tally;
    struct own_code own;
    if (!memprof_from_profile(input->profile, input->frames, chosen_schema(input->params), out, &tally, err) ||
        !report_cold(out, input->params, report, err) ||
        (params_switch(input->params, "stable") && !stabilize(out, input->params, err)) ||
        !anchors_complete(input, out, err))
        return false;
    if ((input->coverage->sources & ~SOURCES_COMPILER) &&
        !json_warn(report, err, "profiles from neither MemProf nor --touch are left out, as they record no accesses"))
        return false;
    if (!own_code_measure(input->profile, input->frames, true, &own, err))
        return false;
    /* A stack of libc's frames alone is written, but can give no hint. */
    tally.bytes_left_out = MAX(tally.bytes_left_out, tally.bytes_total - own.alloc_bytes);
    return json_put(report, "has_own_code", json_boolean(own.is_present), err) &&
           report_tally(out, &tally, report, err);
}
