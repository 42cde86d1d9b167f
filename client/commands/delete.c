#include "client/answer.h"
#include "client/command.h"

#include <inttypes.h>
#include <strings.h>
#include <unistd.h>

static const struct param_spec delete_options[] = {
    {.name = "yes", .help = "do not ask first; required without a terminal", .letter = 'y'},
    {0},
};

static struct short_text text_of_profiles(const json_t *object, const char *key) {
    return text_of_items(json_u64_at(object, key), "profile", "profiles");
}

static bool show_delete(const struct invocation *invocation, const json_t *answer, struct err *err) {
    (void)invocation;
    if (!json_is_true(json_object_get(answer, "dry_run")))
        return table_line(STYLE_PLAIN, err, "Deleted %s.", text_of_profiles(answer, "deleted").s);
    return answer_is_empty(answer) ||
           answer_print_selection("Would delete: ", json_object_get(answer, "selection"), err);
}

static bool confirm(const json_t *selection, struct err *err) {
    command_say("selected: %s", json_text_at(selection, "text"));
    fprintf(stderr, "Delete %s of %s for good? [y/N] ", text_of_profiles(selection, "profiles").s,
            text_of_items(json_array_size(json_object_get(selection, "services")), "service", "services").s);
    char line[64];
    const char *reply = fgets(line, sizeof line, stdin) ? text_trim(line) : "";
    return strcasecmp(reply, "y") == 0 || strcasecmp(reply, "yes") == 0 ||
           err_set(err, ERR_CANCELLED, "nothing was deleted");
}

/* An age and `--profile last` move on while the question waits, so they are replaced by what they meant. */
static bool pin(const json_t *selection, struct params *pinned, struct err *err) {
    static const char *const times[] = {"since", "until"};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        if (*json_text_at(selection, times[i]) && !params_add(pinned, times[i], json_text_at(selection, times[i]), err))
            return false;
    struct short_text id;
    snprintf(id.s, sizeof id.s, "%" PRIu64, json_u64_at(selection, "profile"));
    return !json_u64_at(selection, "profile") || params_add(pinned, "profile", id.s, err);
}

static bool ask_first(const struct command *command, const struct invocation *invocation, struct params *pinned,
                      struct err *err) {
    SCOPED(params_deinit) struct params trial = {0};
    json_auto_t *preview = NULL;
    if (!params_add(&trial, "dry-run", "", err) || !command_ask(command, invocation, &trial, NULL, &preview, err))
        return false;
    const json_t *selection = json_object_get(preview, "selection");
    if (!isatty(STDIN_FILENO))
        return err_set(err, ERR_USAGE, "this would delete %s, and there is no terminal to confirm it on; add --yes",
                       text_of_profiles(selection, "profiles").s);
    command_warn(preview);
    if (answer_is_empty(preview))
        return err_set(err, ERR_NOT_FOUND, "nothing was deleted");
    return confirm(selection, err) && pin(selection, pinned, err);
}

static bool run_delete(const struct command *command, const struct invocation *invocation, struct err *err) {
    SCOPED(params_deinit) struct params pinned = {0};
    json_auto_t *answer = NULL;
    bool sure = params_switch(&invocation->options, "yes") || params_switch(&invocation->options, "dry-run");
    return (sure || ask_first(command, invocation, &pinned, err)) &&
           command_ask(command, invocation, &pinned, NULL, &answer, err) &&
           command_print(command, invocation, answer, err);
}

const struct command command_delete = {
    .name = "delete",
    .group = GROUP_OPERATE,
    .summary = "remove the selected profiles",
    .details = "It says how many profiles are selected and asks before it removes them. At least one selection flag is "
               "required. This cannot be undone.",
    .example = "memprofctl delete --service shop --where track=canary --until 30d",
    .query = "delete",
    .options = {delete_options},
    .run = run_delete,
    .show = show_delete,
};
