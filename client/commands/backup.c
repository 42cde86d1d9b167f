#include "client/command.h"
#include "client/download.h"
#include "client/table.h"
#include "lib/base/text.h"

static bool show_backup(const struct invocation *invocation, const json_t *answer, struct err *err) {
    return table_line(STYLE_PLAIN, err, "Wrote %s: %s, %s.", params_get(&invocation->options, "output"),
                      text_of_many(json_u64_at(answer, "files"), "file").s,
                      text_of_bytes(json_number_at(answer, "bytes")).s);
}

const struct command command_backup = {
    .name = "backup",
    .group = GROUP_OPERATE,
    .summary = "write the store and the symbols as a tar file, while ingest goes on",
    .details = "It holds every profile that was acknowledged before it began. To restore it, unpack it into an empty "
               "folder and start memprofd with that as --state-dir. It needs the right to administer.",
    .example = "memprofctl backup -o memprofd-backup.tar",
    .query = "backup",
    .options = {output_params},
    .run = download_run,
    .show = show_backup,
};
