#include "daemon/config/load.h"

#include "daemon/config/file.h"
#include "daemon/config/table.h"
#include "daemon/log.h"
#include "lib/wire/wire.h"

static bool read_file(const char *path, struct params *out, struct err *err) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    bool ok = file_load(path, &content, err) && (config_parse(content.bytes, out, err) || err_prefix(err, "%s", path));
    return ok || err_blame_user(err);
}

static bool take_values(const struct setting *setting, const struct params *source, struct settings *settings,
                        struct err *err) {
    const char *name = setting->flag.name, *value;
    for (size_t at = 0; (value = params_next(source, name, &at));) {
        if (!*value && setting->flag.repeats)
            continue;
        if (!params_add(&settings->values, name, value, err) ||
            !string_set_keep(&settings->values.strings, &value, err))
            return false;
        /* The file's values have been checked, so a bad one is a flag's. */
        if (!setting_parse(setting, value, settings, err))
            return err_blame_user(err) || err_prefix(err, "--%s", name);
    }
    return true;
}

static bool same_text(const char *a, const char *b) {
    return strcmp(a ? a : "", b ? b : "") == 0;
}

static bool take_setting(const struct setting *setting, const struct params *flags, const struct params *file,
                         const struct settings *running, struct settings *settings, struct err *err) {
    const char *name = setting->flag.name;
    const struct params *source = params_get(flags, name) ? flags : file;
    if (running && setting->needs_restart) {
        if (!same_text(params_get(source, name), params_get(&running->values, name)))
            log_event(LEVEL_WARNING, "setting needs a restart", "setting", name);
        source = &running->values;
    }
    return (!setting->fallback || setting_parse(setting, setting->fallback, settings, err)) &&
           take_values(setting, source, settings, err);
}

static bool keep_path(struct settings *settings, const char **member, const char *path, struct err *err) {
    *member = path;
    return string_set_keep(&settings->values.strings, member, err);
}

static bool fill_default_places(struct settings *settings, struct err *err) {
    char path[PATH_MAX];
    if (!settings->socket && !(wire_user_socket(path, err) && keep_path(settings, &settings->socket, path, err)))
        return false;
    if (!settings->state_dir && !(wire_user_folder("XDG_STATE_HOME", ".local/state", path, err) &&
                                  keep_path(settings, &settings->state_dir, path, err)))
        return false;
    return settings->snapshot_dir || (path_format(path, err, "%s/snapshots", settings->state_dir) &&
                                      keep_path(settings, &settings->snapshot_dir, path, err));
}

static bool fill(struct settings *settings, const struct params *flags, const struct settings *running,
                 struct err *err) {
    SCOPED(params_deinit) struct params file = {0};
    const char *path = params_get(flags, "config");
    if (path && !read_file(path, &file, err))
        return false;
    for (const struct setting *setting = setting_table; setting->flag.name; setting++)
        if (!take_setting(setting, flags, &file, running, settings, err))
            return false;
    return fill_default_places(settings, err);
}

bool settings_load(const struct params *flags, const struct settings *running, struct settings **out, struct err *err) {
    struct settings *settings = calloc(1, sizeof *settings);
    if (!settings)
        return err_nomem(err);
    settings_retain(settings);
    settings->reloads = running ? running->reloads + 1 : 0;
    if (!fill(settings, flags, running, err)) {
        settings_release(settings);
        return false;
    }
    *out = settings;
    return true;
}
