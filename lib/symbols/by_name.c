#include "lib/symbols/by_name.h"

#include "lib/base/file.h"
#include "lib/profile/module_path.h"
#include "lib/symbols/call_sites.h"

/* A signal handler's or a coroutine's stack has an address that follows no call. */
enum { SITES_PER_MISFIT = 32 };

/* Of many sites it keeps those with the least hashes, which are spread over the file and free of the table's order. */
bool sought_file_init(struct sought_file *sought, const struct stack_table *table, const struct module *module,
                      const uint32_t *locations, size_t count) {
    *sought = (struct sought_file){.path = module->path};
    if (module->build_id.len || module_path_without_note(module->path)[0] != '/' ||
        module_path_has_note(module->path, MODULE_NOTE_NO_BUILD_ID))
        return false;
    uint64_t most = count <= SOUGHT_SITES_MAX / 2 ? UINT64_MAX : UINT64_MAX / count * (SOUGHT_SITES_MAX / 2);
    for (size_t i = 0; i < count && sought->site_count < SOUGHT_SITES_MAX; i++) {
        const struct location *location = &table->locations.at[locations[i]];
        if (location->kind == LOCATION_OFFSET && table->location_hashes.at[locations[i]] <= most)
            sought->sites[sought->site_count++] = location->address + 1;
    }
    return sought->site_count > 0;
}

bool sought_file_is_named(const char *module_path, const char *name) {
    const char *own = path_base(module_path);
    size_t same = 0;
    while (own[same] && own[same] == name[same])
        same++;
    return same > 0 && (!own[same] || !name[same]) && strchr(".", own[same] ? own[same] : name[same]);
}

static bool has_replaced(const struct sought_file *sought, const struct build_id *build_id) {
    return module_path_has_note(sought->path, MODULE_NOTE_REPLACED) &&
           module_path_has_note(sought->path + strlen(MODULE_NOTE_REPLACED), text_of_build_id(build_id).s);
}

bool sought_file_try(struct sought_file *sought, const char *path, const char *name, const struct build_id *build_id,
                     enum symbol_quality quality) {
    if (!sought_file_is_named(sought->path, name))
        return false;
    size_t misfits = call_sites_count_misfits(path, sought->sites, sought->site_count);
    if (misfits > sought->site_count / SITES_PER_MISFIT || has_replaced(sought, build_id)) {
        sought->has_namesake = true;
        return false;
    }
    int worse = misfits != sought->misfits ? (misfits > sought->misfits) - (misfits < sought->misfits)
                                           : (int)sought->quality - (int)quality;
    if (!sought->found.len || worse < 0 || (!worse && build_id_compare(build_id, &sought->found) < 0)) {
        sought->found = *build_id;
        sought->quality = quality;
        sought->misfits = misfits;
    }
    return true;
}
