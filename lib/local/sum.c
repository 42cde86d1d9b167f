#include "lib/local/sum.h"

#include "lib/base/buf.h"
#include "lib/decode/heaptrack_report.h"

#include <sys/param.h>

void local_sum_deinit(struct local_sum *sum) {
    profile_deinit(&sum->profile);
    runs_deinit(&sum->runs);
}

bool local_sum_add(struct local_sum *sum, const struct local_sum *from, struct err *err) {
    struct coverage *total = &sum->coverage;
    const struct coverage *part = &from->coverage;
    if (part->profiles == 0)
        return true;
    if (total->profiles == 0 || part->first_ms < total->first_ms)
        total->first_ms = part->first_ms;
    if (total->profiles == 0 || part->last_ms > total->last_ms)
        total->last_ms = part->last_ms;
    total->profiles += part->profiles;
    total->processes += part->processes;
    total->standing += part->standing;
    total->moment_ms = MAX(total->moment_ms, part->moment_ms);
    total->fields |= part->fields;
    total->sources |= part->sources;
    return runs_add(&sum->runs, &sum->profile, &from->runs, &from->profile, err) &&
           profile_merge(&sum->profile, &from->profile, err);
}

bool local_sum_take(struct local_sum *sum, struct local_sum *from, struct err *err) {
    if (sum->coverage.profiles > 0)
        return local_sum_add(sum, from, err);
    local_sum_deinit(sum);
    *sum = *from;
    *from = LOCAL_SUM_INIT;
    return true;
}

int64_t local_dump_time(const struct decoded *decoded, const struct envelope *envelope) {
    if (envelope->time_ms != TIME_NONE)
        return envelope->time_ms;
    return decoded->time_ms == TIME_NONE ? envelope->file_time_ms : decoded->time_ms;
}

bool local_sum_take_dump(struct local_sum *sum, struct decoded *decoded, const struct envelope *envelope,
                         uint64_t long_run_ms, struct err *err) {
    int64_t time_ms = local_dump_time(decoded, envelope);
    struct coverage coverage = {
        .profiles = 1,
        .processes = envelope->position == 0,
        .first_ms = time_ms,
        .last_ms = time_ms,
        .moment_ms = decoded->profile.fields & FIELDS_GAUGE ? time_ms : TIME_NONE,
        .fields = decoded->profile.fields,
        .sources = SOURCE_BIT(decoded->source),
    };
    bool is_long = run_length_ms(&decoded->profile, envelope, time_ms) >= long_run_ms;
    SCOPED(local_sum_deinit) struct local_sum dump = {
        decoded->profile, coverage, {.has_long = is_long, .has_short = !is_long}};
    decoded->profile = (struct profile){0};
    return runs_add_builds(&dump.runs, &dump.profile, &decoded->build, time_ms, err) && local_sum_take(sum, &dump, err);
}

bool local_unpack(const struct file_content *file, uint64_t max_bytes, bool at_peak, struct buf *plain,
                  struct bytes *out, struct err *err) {
    bool is_heaptrack = heaptrack_recognizes(file->bytes);
    if (at_peak && !is_heaptrack)
        return err_set(err, ERR_UNSUPPORTED, "--peak needs heaptrack's files, and this is none");
    if (is_heaptrack && !heaptrack_sum(file, max_bytes, at_peak, plain, err))
        return false;
    *out = is_heaptrack || decode_unpack(file->bytes, max_bytes, plain) ? buf_bytes(plain) : file->bytes;
    return true;
}

bool local_each_dump(struct bytes file, struct envelope *envelope, uint64_t max_bytes, local_dump_fn *visit,
                     void *context, struct err *err) {
    do {
        struct bytes dump = {file.data + envelope->position, file.len - envelope->position};
        uint64_t dump_bytes;
        bool ok = decode_measure(dump, envelope->position > 0, max_bytes, &dump_bytes, err);
        if (ok && dump_bytes < dump.len)
            dump.len = dump_bytes;
        if (!ok || !visit(context, &(struct decode_input){dump, envelope, .max_bytes = max_bytes}, err)) {
            if (err->offset != ERR_NO_OFFSET)
                err->offset += envelope->position;
            return false;
        }
        envelope->position += dump.len;
    } while (envelope->position < file.len);
    return true;
}

static bool check_symbolized(const struct exporter *exporter, const json_t *report, const char *how, struct err *err) {
    if (exporter->mode != SELECT_FOR_COMPILER || json_u64_at(report, "stacks") > 0 ||
        json_u64_at(report, "bytes_left_out") == 0)
        return true;
    SCOPED(buf_deinit) struct buf modules = {0};
    size_t i;
    const json_t *module;
    buf_printf(&modules, "%s", "");
    json_array_foreach (json_object_get(report, "modules"), i, module) {
        const char *problem = json_text_at(module, "problem");
        buf_printf(&modules, "%s%s (%s%s)", i ? ", " : "", json_text_at(module, "name"),
                   *problem ? "" : "symbols: ", *problem ? problem : json_text_at(module, "symbols"));
    }
    return buf_ok(&modules, err) &&
           err_set(err, ERR_NOT_FOUND,
                   "no frame has DWARF, so the profile would be empty. Give %s the very file that ran, built "
                   "with -g or -gmlt -fdebug-info-for-profiling, and linked with --build-id. The dumps use %s",
                   how, (const char *)modules.data);
}

bool local_sum_export(const struct local_sum *sum, const struct exporter *exporter, const struct params *params,
                      struct symbols *symbols, const char *how, FILE *out, json_t **report, struct err *err) {
    struct profile shown = sum->profile; /* borrows all that it has */
    field_set needed;
    if (!exporter->needs(params, shown.fields, &needed, err))
        return false;
    FOR_EACH_FIELD (field, shown.fields & ~needed)
        shown.columns[field] = NULL;
    shown.fields &= needed;

    struct export_input input = {&shown, .coverage = &sum->coverage, .params = params, .symbols = symbols,
                                 .runs = &sum->runs};
    json_auto_t *result = NULL;
    if (!export_profile(exporter, &input, out, &result, err) || !check_symbolized(exporter, result, how, err))
        return false;
    *report = json_incref(result);
    return true;
}
