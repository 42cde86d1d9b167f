#include "client/export_report.h"
#include "client/local_merge.h"
#include "client/subsets.h"
#include "lib/export/export.h"
#include "lib/local/output.h"

static const struct param_spec merge_params[] = {
    {.name = "memprof-full-schema", .help = "--full-schema, as llvm-profdata spells it"},
    SUBSET_PARAM_SPECS,
    {0},
};

static bool run_merge(const struct command *command, const struct invocation *invocation, struct err *err) {
    SCOPED(params_deinit) struct params options = {0};
    for (size_t i = 0; i < invocation->options.items.len; i++) {
        const struct param *option = &invocation->options.items.at[i];
        const char *name = strcmp(option->name, "memprof-full-schema") == 0 ? "full-schema" : option->name;
        if (!params_add(&options, name, option->value, err))
            return false;
    }
    json_auto_t *report = NULL;
    return local_merge(invocation, &options, &report, err) && command_print(command, invocation, report, err);
}

const struct command command_merge = {
    .name = "merge",
    .group = GROUP_FILES,
    .summary = "sum profiles into one file, without a daemon",
    .details = "It takes raw MemProf dumps, indexed profiles and every other format that push takes, and writes the "
               "bytes that export would. A dump that is given twice counts once. Of the numbered dumps of a jemalloc "
               "or gperftools process, the last counts. If any input is damaged, nothing is written.",
    .operands = "FILE|DIR|-...",
    .example = "memprofctl merge --binary ./shop -o shop.memprof dumps/",
    .options = {output_params, local_merge_params, export_params, merge_params},
    .run = run_merge,
    .show = export_report_show,
};
