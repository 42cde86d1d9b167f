#include "lib/symbolizer/debug_info.h"

#include "lib/base/file.h"
#include "lib/symbolizer/functions.h"
#include "lib/symbolizer/gate.h"
#include "lib/symbolizer/image.h"
#include "lib/symbols/c_string.h"
#include "lib/symbols/child.h"
#include "lib/symbols/elf_file.h"

#include <dwarf.h>
#include <gelf.h>
#include <inttypes.h>

/* A lack of memory or of descriptors, or a failing disk, says nothing about the file. */
static bool is_the_files_fault(const struct err *err) {
    return !err_is_retryable(err->cause);
}

bool findings_tolerate(struct dwarf_findings *findings, const struct err *err) {
    if (!is_the_files_fault(err))
        return false;
    pthread_mutex_lock(&findings->lock);
    if (!findings->damage.len)
        buf_printf(&findings->damage, "%s%s", err->cause == ERR_UNSUPPORTED ? "" : "its DWARF is damaged: ", err->msg);
    pthread_mutex_unlock(&findings->lock);
    return true;
}

static void note_missing(struct dwarf_findings *findings, const struct part *part) {
    pthread_mutex_lock(&findings->lock);
    if (findings->missing++ == 0 || strcmp(part->name, findings->first_missing.name) < 0)
        findings->first_missing = *part;
    pthread_mutex_unlock(&findings->lock);
}

const char *die_text(Dwarf_Die *die, unsigned attribute) {
    Dwarf_Attribute value;
    const char *text = dwarf_formstring(dwarf_attr(die, attribute, &value));
    return text ? text : "";
}

__attribute__((noreturn)) static void libdw_is_out_of_memory(void) {
    child_fail(&(struct err){.cause = ERR_NOMEM});
}

static bool begin_dwarf(int image, Dwarf **out, struct err *err) {
    *out = dwarf_begin(image, DWARF_C_READ);
    if (!*out)
        return err_libdw(err, "the sections");
    dwarf_new_oom_handler(*out, libdw_is_out_of_memory);
    return true;
}

static bool dwo_file_ids(int image, struct key_set *out, struct err *err) {
    Dwarf *dwarf;
    if (!begin_dwarf(image, &dwarf, err))
        return false;
    bool ok = true;
    uint8_t type;
    for (Dwarf_CU *unit = NULL; ok && dwarf_get_units(dwarf, unit, &unit, NULL, &type, NULL, NULL) == 0;) {
        uint64_t id;
        uint32_t number;
        if (type == DW_UT_split_compile && dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL) == 0)
            ok = key_set_add(out, id, &number, err);
    }
    dwarf_end(dwarf);
    return ok;
}

/* The package stays mapped until the program ends. */
static bool read_package(const char *path, uint64_t memory_bytes, struct package *out, struct err *err) {
    SCOPED(fd_scoped) int image = -1;
    Elf *elf;
    return image_open(path, true, memory_bytes, &image, err) && elf_open(image, ELF_C_READ_MMAP, &elf, err) &&
           package_init(out, elf, err);
}

bool split_file_ids(const char *path, uint64_t memory_bytes, struct key_set *out, struct err *err) {
    SCOPED(fd_scoped) int image = -1;
    struct elf_file file;
    struct package package = {0};
    if (!elf_file_read_path(path, &file, err))
        return false;
    if (!file.is_package)
        return image_open(path, true, memory_bytes, &image, err) && dwo_file_ids(image, out, err);
    bool ok = read_package(path, memory_bytes, &package, err);
    *out = package.ids;
    return ok;
}

/* Reads each package once. One that cannot be read has no units from then on. */
static bool find_package(struct debug_info *info, const char *path, struct package *out, struct err *err) {
    uint32_t number;
    pthread_mutex_lock(&info->packages_lock);
    bool ok = (vec_reserve(&info->packages, 1) || err_nomem(err)) &&
              string_set_add(&info->package_paths, path, strlen(path), &number, err);
    if (ok && number == info->packages.len) {
        struct package package = {0};
        ok = read_package(path, info->job->memory_bytes, &package, err);
        info->packages.at[info->packages.len++] = ok ? package : (struct package){0};
    }
    if (ok)
        *out = info->packages.at[number];
    pthread_mutex_unlock(&info->packages_lock);
    return ok;
}

