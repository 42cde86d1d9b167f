#include "client/command.h"
#include "client/table.h"
#include "lib/base/text.h"

static bool show_problems(const struct invocation *invocation, const json_t *answer, struct err *err) {
    (void)invocation;
    size_t i;
    const json_t *problem;
    json_array_foreach (json_object_get(answer, "problems"), i, problem)
        if (json_is_string(problem) && !table_line(STYLE_BAD, err, "%s", json_string_value(problem)))
            return false;
    return json_u64_at(answer, "problem_count") > 0 ||
           table_line(STYLE_GOOD, err, "The store and the symbols are intact.");
}

static bool run_verify(const struct command *command, const struct invocation *invocation, struct err *err) {
    json_auto_t *answer = NULL;
    if (!command_ask(command, invocation, NULL, NULL, &answer, err) || !command_print(command, invocation, answer, err))
        return false;
    uint64_t problems = json_u64_at(answer, "problem_count");
    return problems == 0 || err_set(err, ERR_DAMAGED, "found %s", text_of_many(problems, "problem").s);
}

const struct command command_verify = {
    .name = "verify",
    .group = GROUP_OPERATE,
    .summary = "check every stored page, block and symbol file",
    .details = "Ingest goes on meanwhile, and nothing is changed. It exits with 1 if it finds a problem. It needs the "
               "right to administer.",
    .example = "memprofctl verify",
    .query = "verify",
    .run = run_verify,
    .show = show_problems,
};
