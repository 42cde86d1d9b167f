/* The function behind a GUID, and the builds whose stacks have it. */
#include "lib/analysis/paths.h"
#include "lib/base/demangle.h"
#include "lib/commands/common/module_use.h"
#include "lib/profile/guid.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

enum { GUID_DIGITS = 16 };

static const struct param_spec lookup_params[] = {
    {.name = "guid", .value = "GUID", .help = "the same as the operand"},
    {0},
};

/* LLVM's tools print a GUID in hex with 0x, or in decimal. Any other word is taken for a linkage name. */
static bool read_guid(const char *given, uint64_t *out, struct err *err) {
    SCOPED(free_scoped) char *copy = strdup(given ? given : "");
    if (!copy)
        return err_nomem(err);
    const char *text = text_trim(copy), *hex = strncasecmp(text, "0x", 2) == 0 ? text + 2 : text;
    size_t digits = strspn(hex, "0123456789abcdefABCDEF");
    if (text_to_u64(text, out, err))
        return true;
    if (digits && !hex[digits] && (hex == text ? digits == GUID_DIGITS : digits <= GUID_DIGITS))
        *out = strtoull(hex, NULL, 16);
    else if (text[0] && !isdigit((unsigned char)text[0]) && !strpbrk(text, "(<:"))
        *out = guid_of_source(text);
    else
        return err_set(err, ERR_USAGE,
                       "\"%.64s\" is no GUID: give 0x and up to 16 hex digits, a decimal number or a "
                       "linkage name, mangled as nm prints it",
                       text);
    return true;
}

static bool has_guid(const struct frame *frame, uint64_t guid) {
    if (frame->origin == FRAME_DWARF || frame->origin == FRAME_IMPORTED)
        return frame->guid == guid;
    return frame->origin != FRAME_UNKNOWN && guid_of_source(frame->function) == guid;
}

static bool is_nameless(const struct frame *frame) {
    return frame->origin == FRAME_IMPORTED && strncmp(frame->function, "0x", 2) == 0;
}

static int worth(const struct frame *frame) {
    return !is_nameless(frame) + (frame->line != 0) + (frame->origin == FRAME_DWARF);
}

/* The choice is by content alone, so that the order of arrival does not show. */
static void keep_better(const struct frame **best, const struct frame *frame) {
    if (!*best || worth(frame) > worth(*best) ||
        (worth(frame) == worth(*best) && strcmp(frame->file, (*best)->file) < 0))
        *best = frame;
}

static bool put_place(json_t *object, const struct frame *frame, struct err *err) {
    uint32_t first_line = frame->origin == FRAME_DWARF ? frame->line - frame->line_offset : 0;
    return json_put(object, "file", json_of_text(frame->file), err) &&
           json_put(object, "line", json_integer(first_line), err);
}

static bool put_function(json_t *answer, uint64_t guid, const struct frame *frame, struct err *err) {
    SCOPED(buf_deinit) struct buf name = {0};
    demangle(frame->function, &name);
    bool named = !is_nameless(frame);
    return buf_ok(&name, err) && json_put(answer, "guid", json_sprintf("0x%016" PRIx64, guid), err) &&
           json_put(answer, "name", json_of_text(named ? (const char *)name.data : NULL), err) &&
           json_put(answer, "linkage_name", json_of_text(named ? frame->function : NULL), err) &&
           put_place(answer, frame, err) &&
           (named || json_warn(answer, err, "it is known only from an imported profile, which holds no names"));
}

static int compare_modules(uint32_t a, uint32_t b, const void *modules) {
    return build_id_compare(&((const struct module *)modules)[a].build_id,
                            &((const struct module *)modules)[b].build_id);
}

static bool put_builds(const struct load *load, const struct frame *const *by_module, const json_t *services,
                       json_t *answer, struct err *err) {
    const struct module *modules = load->profile.stacks.modules.at;
    SCOPED(free_scoped) uint32_t *order = NULL;
    if (!ids_sort(load->frames.modules.len, compare_modules, modules, &order, err) ||
        !json_put(answer, "builds", json_array(), err))
        return false;
    for (size_t i = 0; i < load->frames.modules.len; i++) {
        uint32_t id = order[i];
        if (!by_module[id])
            continue;
        json_t *build = json_of_module(&modules[id].build_id, load->frames.modules.at[id].name, services);
        if (!json_push(json_object_get(answer, "builds"), build, err) || !put_place(build, by_module[id], err))
            return false;
    }
    return true;
}

static bool find(const struct load *load, uint64_t guid, const json_t *services, json_t *answer, struct err *err) {
    const struct frame *best = NULL;
    SCOPED(free_scoped) const struct frame **by_module = calloc(load->frames.modules.len + 1, sizeof(struct frame *));
    if (!by_module)
        return err_nomem(err);
    for (uint32_t id = 0; id < load->profile.stacks.locations.len; id++) {
        uint32_t module = load->profile.stacks.locations.at[id].module;
        struct frame_chain chain = frames_at(&load->frames, id);
        for (const struct frame *frame = chain.frames; frame < chain.frames + chain.count; frame++) {
            if (!has_guid(frame, guid))
                continue;
            keep_better(&best, frame);
            if (module != ID_NONE)
                keep_better(&by_module[module], frame);
        }
    }
    if (!best)
        return err_set(err, ERR_NOT_FOUND,
                       "no function in the selected stacks has the GUID 0x%016" PRIx64
                       "; `symbols list --missing` shows the binaries whose names are not known",
                       guid);
    return put_function(answer, guid, best, err) && put_builds(load, by_module, services, answer, err);
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    SCOPED(load_deinit) struct load load = LOAD_INIT;
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    json_auto_t *services = NULL;
    uint64_t guid;
    if (!read_guid(params_get(query->params, "guid"), &guid, err) || !query_open_reader(query, &reader, err) ||
        !load_select(&load, query, reader, err) ||
        !load_stacks(&load, query, reader, SELECT_FOR_QUERY, FIELDS_OF_WEIGHT, err))
        return false;
    if (load_is_empty(&load))
        return load_explain_empty(&load, reader, err);
    return module_services(reader, &services, err) && find(&load, guid, services, answer, err);
}

const struct query_command query_lookup = {
    .name = "lookup",
    .right = RIGHT_READ,
    .params = {lookup_params, selection_params},
    .run = run,
};