static bool open_in_package(struct debug_info *info, const struct part *part, const char *path, int *out,
                            struct err *err) {
    SCOPED(package_unit_deinit) struct package_unit unit = {0};
    struct package package;
    if (!find_package(info, path, &package, err))
        return false;
    uint32_t number = key_set_find(&package.ids, part->id);
    if (number == ID_NONE)
        return err_set(err, ERR_NOT_FOUND, "%s is of another build", path_base(path));
    return !out ||
           (package_cut_unit(&package, number, &unit, err) &&
            image_of_sections(unit_section_names, unit.sections, UNIT_SECTIONS, info->job->memory_bytes, out, err));
}

/* Fails with ERR_NOT_FOUND for a file of another build. With `out` NULL, it only checks. */
static bool open_if_right(struct debug_info *info, const struct part *part, const char *path, int *out,
                          struct err *err) {
    SCOPED(fd_scoped) int image = -1;
    SCOPED(key_set_deinit) struct key_set ids = {0};
    struct elf_file file;
    if (!elf_file_read_path(path, &file, err))
        return false;
    if (file.is_package)
        return open_in_package(info, part, path, out, err);
    if (!image_open(path, part->kind == PART_DWO, info->job->memory_bytes, &image, err) ||
        (part->kind == PART_DWO && !dwo_file_ids(image, &ids, err)))
        return false;
    if (part->kind == PART_DWO ? key_set_find(&ids, part->id) == ID_NONE
                               : part_id_of_shared(&file.build_id) != part->id)
        return err_set(err, ERR_NOT_FOUND, "%s is of another build", part->name);
    if (out) {
        *out = image;
        image = -1;
    }
    return true;
}

bool debug_info_open_part(struct debug_info *info, const struct part *part, int *image, char path[static PATH_MAX],
                          struct err *err) {
    const struct job *job = info->job;
    uint32_t held = key_set_find(&info->held_ids, part->id);
    if (held != ID_NONE)
        return path_format(path, err, "%s/" STORED_FILE_FORMAT, job->parts_folder, info->held_contents.at[held]) &&
               open_if_right(info, part, path, image, err);
    for (unsigned place = 0;
         job->own_binary_path[0] && part_locate(part, job->own_binary_path, job->table_paths[0], &place, path);) {
        if (open_if_right(info, part, path, image, err))
            return true;
        if (!is_the_files_fault(err))
            return false;
    }
    note_missing(info->findings, part);
    path[0] = '\0';
    return true;
}

static bool read_shared_link(struct debug_info *info, Elf *elf, struct err *err) {
    struct cursor link = cursor_over(elf_section_bytes(elf, ".gnu_debugaltlink"));
    char path[PATH_MAX];
    if (!cursor_left(&link))
        return true;
    info->shared = (struct part){.kind = PART_SHARED, .folder = info->shared_hex.s, .found = ""};
    if (!cursor_c_string(&link, "the name in .gnu_debugaltlink", &info->shared.name, err))
        return false;
    struct build_id build_id = build_id_of(link.base + link.pos, cursor_left(&link));
    info->shared.id = part_id_of_shared(&build_id);
    info->shared_hex = text_of_build_id(&build_id);
    info->has_shared = true;
    if (!debug_info_open_part(info, &info->shared, &info->shared_image, path, err))
        return false;
    return info->shared_image < 0 || (info->shared.found = strdup(path)) || err_nomem(err);
}

/* What an image leaves out. */
static bool read_original(struct debug_info *info, struct err *err) {
    SCOPED(fd_scoped) int fd = -1;
    Elf *elf;
    if (!elf_file_open(info->job->dwarf_path, &fd, err) || !elf_open(fd, ELF_C_READ_MMAP, &elf, err))
        return false;
    info->lowest_code = UINT64_MAX;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR) && header.sh_addr < info->lowest_code)
            info->lowest_code = header.sh_addr;
    }
    if (info->lowest_code == UINT64_MAX)
        info->lowest_code = 1;
    return read_shared_link(info, elf, err);
}

static bool begin_handle(struct debug_info *info, size_t worker, struct err *err) {
    Dwarf *shared = NULL;
    if (info->handles[worker])
        return true;
    if ((info->shared_image >= 0 && !begin_dwarf(info->shared_image, &shared, err)) ||
        !begin_dwarf(info->image, &info->handles[worker], err))
        return false;
    if (shared)
        dwarf_setalt(info->handles[worker], shared);
    return true;
}

