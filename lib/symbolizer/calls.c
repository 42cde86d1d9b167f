/* The job that lists all calls of a binary: those that DWARF describes, and the allocating ones in its code. */
#include "lib/profile/guid.h"
#include "lib/symbolizer/allocating_calls.h"
#include "lib/symbolizer/chains.h"
#include "lib/symbolizer/functions.h"
#include "lib/symbolizer/jobs.h"
#include "lib/symbolizer/landing_pads.h"

#include <ctype.h>
#include <dwarf.h>

enum { FIRST_CLANG_TO_REWRITE_BY_NAME = 22 };

/* Each worker has its own, and they end up in the first. */
struct call_lists {
    call_instruction_list instructions;
    VEC(struct source_call) calls;
    VEC(struct function_body) bodies;
    struct key_set sources;
    struct string_set paths;
    struct key_set names; /* by where they lie in memory, and numbered as in `guids` */
    VEC(uint64_t) guids;
};

struct call_listing {
    struct debug_info info;
    bool code_read;
    call_instruction_list allocating;
    code_range_list pads;
    struct call_lists lists[PARALLEL_MAX];
};

struct unit_calls {
    struct call_lists *lists;
    unsigned flags, flags_of_new;
    call_instruction_list found;
};

static bool find_guid(struct call_lists *lists, const char *name, uint64_t *out, struct err *err) {
    uint32_t id;
    if (!key_set_add(&lists->names, (uintptr_t)name, &id, err))
        return false;
    if (id == lists->guids.len && !vec_push(&lists->guids, guid_of_source(name)))
        return err_nomem(err);
    *out = lists->guids.at[id];
    return true;
}

/* Full DWARF, which has frame bases, says so. With -gmlt only the mangling can: it is inside another function
 * or an unnamed namespace, has a lambda's type in its name, or is static. */
static bool has_internal_linkage(Dwarf_Die *function, const char *name) {
    if (dwarf_hasattr(function, DW_AT_frame_base))
        return !dwarf_hasattr_integrate(function, DW_AT_external);
    if (strncmp(name, "_Z", 2) != 0)
        return false;
    if (name[2] == 'Z' || strstr(name, "12_GLOBAL__N_1") || strstr(name, "$_"))
        return true;
    const char *at = name + 2 + (name[2] == 'N');
    for (char *end; name[2] == 'N' && isdigit((uint8_t)*at);) {
        size_t len = strtoul(at, &end, 10);
        at = end + strnlen(end, len);
    }
    return *at == 'L';
}

static bool add_body(struct unit_calls *unit, Dwarf_Die *function, const char *name, struct err *err) {
    struct function_body body = {.is_local = has_internal_linkage(function, name)};
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(function, at, &base, &start, &end)) > 0;)
        body.code_bytes += (uint32_t)(end - start);
    return find_guid(unit->lists, name, &body.guid, err) && (vec_push(&unit->lists->bodies, body) || err_nomem(err));
}

/* DWARF 5 has its own names for what was a GNU extension. */
static Dwarf_Attribute *either(Dwarf_Die *die, unsigned standard, unsigned gnu, Dwarf_Attribute *value) {
    return dwarf_attr(die, standard, value) ? value : dwarf_attr(die, gnu, value);
}

static bool add_described_call(struct unit_calls *unit, Dwarf_Die *die, struct err *err) {
    struct call_instruction call = {0};
    Dwarf_Attribute value;
    Dwarf_Die origin;
    if (dwarf_formaddr(dwarf_attr(die, DW_AT_call_pc, &value), &call.address) != 0) {
        if (dwarf_formaddr(either(die, DW_AT_call_return_pc, DW_AT_low_pc, &value), &call.address) != 0)
            return true;
        call.address--;
    }
    const char *callee = dwarf_formref_die(either(die, DW_AT_call_origin, DW_AT_abstract_origin, &value), &origin)
                             ? function_name(&origin)
                             : NULL;
    call.flags = callee ? allocating_flag(callee) : CALL_INDIRECT;
    if (!call.flags && !find_guid(unit->lists, callee, &call.callee, err))
        return false;
    call.flags |= (call.flags & CALL_NEW ? unit->flags_of_new : 0) |
                  (either(die, DW_AT_call_tail_call, DW_AT_GNU_tail_call, &value) ? CALL_TAIL : 0);
    return vec_push(&unit->found, call) || err_nomem(err);
}

