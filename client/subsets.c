#include "client/subsets.h"

#include "client/unit_profiles.h"
#include "lib/base/list_file.h"
#include "lib/base/text.h"
#include "lib/local/output.h"
#include "lib/memprof/indexed.h"
#include "lib/memprof/subset.h"
#include "lib/profile/guid.h"
#include "lib/symbols/elf_file.h"

#include <ctype.h>

const struct param_spec subset_params[] = {SUBSET_PARAM_SPECS, {0}};

struct whole {
    struct memprof memprof;
    struct indexed_facts facts;
    json_t *report;
};

static void whole_deinit(struct whole *whole) {
    memprof_deinit(&whole->memprof);
    json_decref(whole->report);
}

static bool fetch_whole(const struct subset_source *source, struct whole *whole, struct err *err) {
    SCOPED(free_scoped) char *data = NULL;
    size_t len;
    SCOPED(stream_scoped) FILE *stream = open_memstream(&data, &len);
    if (!stream)
        return err_nomem(err);
    return source->write_whole(source->context, stream, &whole->report, err) &&
           file_flush(stream, "the profile", err) &&
           indexed_read((struct bytes){(const uint8_t *)data, len}, &whole->memprof, &whole->facts, err);
}

static bool write_units(const char *folder, const struct subset_source *source, struct whole *whole, struct err *err) {
    SCOPED(unit_profiles_deinit) struct unit_profiles units = {0};
    if (!fetch_whole(source, whole, err))
        return false;
    const json_t *modules = json_object_get(whole->report, "modules");
    for (size_t i = 0; i < json_array_size(modules); i++) {
        const json_t *module = json_array_get(modules, i);
        struct build_id build_id;
        if (symbol_quality_named(json_text_at(module, "symbols")) >= SYMBOLS_PARTIAL &&
            (!build_id_parse(json_text_at(module, "build_id"), &build_id, err) ||
             !source->list_units(source->context, &build_id, unit_profiles_add, &units, err)))
            return false;
    }
    if (units.sources.items.len == 0)
        return err_set(err, ERR_NOT_FOUND,
                       "there are no compile units to split by: they come from the DWARF of binaries that raw dumps "
                       "name. For an imported profile, use --functions");
    size_t changed;
    return unit_profiles_write(&units, &whole->memprof, whole->facts.version, folder, &changed, err) &&
           json_put(whole->report, "units", json_of_u64(units.sources.items.len), err) &&
           json_put(whole->report, "units_changed", json_of_u64(changed), err);
}

struct function_list {
    struct key_set guids;
    VEC(const char *) names; /* by position in guids */
    struct string_set strings;
};

static void function_list_deinit(struct function_list *list) {
    key_set_deinit(&list->guids);
    vec_deinit(&list->names);
    string_set_deinit(&list->strings);
}

static bool add_function(void *context, char *line, struct err *err) {
    const char *name = line;
    struct function_list *list = context;
    enum { HEX = 16, GUID_DIGITS = 16 };
    if (!text_is_plain(name))
        return err_set(err, ERR_MALFORMED, "expected a name in UTF-8 text");
    if (strpbrk(name, " (:"))
        return err_set(err, ERR_MALFORMED, "\"%s\" is no linkage name; give it mangled, as nm prints it", name);
    size_t digits = strncmp(name, "0x", 2) == 0 ? strspn(name + 2, "0123456789abcdefABCDEF") : 0;
    if (isdigit((unsigned char)*name) && (digits == 0 || digits > GUID_DIGITS || name[2 + digits]))
        return err_set(err, ERR_MALFORMED, "\"%s\" is no GUID, which is 0x and up to 16 hex digits", name);
    uint32_t id;
    return key_set_add(&list->guids, digits ? strtoull(name, NULL, HEX) : guid_of_source(name), &id, err) &&
           (id < list->names.len ||
            (string_set_keep(&list->strings, &name, err) && (vec_push(&list->names, name) || err_nomem(err))));
}

static bool warn_of_absent(const struct function_list *list, struct whole *whole, struct err *err) {
    size_t absent = 0, first = 0;
    for (size_t i = list->names.len; i-- > 0;) {
        if (memprof_find_record(&whole->memprof, list->guids.keys.at[i]) == ID_NONE) {
            absent++;
            first = i;
        }
    }
    return absent == 0 ||
           json_warn(whole->report, err, "the profile has no record for %zu of the %zu functions, such as %s", absent,
                     list->names.len, list->names.at[first]);
}

static bool write_functions(const struct params *options, const struct subset_source *source, struct whole *whole,
                            struct err *err) {
    SCOPED(function_list_deinit) struct function_list list = {0};
    SCOPED(output_deinit) struct output output = {0};
    SCOPED(memprof_deinit) struct memprof subset = {0};
    const char *path = params_get(options, "functions");
    return list_file_read(path, add_function, &list, err) &&
           (list.names.len > 0 || err_set(err, ERR_MALFORMED, "%s names no function", path)) &&
           output_init(&output, options, err) && fetch_whole(source, whole, err) &&
           memprof_subset(&whole->memprof, list.guids.keys.at, list.guids.keys.len, &subset, err) &&
           warn_of_absent(&list, whole, err) &&
           json_put(whole->report, "functions_kept", json_of_u64(subset.records.len), err) &&
           indexed_write(&subset, whole->facts.version, subset.schema, output.stream, err) &&
           output_commit(&output, err);
}

static bool write_all(const struct params *options, const struct subset_source *source, struct whole *whole,
                      struct err *err) {
    SCOPED(output_deinit) struct output output = {0};
    return output_init(&output, options, err) &&
           source->write_whole(source->context, output.stream, &whole->report, err) && output_commit(&output, err);
}

const char *const subset_ways[] = {"compile-unit", NULL};

static bool check_options(const struct params *options, struct err *err) {
    const char *format = params_get(options, "format"), *output = params_get(options, "output");
    bool split = params_get(options, "split-by"), functions = params_get(options, "functions");
    size_t way;
    if (split && functions)
        return err_set(err, ERR_USAGE, "--split-by and --functions cannot be combined");
    if ((split || functions) && format && strcmp(format, "memprof") != 0)
        return err_set(err, ERR_USAGE, "--%s writes --format memprof only; `convert` can make text of it",
                       split ? "split-by" : "functions");
    if (split && (!output || strcmp(output, "-") == 0))
        return err_set(err, ERR_USAGE, "--split-by needs a folder: -o DIR");
    return params_choice(options, "split-by", subset_ways, &way, err);
}

bool subsets_write(const struct params *options, const struct subset_source *source, json_t **report, struct err *err) {
    SCOPED(whole_deinit) struct whole whole = {0};
    if (!check_options(options, err))
        return false;
    bool ok = params_get(options, "split-by")    ? write_units(params_get(options, "output"), source, &whole, err)
              : params_get(options, "functions") ? write_functions(options, source, &whole, err)
                                                 : write_all(options, source, &whole, err);
    if (ok)
        *report = json_incref(whole.report);
    return ok;
}
