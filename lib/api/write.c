/* A profile into an output format. */
#include "lib/api/handle.h"
#include "lib/base/arguments.h"
#include "lib/local/output.h"

#include <locale.h>

static bool read_options(const char *format, const char *const *options, struct params *out, struct err *err) {
    const struct param_spec *const lists[PARAM_LISTS] = {export_params};
    for (size_t at = 0; options && options[at];) {
        if (!argument_is_option(options[at]))
            return err_set(err, ERR_USAGE, "\"%.80s\" is not an option such as --metric=alloc_bytes", options[at]);
        if (!argument_read_option((char *const *)options, &at, lists, out, err))
            return false;
    }
    return params_add(out, "format", format, err) && params_check(out, lists, err);
}

/* A single run is treated alike whether it is short or long. */
static bool check_cold_lifetime(const struct memprofd_profile *handle, const struct local_sum *sum,
                                const struct params *params, struct err *err) {
    uint64_t lifetime_ms;
    if (!hint_cold_lifetime_read(params, &lifetime_ms, err))
        return false;
    if (lifetime_ms != handle->dumps.long_run_ms && sum->coverage.profiles > 1)
        handle_warn(handle, "short runs may take hints away, as they were told from long ones by another lifetime than "
                            "--cold-lifetime; give the same to memprofd_set_cold_lifetime() before reading");
    return true;
}

static bool export(const struct memprofd_profile *handle, const char *format, const char *const *options, FILE *out,
                   json_t **report, struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    SCOPED(symbols_scoped) struct symbols *symbols = NULL;
    const struct exporter *exporter;
    if (!read_options(format, options, &params, err) || !exporter_choose(&params, &exporter, err))
        return false;
    if (local_dumps_is_empty(&handle->dumps))
        return err_set(err, ERR_NOT_FOUND, "no dump has been read");
    SCOPED(local_sum_deinit) struct local_sum room = LOCAL_SUM_INIT;
    const struct local_sum *sum = handle_sum(handle, exporter->mode, &room, err);
    return sum && (exporter->mode != SELECT_FOR_COMPILER || check_cold_lifetime(handle, sum, &params, err)) &&
           handle_open_symbols(handle, &symbols, err) &&
           local_sum_export(sum, exporter, &params, symbols, "memprofd_add_binary()", out, report, err);
}

static bool write_stream(const struct memprofd_profile *profile, const char *format, const char *const *options,
                         FILE *out, struct err *err) {
    /* The caller's locale may have a decimal comma, which neither the options nor the formats know. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return err_nomem(err);
    locale_t callers = uselocale(plain);
    json_auto_t *report = NULL;
    bool ok = export(profile, format, options, out, &report, err);
    uselocale(callers);
    freelocale(plain);

    size_t i;
    const json_t *warning;
    json_array_foreach (json_object_get(report, "warnings"), i, warning)
        handle_warn(profile, json_string_value(warning));
    return ok;
}

bool memprofd_write(const struct memprofd_profile *profile, const char *format, const char *const *options, FILE *out,
                    struct memprofd_error *error) {
    struct err err;
    bool ok = write_stream(profile, format, options, out, &err) && file_flush(out, "the stream", &err);
    return handle_result(ok, &err, error);
}

bool memprofd_write_file(const struct memprofd_profile *profile, const char *format, const char *const *options,
                         const char *path, struct memprofd_error *error) {
    SCOPED(output_deinit) struct output output = {0};
    struct err err;
    bool ok = output_open(&output, path, &err) && write_stream(profile, format, options, output.stream, &err) &&
              output_commit(&output, &err);
    return handle_result(ok, &err, error);
}