static bool visit_entry(void *context, struct function_entry *entry, struct err *err) {
    if (entry->is_call)
        return add_described_call(context, &entry->die, err);
    const char *name = entry->inlined ? NULL : function_name(&entry->die);
    return !name || add_body(context, &entry->die, name, err);
}

static bool add_calls_in_code(const struct call_listing *listing, Dwarf_Die *die, struct unit_calls *unit,
                              struct err *err) {
    const call_instruction_list *all = &listing->allocating;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; all->len && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        const struct call_instruction *before = vec_floor(all, start - 1);
        size_t i = before ? (size_t)(before - all->at) + 1 : 0;
        for (; start >= listing->info.lowest_code && i < all->len && all->at[i].address < end; i++)
            if (!vec_push(&unit->found, all->at[i]))
                return err_nomem(err);
    }
    return true;
}

/* DWARF for gdb gives a jump's last byte, where the code gives its first. */
static bool are_one_call(const struct call_instruction *a, const struct call_instruction *b) {
    enum { JUMP_BYTES = 5 };
    uint64_t shared = a->flags & b->flags;
    return a->address == b->address ||
           (shared & CALL_TAIL && shared & (CALL_NEW | CALL_MALLOC) && b->address - a->address < JUMP_BYTES);
}

/* Where both DWARF and the code show a call, it has the flags of both. */
static void join_equal_addresses(call_instruction_list *list) {
    size_t kept = 0;
    if (list->len)
        qsort(list->at, list->len, sizeof *list->at, compare_addresses);
    for (size_t i = 0; i < list->len; i++) {
        if (!kept || !are_one_call(&list->at[kept - 1], &list->at[i])) {
            list->at[kept++] = list->at[i];
            continue;
        }
        struct call_instruction *both = &list->at[kept - 1];
        both->flags |= list->at[i].flags;
        if (both->flags & (CALL_NEW | CALL_MALLOC)) {
            both->flags &= ~(uint64_t)CALL_INDIRECT;
            both->callee = 0;
        }
    }
    list->len = kept;
}

static bool add_placed_call(struct call_lists *lists, struct call_instruction call, struct frame_chain chain,
                            struct err *err) {
    uint64_t callee = call.flags & CALL_MALLOC     ? CALLEE_MALLOC
                      : call.flags & CALL_INDIRECT ? CALLEE_INDIRECT
                                                   : call.callee;
    for (const struct frame *frame = chain.frames; frame < chain.frames + chain.count; frame++) {
        uint32_t id;
        if (!find_guid(lists, frame->function, &call.caller, err) ||
            (frame->file_md5 && !key_set_add(&lists->sources, call_table_source_key(frame), &id, err)))
            return false;
        struct source_call placed = {call.caller, callee, frame->line_offset & LINE_OFFSET_MASK, frame->column};
        if (frame->line && !vec_push(&lists->calls, placed))
            return err_nomem(err);
        callee = call.caller;
    }
    free((void *)chain.frames);
    return !chain.count || vec_push(&lists->instructions, call) || err_nomem(err);
}

