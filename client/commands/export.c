#include "client/command.h"
#include "client/output.h"

static bool show_export(const struct invocation *invocation, const json_t *answer, struct err *err) {
    (void)err;
    fputs("Wrote ", stdout);
    text_put_escaped(params_get(&invocation->options, "output"), stdout);
    printf(": %s from %s.\n", text_of_many(json_u64_at(answer, "stacks"), "stack").s,
           text_of_many(json_u64_at(answer, "profiles"), "profile").s);
    return true;
}

static bool run_export(const struct command *command, const struct invocation *invocation, struct err *err) {
    SCOPED(output_deinit) struct output output = {0};
    json_auto_t *answer = NULL;
    if (!output_init(&output, &invocation->options, err) ||
        !command_ask(command, invocation, NULL, output.stream, &answer, err) || !output_commit(&output, err))
        return false;
    if (output.stream != stdout)
        return command_print(command, invocation, answer, err);
    command_warn(answer);
    return true;
}

const struct command command_export = {
    .name = "export",
    .group = GROUP_ASK,
    .summary = "write the selected profiles as one file, for clang or another tool",
    .details = "The default format is the indexed profile that clang's -fmemory-profile-use reads. The same profiles, "
               "symbols and options always give the same bytes. The file is replaced only once it is complete.",
    .example = "memprofctl export --service shop --since 7d --where 'track!=canary' -o shop.memprof",
    .query = "export",
    .options = {output_params},
    .run = run_export,
    .show = show_export,
};
