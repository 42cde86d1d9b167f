#include "lib/symbols/parts.h"

#include "lib/base/file.h"
#include "lib/base/hash.h"
#include "lib/symbols/c_string.h"

#include <unistd.h>

uint64_t part_id_of_shared(const struct build_id *build_id) {
    return hash64(build_id->bytes, build_id->len, 0);
}

void part_list_write(const struct part_list *parts, struct buf *out) {
    buf_u64le(out, parts->items.len);
    for (size_t i = 0; i < parts->items.len; i++) {
        const struct part *part = &parts->items.at[i];
        buf_varint(out, part->kind);
        buf_u64le(out, part->id);
        buf_u64le(out, part->content);
        buf_c_string(out, part->name);
        buf_c_string(out, part->folder);
        buf_c_string(out, part->found);
    }
}

bool part_list_read(struct cursor *c, struct part_list *out, struct err *err) {
    uint64_t count, kind;
    if (!cursor_count(c, "part count", 2 * sizeof(uint64_t), &count, err))
        return false;
    if (!vec_reserve(&out->items, count))
        return err_nomem(err);
    for (uint64_t i = 0; i < count; i++) {
        struct part part;
        if (!cursor_varint(c, "part kind", &kind, err) || !cursor_u64le(c, "part id", &part.id, err) ||
            !cursor_u64le(c, "part hash", &part.content, err) || !cursor_c_string(c, "part name", &part.name, err) ||
            !cursor_c_string(c, "part folder", &part.folder, err) || !cursor_c_string(c, "part path", &part.found, err))
            return false;
        part.kind = kind == PART_SHARED ? PART_SHARED : PART_DWO;
        out->items.at[out->items.len++] = part;
    }
    return true;
}

enum part_place {
    PLACE_PROGRAMS_PACKAGE,
    PLACE_BINARYS_PACKAGE,
    PLACE_PACKAGE_BY_STEM,
    PLACE_AS_NAMED,
    PLACE_UNDER_BINARY,
    PLACE_UNDER_COMPILER,
    PLACE_BESIDE_BINARY,
    PLACE_COUNT
};

/* The length of a path without the last dot in its base name and what follows that. */
static int stem_len(const char *path) {
    const char *dot = strrchr(path_base(path), '.');
    return (int)(dot ? (size_t)(dot - path) : strlen(path));
}

bool package_is_named_after(const char *package_path, const char *binary_name) {
    const char *name = path_base(package_path);
    size_t len = (size_t)stem_len(name);
    return strncmp(name, binary_name, len) == 0 && (!binary_name[len] || len == (size_t)stem_len(binary_name));
}

static bool place_path(const struct part *part, const char *binary_path, const char *program_path,
                       enum part_place place, char out[static PATH_MAX]) {
    struct err too_long;
    int folder_len = (int)(path_base(binary_path) - binary_path);
    bool absolute = part->name[0] == '/', is_dwo = part->kind == PART_DWO;
    switch (place) {
    case PLACE_PROGRAMS_PACKAGE:
        return is_dwo && program_path[0] && path_format(out, &too_long, "%s.dwp", program_path);
    case PLACE_BINARYS_PACKAGE:
        return is_dwo && path_format(out, &too_long, "%s.dwp", binary_path);
    case PLACE_PACKAGE_BY_STEM:
        return is_dwo && path_format(out, &too_long, "%.*s.dwp", stem_len(binary_path), binary_path);
    case PLACE_AS_NAMED:
        return absolute && path_format(out, &too_long, "%s", part->name);
    case PLACE_UNDER_BINARY:
        return !absolute && path_format(out, &too_long, "%.*s%s", folder_len, binary_path, part->name);
    case PLACE_UNDER_COMPILER:
        return !absolute && is_dwo && part->folder[0] && path_format(out, &too_long, "%s/%s", part->folder, part->name);
    default:
        return path_format(out, &too_long, "%.*s%s", folder_len, binary_path, path_base(part->name));
    }
}

bool part_locate(const struct part *part, const char *binary_path, const char *program_path, unsigned *place,
                 char out[static PATH_MAX]) {
    while (*place < PLACE_COUNT)
        if (place_path(part, binary_path, program_path, (enum part_place)(*place)++, out) && access(out, R_OK) == 0)
            return true;
    return false;
}

void part_explain_missing(const struct part *part, size_t missing, struct buf *out) {
    buf_printf(out, "%s %.300s is missing or of another build",
               part->kind == PART_DWO ? "the split DWARF file" : "the shared DWARF file", part->name);
    if (missing > 1)
        buf_printf(out, ", as are %zu more", missing - 1);
    if (part->kind == PART_DWO)
        buf_printf(out, ", and no .dwp file of this build was found");
}
