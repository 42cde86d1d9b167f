#include "client/command.h"
#include "client/table.h"

static bool show_resend(const struct invocation *invocation, const json_t *answer, struct err *err) {
    (void)invocation;
    return table_line(STYLE_PLAIN, err, "%s will be sent again, and any symbols that the upstream lacks.",
                      text_of_many(json_u64_at(answer, "profiles"), "profile").s);
}

const struct command command_resend = {
    .name = "resend",
    .group = GROUP_OPERATE,
    .summary = "have a collector forward again what its spool has kept",
    .details = "Use it when the upstream has lost recent profiles, or has refused some for a limit that is now raised. "
               "Those that it has count once. `status` shows the backlog. It needs the right to administer.",
    .example = "memprofctl resend --since 2h",
    .query = "resend",
    .show = show_resend,
};