static bool place_calls(struct call_listing *listing, Dwarf_Die *die, struct unit_calls *unit, struct err *err) {
    size_t count = unit->found.len;
    SCOPED(free_scoped) uint64_t *at = calloc(count + 1, sizeof *at);
    SCOPED(free_scoped) struct frame_chain *chains = calloc(count + 1, sizeof *chains);
    if (!at || !chains)
        return err_nomem(err);
    for (size_t i = 0; i < count; i++)
        at[i] = unit->found.at[i].address;
    struct addresses addresses = {at, count, listing->info.lowest_code};
    if (count && !chains_find(&listing->info, die, &addresses, &unit->lists->paths, chains, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct call_instruction call = unit->found.at[i];
        const struct instruction_range *range = vec_floor(&listing->pads, call.address);
        call.flags |= CALL_KNOWN | unit->flags | (listing->code_read ? CALL_CODE_READ : 0) |
                      (range && call.address < range->end ? CALL_LANDING_PAD : 0);
        if (!add_placed_call(unit->lists, call, chains[i], err))
            return false;
    }
    return true;
}

/* Before 22, clang describes a call of operator new only in a unit that spells one out. */
static void read_producer(Dwarf_Die *content, struct unit_calls *unit) {
    static const char clang[] = "clang version ";
    const char *version = strstr(die_text(content, DW_AT_producer), clang);
    unit->flags = version ? 0 : CALL_NOT_CLANG;
    if (version && strtol(version + strlen(clang), NULL, 10) < FIRST_CLANG_TO_REWRITE_BY_NAME)
        unit->flags_of_new = CALL_MAYBE_BY_NAME;
}

static bool read_unit(struct call_listing *listing, size_t worker, size_t task, struct unit_calls *unit,
                      struct err *err) {
    Dwarf_Die die, content;
    if (!debug_info_unit(&listing->info, worker, task, &die, err) ||
        !debug_info_content(&listing->info, &die, &content, err))
        return false;
    if (!content.addr)
        return true;
    read_producer(&content, unit);
    if (!functions_visit_with_calls(&content, visit_entry, unit, err) || !add_calls_in_code(listing, &die, unit, err))
        return false;
    join_equal_addresses(&unit->found);
    return place_calls(listing, &die, unit, err);
}

static bool list_unit(void *context, size_t worker, size_t task, struct err *err) {
    struct call_listing *listing = context;
    struct unit_calls unit = {.lists = &listing->lists[worker]};
    bool ok = read_unit(listing, worker, task, &unit, err) || findings_tolerate(listing->info.findings, err);
    vec_deinit(&unit.found);
    return ok;
}

static int compare_source_calls(const void *left, const void *right) {
    const struct source_call *a = left, *b = right;
    const uint64_t of_a[] = {a->caller, a->callee, a->line_offset, a->column};
    const uint64_t of_b[] = {b->caller, b->callee, b->line_offset, b->column};
    size_t i = 0;
    while (i + 1 < COUNT_OF(of_a) && of_a[i] == of_b[i])
        i++;
    return compare_addresses(&of_a[i], &of_b[i]);
}

static int compare_bodies(const void *left, const void *right) {
    const struct function_body *a = left, *b = right;
    return a->guid != b->guid ? compare_addresses(a, b) : memcmp(a, b, sizeof *a);
}

/* Sorts the items and writes each once. */
static void write_list(void *items, size_t count, size_t size, int (*compare)(const void *, const void *),
                       struct buf *body) {
    uint8_t *at = items;
    size_t kept = 0;
    if (count)
        qsort(items, count, size, compare);
    for (size_t i = 0; i < count; i++)
        if (!kept || compare(at + ((kept - 1) * size), at + (i * size)) != 0)
            memmove(at + (kept++ * size), at + (i * size), size);
    buf_u64le(body, kept);
    if (kept)
        buf_append(body, items, kept * size);
}

#define WRITE_LIST(member, compare)                                                                                    \
    do {                                                                                                               \
        struct buf all = {0};                                                                                          \
        size_t size = sizeof *listing.lists->member.at;                                                                \
        for (const struct call_lists *lists = listing.lists; lists < listing.lists + PARALLEL_MAX; lists++)            \
            if (lists->member.len)                                                                                     \
                buf_append(&all, lists->member.at, lists->member.len *size);                                           \
        body->failed |= all.failed;                                                                                    \
        write_list(all.data, all.len / size, size, compare, body);                                                     \
        buf_deinit(&all);                                                                                              \
    } while (0)

static int compare_instructions(const void *left, const void *right) {
    int order = compare_addresses(left, right);
    return order ? order : memcmp(left, right, sizeof(struct call_instruction));
}

static bool read_program(const char *path, struct call_listing *listing, struct err *err) {
    SCOPED(fd_scoped) int fd = -1;
    Elf *elf;
    return listing->code_read = elf_file_open(path, &fd, err) && elf_open(fd, ELF_C_READ_MMAP, &elf, err) &&
                                allocating_calls_find(elf, &listing->allocating, err) &&
                                landing_pads_find(elf, &listing->pads, err);
}

bool run_calls(const struct job *job, struct dwarf_findings *findings, struct buf *body, struct err *err) {
    struct call_listing listing = {0};
    if ((job->table_paths[0][0] && !read_program(job->table_paths[0], &listing, err) &&
         !findings_tolerate(findings, err)) ||
        !debug_info_open(job, findings, &listing.info, err) ||
        !parallel_run(listing.info.units.len, list_unit, &listing, err))
        return false;
    WRITE_LIST(instructions, compare_instructions);
    WRITE_LIST(calls, compare_source_calls);
    WRITE_LIST(bodies, compare_bodies);
    WRITE_LIST(sources.keys, compare_addresses);
    return true;
}
