#include "client/local_merge.h"

#include "client/local_read.h"
#include "client/profile_file.h"
#include "client/subsets.h"
#include "lib/base/list_file.h"
#include "lib/base/pages.h"
#include "lib/base/parallel.h"
#include "lib/export/export.h"

enum { MAX_THREADS = 256 };

const struct param_spec local_merge_params[] = {
    {.name = "binary", .value = "ELF", .repeats = true, .help = "a profiled program or library, or its debug file"},
    {.name = "profiled-binary", .value = "ELF", .repeats = true, .help = "the same, as llvm-profdata spells it"},
    {.name = "symbol-path", .value = "DIR", .repeats = true, .help = "a folder in which to look for other binaries"},
    {.name = "input-files", .letter = 'f', .value = "FILE", .repeats = true, .help = "a list of inputs, one a line"},
    {.name = "num-threads", .letter = 'j', .value = "N", .help = "how many threads to use (one a core, up to 8)"},
    {.name = "peak", .help = "take the in-use values of heaptrack's files at their peak, and not at their end"},
    {.name = "max-dump-size", .value = "SIZE", .help = "the largest dump to read (1GiB)"},
    {0},
};

typedef VEC(const char *) path_list;

struct merge {
    const struct invocation *invocation;
    const struct params *export_options;
    const struct exporter *exporter;
    struct file_list files;
    path_list binaries, symbol_paths;
    struct symbols *symbols;
    struct local_read_result inputs;
};

static void merge_deinit(struct merge *merge) {
    file_list_deinit(&merge->files);
    symbols_close(merge->symbols);
    vec_deinit(&merge->binaries);
    vec_deinit(&merge->symbol_paths);
    local_sum_deinit(&merge->inputs.sum);
}

/* A line of llvm-profdata's list is "PATH" or "WEIGHT,PATH". */
static bool add_listed(void *files, char *path, struct err *err) {
    size_t digits = strspn(path, "0123456789");
    if (digits == 0 || path[digits] != ',')
        return file_list_add(files, path, err);
    if (digits > 1 || path[0] != '1')
        return err_set(err, ERR_UNSUPPORTED, "MemProf profiles cannot be weighted");
    return file_list_add(files, path + digits + 1 + strspn(path + digits + 1, " \t"), err);
}

static bool list_files(struct file_list *files, const struct invocation *invocation, struct err *err) {
    if (invocation->operands.len == 0 && !params_get(&invocation->options, "input-files"))
        return err_set(err, ERR_USAGE, "name the files or folders to merge");
    /* What an earlier run wrote into a folder of dumps would count them all again. */
    const char *output = params_get(&invocation->options, "output");
    if (output && stat(output, &files->passed_over) != 0)
        files->passed_over = (struct stat){0};
    for (size_t i = 0; i < invocation->operands.len; i++)
        if (!file_list_add(files, invocation->operands.at[i], err))
            return false;
    const char *list;
    for (size_t at = 0; (list = params_next(&invocation->options, "input-files", &at));)
        if (!list_file_read(list, add_listed, files, err))
            return false;
    return files->files.len > 0 || err_set(err, ERR_NOT_FOUND, "there are no files to merge");
}

/* Leaves a NULL after the last. */
static bool collect(path_list *paths, const struct params *options, const char *name, struct err *err) {
    for (size_t at = 0; vec_reserve(paths, 1); paths->len++)
        if (!(paths->at[paths->len] = params_next(options, name, &at)))
            return true;
    return err_nomem(err);
}

static bool open_symbols(struct merge *merge, const struct params *options, struct err *err) {
    if (!collect(&merge->binaries, options, "binary", err) ||
        !collect(&merge->binaries, options, "profiled-binary", err) ||
        !collect(&merge->symbol_paths, options, "symbol-path", err) ||
        !symbols_open(&(struct symbols_options){.search_paths = merge->symbol_paths.at}, &merge->symbols, err))
        return false;
    for (size_t i = 0; i < merge->binaries.len; i++) {
        struct symbols_added added;
        if (!symbols_use_file(merge->symbols, merge->binaries.at[i], &added, err))
            return false;
    }
    return true;
}

/* A format that suits a sum of others can still be one that a single file adds nothing to. */
static bool check_dump(const void *context, field_set available, struct err *err) {
    const struct merge *merge = context;
    field_set needed;
    return merge->exporter->mode != SELECT_FOR_COMPILER ||
           merge->exporter->needs(merge->export_options, available, &needed, err);
}

static bool read_files(struct merge *merge, const struct params *options, struct err *err) {
    struct local_read_options reading = {
        .binaries = merge->binaries.at,
        .symbols = merge->symbols,
        .mode = merge->exporter->mode,
        .at_peak = params_switch(options, "peak"),
        .check = check_dump,
        .context = merge,
    };
    uint64_t threads = 0;
    if (!hint_cold_lifetime_read(merge->export_options, &reading.long_run_ms, err) ||
        !profile_file_limit(options, &reading.max_dump_bytes, err) ||
        !params_u64(options, "num-threads", 0, MAX_THREADS, &threads, err))
        return false;
    field_set needed = FIELDS_ALL;
    if (reading.mode == SELECT_FOR_COMPILER && !merge->exporter->needs(merge->export_options, FIELDS_ALL, &needed, err))
        return false;
    reading.unwanted = FIELDS_ALL & ~needed;
    parallel_allow(threads ? threads : parallel_cores());
    parallel_start_apart();
    pages_for_short_run();
    return local_read(&merge->files, &reading, &merge->inputs, err) &&
           (merge->inputs.sum.coverage.profiles > 0 ||
            err_set(err, ERR_NOT_FOUND, "none of the files is a heap profile"));
}

static bool report_inputs(const struct local_read_result *inputs, json_t *report, struct err *err) {
    return json_put(report, "repeats", json_of_u64(inputs->repeats), err) &&
           (!inputs->repeats ||
            json_warn(report, err, "repeated dumps count once: %s left out", text_of_count(inputs->repeats).s));
}

static bool write_whole(void *context, FILE *out, json_t **report, struct err *err) {
    struct merge *merge = context;
    const struct params *options = &merge->invocation->options;
    if (!open_symbols(merge, options, err) || !read_files(merge, options, err))
        return false;
    json_auto_t *result = NULL;
    if (!local_sum_export(&merge->inputs.sum, merge->exporter, merge->export_options, merge->symbols, "--binary", out,
                          &result, err) ||
        !report_inputs(&merge->inputs, result, err))
        return false;
    *report = json_incref(result);
    return true;
}

static bool list_units(void *context, const struct build_id *build_id, compile_unit_fn *visit, void *visit_context,
                       struct err *err) {
    const struct merge *merge = context;
    return symbols_list_units(merge->symbols, build_id, NULL, visit, visit_context, err);
}

bool local_merge(const struct invocation *invocation, const struct params *export_options, json_t **report,
                 struct err *err) {
    SCOPED(merge_deinit) struct merge merge = {.invocation = invocation, .export_options = export_options};
    return exporter_choose(export_options, &merge.exporter, err) && check_dump(&merge, FIELDS_ALL, err) &&
           list_files(&merge.files, invocation, err) &&
           subsets_write(&invocation->options, &(struct subset_source){write_whole, list_units, &merge}, report, err);
}
