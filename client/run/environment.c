#include "client/run/environment.h"

#include "lib/base/buf.h"
#include "lib/base/file.h"
#include "lib/base/installed.h"
#include "lib/base/process.h"
#include "lib/base/sampler_folder.h"
#include "lib/base/sampler_table.h"
#include "lib/profile/envelope.h"

#include <sys/param.h>
#include <unistd.h>

const struct param_spec environment_params[] = {
    {.name = "service",
     .value = "NAME",
     .help = "what the profiles are filed under (MEMPROFD_SERVICE, else the command's name)"},
    {.name = "label", .value = "K=V", .repeats = true, .help = "a label for all of them"},
    {.name = "interval", .value = "DURATION", .help = "time between reports (1m)"},
    {.name = "sample-bytes",
     .value = "SIZE",
     .help = "the mean distance between samples (512KiB); 1 counts every allocation"},
    {.name = "touch", .help = "also measure which objects are cold, for cold_bytes and for clang"},
    {0},
};

static bool set(const char *name, const char *value, struct err *err) {
    return !value || setenv(name, value, true) == 0 || err_nomem(err);
}

static bool is_set(const char *name) {
    const char *value = getenv(name);
    return value && value[0];
}

/* One service for the command and all its children, so that a build reads as one. */
static bool set_service(const struct params *options, const char *command, struct err *err) {
    const char *service = params_get(options, "service");
    if (!service && is_set("MEMPROFD_SERVICE"))
        return service_check(getenv("MEMPROFD_SERVICE"), err) || err_prefix(err, "MEMPROFD_SERVICE");
    if (service)
        return service_check(service, err) && set("MEMPROFD_SERVICE", service, err);
    return set("MEMPROFD_SERVICE", service_check(path_base(command), err) ? path_base(command) : "default", err);
}

/* They add to those in the variable. */
static bool set_labels(const struct params *options, struct err *err) {
    SCOPED(envelope_deinit) struct envelope checked = ENVELOPE_INIT;
    SCOPED(buf_deinit) struct buf list = {0};
    const char *label;
    buf_printf(&list, "%s", is_set("MEMPROFD_LABELS") ? getenv("MEMPROFD_LABELS") : "");
    for (size_t at = 0; (label = params_next(options, "label", &at));) {
        if (strchr(label, ','))
            return err_set(err, ERR_USAGE, "--label \"%.80s\" holds a comma; give each label with its own --label",
                           label);
        buf_printf(&list, "%s%s", list.len ? "," : "", label);
    }
    if (!buf_ok(&list, err) || !set("MEMPROFD_LABELS", list.len ? (const char *)list.data : NULL, err))
        return false;
    for (char *rest = (char *)list.data; rest;)
        if (*(label = text_trim(strsep(&rest, ","))) && !envelope_add_label_text(&checked, label, err))
            return false;
    return true;
}

static bool set_sampling(const struct params *options, struct err *err) {
    const char *rate = params_get(options, "sample-bytes");
    uint64_t bytes = TABLE_DEFAULT_SAMPLE_BYTES;
    int64_t interval_ms = REPORT_MIN_INTERVAL_MS;
    if (rate && !text_to_size(rate, &bytes, err))
        return err_prefix(err, "--sample-bytes");
    if (bytes < 1 || bytes > TABLE_MAX_SAMPLE_BYTES)
        return err_set(err, ERR_USAGE, "--sample-bytes is not between 1 and 1GiB");
    if (!params_duration(options, "interval", &interval_ms, err))
        return false;
    if (interval_ms < REPORT_MIN_INTERVAL_MS)
        return err_set(err, ERR_USAGE, "--interval is less than %dms", REPORT_MIN_INTERVAL_MS);
    return set("MEMPROFD_SAMPLE_BYTES", rate, err) && set("MEMPROFD_INTERVAL", params_get(options, "interval"), err) &&
           set("MEMPROFD_TOUCH", params_switch(options, "touch") ? "1" : NULL, err);
}

/* The command may change its folder before it starts a child. */
static bool set_socket(const char *socket, struct err *err) {
    char folder[PATH_MAX], path[PATH_MAX];
    bool is_relative = socket[0] != '/' && getcwd(folder, sizeof folder);
    return path_format(path, err, "%s%s%s", is_relative ? folder : "", is_relative ? "/" : "", socket) &&
           set("MEMPROFD_SOCKET", path, err) &&
           set(SAMPLER_FOLDER_VARIABLE, sampler_folder_find(path, folder) ? path_base(folder) : NULL, err);
}

static bool prepend(const char *name, const char *value, struct err *err) {
    SCOPED(buf_deinit) struct buf list = {0};
    buf_printf(&list, "%s%s%s", value, is_set(name) ? ":" : "", is_set(name) ? getenv(name) : "");
    return buf_ok(&list, err) && set(name, (const char *)list.data, err);
}

/* LD_PRELOAD has no way to quote a space, so a library in such a folder is found through the search path. */
static bool set_preload(const char *library, struct err *err) {
    char path[PATH_MAX];
    if (!installed_find_library(library, path, err))
        return false;
    if (!strchr(path, ' '))
        return prepend("LD_PRELOAD", path, err);
    *strrchr(path, '/') = '\0';
    return prepend("LD_LIBRARY_PATH", path, err) && prepend("LD_PRELOAD", library, err);
}

bool environment_prepare(const struct params *options, const char *command, const char *socket, const char *library,
                         struct err *err) {
    return set_service(options, command, err) && set_labels(options, err) && set_sampling(options, err) &&
           set_socket(socket, err) && set_preload(library, err);
}

bool environment_exit_timeout(int *out_ms, struct err *err) {
    int64_t ms = REPORT_EXIT_TIMEOUT_MS;
    if (is_set("MEMPROFD_EXIT_TIMEOUT") && !duration_parse(getenv("MEMPROFD_EXIT_TIMEOUT"), &ms, err))
        return err_prefix(err, "MEMPROFD_EXIT_TIMEOUT");
    *out_ms = (int)MIN(ms, INT_MAX);
    return true;
}

void environment_drop_preload(void) {
    unsetenv("LD_PRELOAD");
}
