#include "client/daemon_export.h"
#include "client/export_report.h"
#include "client/subsets.h"
#include "lib/local/output.h"

const struct command command_export = {
    .name = "export",
    .group = GROUP_ASK,
    .summary = "write the selected profiles as one file, for clang or another tool",
    .details = "The default format is the indexed profile that clang's -fmemory-profile-use reads. The same profiles, "
               "symbols and options always give the same bytes. The file is replaced only once it is complete.",
    .example = "memprofctl export --service shop --since 7d --where 'track!=canary' -o shop.memprof",
    .query = "export",
    .options = {output_params, subset_params},
    .run = daemon_export,
    .show = export_report_show,
};
