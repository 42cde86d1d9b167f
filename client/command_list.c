#include "client/command_list.h"

#include "lib/commands/common/query.h"

#define ROW(name) extern const struct command command_##name;
#include "commands.inc"
#undef ROW

const struct command *const commands[] = {
#define ROW(name) &command_##name,
#include "commands.inc"
#undef ROW
    NULL,
};

const struct param_spec global_params[] = {
    {.name = "socket",
     .value = "PATH",
     .help = "the daemon's socket (MEMPROFD_SOCKET); by default this user's daemon, else the system's"},
    {.name = "server",
     .value = "URL",
     .repeats = true,
     .help = "a daemon's HTTP address instead of a socket, or several aggregators' with commas (MEMPROFD_SERVER)"},
    {.name = "token-file", .value = "FILE", .help = "holds the bearer token for --server (or MEMPROFD_TOKEN holds it)"},
    {.name = "ca-file", .value = "FILE", .help = "certificates to trust for an https:// server (MEMPROFD_CA_FILE)"},
    {.name = "json", .help = "print JSON for scripts instead of tables"},
    {.name = "help", .letter = 'h', .help = "explain the command"},
    {0},
};

const struct command *command_find(const char *name) {
    for (const struct command *const *command = commands; *command; command++)
        if (strcmp((*command)->name, name) == 0)
            return *command;
    return NULL;
}

typedef VEC(struct param_spec) spec_list;

static bool add_specs(spec_list *all, const struct param_spec *const *lists, size_t count) {
    for (size_t i = 0; i < count; i++) {
        for (const struct param_spec *spec = lists[i]; spec && spec->name; spec++) {
            size_t at = 0;
            while (at < all->len && strcmp(all->at[at].name, spec->name) != 0)
                at++;
            if (at == all->len && !vec_push(all, *spec))
                return false;
        }
    }
    return true;
}

struct param_spec *command_specs(const struct command *command) {
    const struct query_command *query = command->query ? query_find(command->query) : NULL;
    spec_list all = {0};
    if (!add_specs(&all, command->options, COUNT_OF(command->options)) ||
        (query && !add_specs(&all, query->params, PARAM_LISTS)) || !vec_push(&all, (struct param_spec){0}))
        vec_deinit(&all);
    return all.at;
}
