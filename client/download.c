#include "client/download.h"

bool download_run(const struct command *command, const struct invocation *invocation, struct err *err) {
    SCOPED(output_deinit) struct output output = {0};
    json_auto_t *answer = NULL;
    return output_init(&output, &invocation->options, err) &&
           command_ask(command, invocation, NULL, output.stream, &answer, err) && output_commit(&output, err) &&
           command_print(command, invocation, answer, err);
}
