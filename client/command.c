#include "client/command.h"

#include "client/progress.h"
#include "lib/commands/common/query.h"
#include "lib/local/output.h"

#include <stdarg.h>

bool command_ask(const struct command *command, const struct invocation *invocation, const struct params *extra,
                 FILE *body, json_t **answer, struct err *err) {
    const struct query_command *query = query_find(command->query);
    SCOPED(params_deinit) struct params params = {0};
    for (size_t i = 0; query && i < invocation->options.items.len; i++) {
        const struct param *option = &invocation->options.items.at[i];
        bool replaced = extra && params_get(extra, option->name);
        if (!replaced && param_spec_find(query->params, option->name) &&
            !params_add(&params, option->name, option->value, err))
            return false;
    }
    for (size_t i = 0; extra && i < extra->items.len; i++)
        if (!params_add(&params, extra->items.at[i].name, extra->items.at[i].value, err))
            return false;
    SCOPED(connection_close) struct connection *connection = NULL;
    return connection_open(&invocation->options, &connection, err) &&
           connection->query(connection, command->query, &params, body, answer, err);
}

void command_warn(const json_t *answer) {
    size_t i;
    const json_t *warning;
    json_array_foreach (json_object_get(answer, "warnings"), i, warning)
        if (json_is_string(warning))
            command_say("%s", json_string_value(warning));
}

bool command_print(const struct command *command, const struct invocation *invocation, const json_t *answer,
                   struct err *err) {
    const char *output = params_get(&invocation->options, "output");
    if (output && output_is_standard(output)) {
        command_warn(answer);
        return true;
    }
    if (invocation->json) {
        /* ASCII only, since a terminal would act on some other characters. */
        if (json_dumpf(answer, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII) != 0 || putchar('\n') == EOF)
            return err_errno(err, "cannot write standard output");
        return true;
    }
    command_warn(answer);
    return !command->show || command->show(invocation, answer, err);
}

void command_say(const char *fmt, ...) {
    char line[4096];
    va_list args;
    va_start(args, fmt);
    vsnprintf(line, sizeof line, fmt, args);
    va_end(args);
    fflush(stdout);
    flockfile(stderr);
    progress_erase();
    fputs("memprofctl: ", stderr);
    text_put_escaped(line, stderr);
    fputc('\n', stderr);
    funlockfile(stderr);
}
