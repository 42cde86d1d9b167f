/* The jobs that go over all of a file's units. */
#include "lib/base/file.h"
#include "lib/profile/guid.h"
#include "lib/symbolizer/functions.h"
#include "lib/symbolizer/jobs.h"
#include "lib/symbols/c_string.h"

#include <dwarf.h>

/* A program that was built without -g still has the DWARF of the runtime that was linked into it. */
static bool has_users_code(Dwarf_Die *unit) {
    return (dwarf_hasattr(unit, DW_AT_ranges) || dwarf_hasattr(unit, DW_AT_high_pc)) &&
           !strstr(die_text(unit, DW_AT_name), "compiler-rt/lib/");
}

static bool add_needed_part(struct debug_info *info, Dwarf_Die *unit, struct part_list *parts, struct err *err) {
    struct part part;
    char found[PATH_MAX];
    if (!unit_needs_part(unit, &part))
        return true;
    if (!debug_info_open_part(info, &part, NULL, found, err))
        return false;
    if (!(part.found = strdup(found)))
        return err_nomem(err);
    return vec_push(&parts->items, part) || err_nomem(err);
}

bool run_inspect(const struct job *job, struct dwarf_findings *findings, struct buf *body, struct err *err) {
    struct debug_info info;
    struct part_list parts = {0};
    uint64_t units_with_code = 0;
    if (!debug_info_open(job, findings, &info, err))
        return false;
    if (info.has_shared && !vec_push(&parts.items, info.shared))
        return err_nomem(err);
    for (size_t i = 0; i < info.units.len; i++) {
        Dwarf_Die unit;
        bool ok = debug_info_unit(&info, 0, i, &unit, err);
        if (ok && has_users_code(&unit)) {
            units_with_code++;
            ok = add_needed_part(&info, &unit, &parts, err);
        }
        if (!ok && !findings_tolerate(findings, err))
            return false;
    }
    buf_varint(body, units_with_code);
    part_list_write(&parts, body);
    return true;
}

bool run_identify(const struct job *job, struct dwarf_findings *findings, struct buf *body, struct err *err) {
    struct key_set ids = {0};
    struct part_list parts = {0};
    if (!split_file_ids(job->dwarf_path, job->memory_bytes, &ids, err) && !findings_tolerate(findings, err))
        return false;
    for (size_t i = 0; i < ids.keys.len; i++)
        if (!vec_push(&parts.items, (struct part){PART_DWO, ids.keys.at[i], "", "", "", 0}))
            return err_nomem(err);
    part_list_write(&parts, body);
    return true;
}

struct unit_listing {
    struct debug_info info;
    struct buf *records; /* by unit */
};

struct unit_functions {
    struct key_set seen; /* the entries of inlined functions, by their places in memory */
    struct key_set guids;
};

static void unit_functions_deinit(struct unit_functions *functions) {
    key_set_deinit(&functions->seen);
    key_set_deinit(&functions->guids);
}

static bool add_function(void *context, struct function_entry *entry, struct err *err) {
    struct unit_functions *functions = context;
    Dwarf_Attribute reference;
    Dwarf_Die origin;
    uint32_t id;
    if (dwarf_formref_die(dwarf_attr(&entry->die, DW_AT_abstract_origin, &reference), &origin)) {
        size_t seen_before = functions->seen.keys.len;
        if (!key_set_add(&functions->seen, (uintptr_t)origin.addr, &id, err))
            return false;
        if (id < seen_before)
            return true;
    }
    const char *name = function_name(&entry->die);
    return !name || key_set_add(&functions->guids, guid_of_source(name), &id, err);
}

/* No profile is of use to such a unit, and libc alone has nearly two thousand. */
static bool is_by_gnu_tools(Dwarf_Die *unit) {
    static const char gnu[] = "GNU ";
    return strncmp(die_text(unit, DW_AT_producer), gnu, strlen(gnu)) == 0;
}

static bool write_unit(struct debug_info *info, Dwarf_Die *unit, struct buf *record, struct err *err) {
    SCOPED(unit_functions_deinit) struct unit_functions functions = {0};
    Dwarf_Die content;
    if (!debug_info_content(info, unit, &content, err))
        return false;
    if (!content.addr || is_by_gnu_tools(&content))
        return true;
    if (!functions_visit(&content, add_function, &functions, err))
        return false;
    uint64_t *guids = functions.guids.keys.at;
    size_t count = functions.guids.keys.len;
    if (count)
        qsort(guids, count, sizeof *guids, compare_addresses);
    buf_c_string(record, die_text(&content, DW_AT_name));
    buf_c_string(record, die_text(unit, DW_AT_comp_dir));
    buf_u64le(record, count);
    for (size_t i = 0; i < count; i++)
        buf_u64le(record, guids[i]);
    return buf_ok(record, err);
}

static bool list_unit(void *context, size_t worker, size_t task, struct err *err) {
    struct unit_listing *listing = context;
    Dwarf_Die unit;
    return (debug_info_unit(&listing->info, worker, task, &unit, err) &&
            write_unit(&listing->info, &unit, &listing->records[task], err)) ||
           findings_tolerate(listing->info.findings, err);
}

bool run_units(const struct job *job, struct dwarf_findings *findings, struct buf *body, struct err *err) {
    struct unit_listing listing;
    if (!debug_info_open(job, findings, &listing.info, err))
        return false;
    size_t count = listing.info.units.len;
    if (!(listing.records = calloc(count + 1, sizeof *listing.records)))
        return err_nomem(err);
    if (!parallel_run(count, list_unit, &listing, err))
        return false;
    for (size_t i = 0; i < count; i++)
        buf_append(body, listing.records[i].data, listing.records[i].len);
    return true;
}