/* `name` is without its dot. libdw has inflated a section of the old .zdebug kind in place. */
static struct bytes debug_section(Dwarf *dwarf, const char *name) {
    char full[sizeof ".zdebug_line_str"];
    snprintf(full, sizeof full, ".%s", name);
    struct bytes content = elf_section_bytes(dwarf_getelf(dwarf), full);
    snprintf(full, sizeof full, ".z%s", name);
    return content.len ? content : elf_section_bytes(dwarf_getelf(dwarf), full);
}

static bool list_units(struct debug_info *info, Dwarf *dwarf, struct err *err) {
    Dwarf_CU *unit = NULL;
    Dwarf_Die entry;
    uint8_t type;
    int status;
    while ((status = dwarf_get_units(dwarf, unit, &unit, NULL, &type, &entry, NULL)) == 0) {
        if (!entry.addr || dwarf_tag(&entry) == DW_TAG_invalid)
            return err_set(err, ERR_MALFORMED, "a unit has an unknown version or abbreviation");
        if (type == DW_UT_split_compile) /* as libdw calls such a skeleton */
            return err_set(err, ERR_UNSUPPORTED, "-fsplit-dwarf-inlining cannot be read in DWARF 4; use -gdwarf-5");
        if ((type == DW_UT_compile || type == DW_UT_skeleton) && !vec_push(&info->units, dwarf_dieoffset(&entry)))
            return err_nomem(err);
    }
    return status > 0 || err_libdw(err, "the list of units");
}

bool debug_info_open(const struct job *job, struct dwarf_findings *findings, struct debug_info *out, struct err *err) {
    *out = (struct debug_info){
        .job = job, .findings = findings, .image = -1, .shared_image = -1, .packages_lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < job->parts.items.len; i++) {
        const struct part *part = &job->parts.items.at[i];
        uint32_t id = 0;
        if (part->content && !key_set_add(&out->held_ids, part->id, &id, err))
            return false;
        if (part->content && id == out->held_contents.len && !vec_push(&out->held_contents, part->content))
            return err_nomem(err);
    }
    if (!read_original(out, err) || !image_open(job->dwarf_path, false, job->memory_bytes, &out->image, err) ||
        !begin_handle(out, 0, err))
        return findings_tolerate(findings, err);
    Dwarf *dwarf = out->handles[0];
    out->line_sections = (struct line_sections){
        debug_section(dwarf, "debug_line"), debug_section(dwarf, "debug_line_str"), debug_section(dwarf, "debug_str")};
    return list_units(out, dwarf, err) || findings_tolerate(findings, err);
}

bool debug_info_unit(struct debug_info *info, size_t worker, size_t unit, Dwarf_Die *out, struct err *err) {
    return begin_handle(info, worker, err) &&
           (dwarf_offdie(info->handles[worker], info->units.at[unit], out) || err_libdw(err, "a unit"));
}

bool unit_needs_part(Dwarf_Die *unit, struct part *out) {
    uint8_t type;
    *out = (struct part){.kind = PART_DWO, .folder = die_text(unit, DW_AT_comp_dir), .found = ""};
    if (dwarf_cu_info(unit->cu, NULL, &type, NULL, NULL, &out->id, NULL, NULL) != 0 || type != DW_UT_skeleton)
        return false;
    out->name = die_text(unit, dwarf_hasattr(unit, DW_AT_dwo_name) ? DW_AT_dwo_name : DW_AT_GNU_dwo_name);
    return true;
}

bool debug_info_content(struct debug_info *info, Dwarf_Die *unit, Dwarf_Die *out, struct err *err) {
    struct part part;
    char path[PATH_MAX];
    SCOPED(fd_scoped) int image = -1;
    *out = (Dwarf_Die){0};
    if (info->has_shared && info->shared_image < 0) /* any name may be in there */
        return true;
    if (!unit_needs_part(unit, &part)) {
        *out = *unit;
        return true;
    }
    if (!debug_info_open_part(info, &part, &image, path, err))
        return false;
    if (image < 0)
        return true;
    gate_offer(image);
    dwarf_cu_info(unit->cu, NULL, NULL, NULL, out, NULL, NULL, NULL);
    gate_offer(-1);
    if (!out->addr)
        return err_libdw(err, part.name);
    dwarf_new_oom_handler(dwarf_cu_getdwarf(out->cu), libdw_is_out_of_memory);
    return true;
}
