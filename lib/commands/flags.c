/* What `memprofctl flags` prints, for the web page: clang's flags for a service's profile in the current folder. */
#include "lib/commands/common/query.h"
#include "lib/export/snapshot_history.h"
#include "lib/memprof/clang_flags.h"

static const struct param_spec flags_params[] = {
    {.name = "name", .value = "SERVICE", .help = "the service after which the profile's file is named"},
    {0},
};

static bool run_flags(const struct query *query, json_t *answer, struct err *err) {
    const char *service = params_get(query->params, "name");
    char file[PATH_MAX];
    bool reads_callees;
    if (!service)
        return err_set(err, ERR_USAGE, "--name: give the name of a service");
    return service_check(service, err) &&
           path_format(file, err, "%s%s", service_file_name(service).s, snapshot_formats[SNAPSHOT_MEMPROF].suffix) &&
           json_put(answer, "flags", json_array(), err) &&
           clang_flags_add(query->params, file, json_object_get(answer, "flags"), &reads_callees, err);
}

const struct query_command query_flags = {
    .name = "flags",
    .right = RIGHT_READ,
    .params = {flags_params, clang_flags_params},
    .run = run_flags,
};
