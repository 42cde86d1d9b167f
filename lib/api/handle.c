#include "lib/api/handle.h"

#include "lib/base/file.h"
#include "lib/symbols/elf_file.h"

#include <assert.h>
#include <unistd.h>

static_assert((unsigned)MEMPROFD_IO == (unsigned)ERR_IO, "the causes are numbered alike");

bool handle_result(bool ok, const struct err *err, struct memprofd_error *error) {
    if (!ok && error) {
        error->cause = err->cause <= ERR_IO ? (enum memprofd_cause)err->cause : MEMPROFD_IO;
        error->offset = err->offset;
        snprintf(error->message, sizeof error->message, "%s", err->msg);
    }
    return ok;
}

void handle_warn(const struct memprofd_profile *profile, const char *message) {
    if (profile->warn)
        profile->warn(profile->warn_context, message);
}

const struct local_sum *handle_sum(const struct memprofd_profile *profile, enum select_mode mode,
                                   struct local_sum *room, struct err *err) {
    if (!profile->dumps.reports.items.len)
        return &profile->dumps.plain;
    return local_dumps_sum(&profile->dumps, mode, room, err) ? room : NULL;
}

bool handle_open_symbols(const struct memprofd_profile *profile, struct symbols **out, struct err *err) {
    struct symbols_added added;
    if (!symbols_open(&(struct symbols_options){0}, out, err))
        return false;
    for (size_t i = 0; i < profile->binaries.items.len; i++)
        if (!symbols_use_file(*out, profile->binaries.items.at[i].text, &added, err))
            return false;
    for (size_t i = 0; i < profile->mapped.items.len; i++) {
        if (symbols_use_file(*out, profile->mapped.items.at[i].text, &added, err))
            continue;
        if (err->cause == ERR_NOMEM)
            return false;
        handle_warn(profile, err->msg);
    }
    return true;
}

const char *memprofd_version(void) {
    return MEMPROFD_VERSION;
}

struct memprofd_profile *memprofd_create(void) {
    struct memprofd_profile *profile = malloc(sizeof *profile);
    if (profile)
        *profile = (struct memprofd_profile){.dumps = LOCAL_DUMPS_INIT};
    return profile;
}

void memprofd_destroy(struct memprofd_profile *profile) {
    if (!profile)
        return;
    local_dumps_deinit(&profile->dumps);
    string_set_deinit(&profile->binaries);
    string_set_deinit(&profile->mapped);
    free(profile);
}

void memprofd_on_warning(struct memprofd_profile *profile, memprofd_warning_fn *warn, void *context) {
    profile->warn = warn;
    profile->warn_context = context;
}

bool memprofd_set_cold_lifetime(struct memprofd_profile *profile, uint32_t seconds, struct memprofd_error *error) {
    struct err err;
    bool ok = local_dumps_is_empty(&profile->dumps) ||
              err_set(&err, ERR_USAGE, "the cold lifetime must be set before the first dump is read");
    if (ok)
        profile->dumps.long_run_ms = (uint64_t)seconds * SECOND_MS;
    return handle_result(ok, &err, error);
}

static bool add_binary(struct memprofd_profile *profile, const char *path, struct err *err) {
    struct elf_file elf;
    if (!elf_file_read_binary(path, &elf, err))
        return false;
    /* The caller may change its folder before the file is used. A link is kept, as a dump knows the file by name. */
    char folder[PATH_MAX] = "", absolute[PATH_MAX];
    if (*path != '/' && !getcwd(folder, sizeof folder))
        return err_errno(err, "cannot find the folder of %s", path);
    return path_format(absolute, err, "%s%s%s", folder, *folder ? "/" : "", path) &&
           string_set_keep(&profile->binaries, &(const char *){absolute}, err);
}

bool memprofd_add_binary(struct memprofd_profile *profile, const char *path, struct memprofd_error *error) {
    struct err err;
    return handle_result(add_binary(profile, path, &err), &err, error);
}

static bool add_paths(struct string_set *paths, const struct string_set *from, struct err *err) {
    for (size_t i = 0; i < from->items.len; i++)
        if (!string_set_keep(paths, &(const char *){from->items.at[i].text}, err))
            return false;
    return true;
}

static bool merge(struct memprofd_profile *profile, const struct memprofd_profile *from, struct err *err) {
    if (profile == from)
        return err_set(err, ERR_USAGE, "a profile cannot be merged into itself");
    if (profile->dumps.long_run_ms != from->dumps.long_run_ms)
        return err_set(err, ERR_USAGE, "the two profiles have different cold lifetimes");
    return local_dumps_add(&profile->dumps, &from->dumps, err) && add_paths(&profile->binaries, &from->binaries, err) &&
           add_paths(&profile->mapped, &from->mapped, err);
}

bool memprofd_merge(struct memprofd_profile *profile, const struct memprofd_profile *from,
                    struct memprofd_error *error) {
    struct err err;
    return handle_result(merge(profile, from, &err), &err, error);
}
