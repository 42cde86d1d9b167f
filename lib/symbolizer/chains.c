#include "lib/symbolizer/chains.h"

#include "lib/symbolizer/functions.h"

#include <dwarf.h>

/* Real code stays far below this. Without a limit a small file could fill the daemon's memory with frames. */
enum { CHAIN_MAX_FRAMES = 1024 };

/* A function body or an inlined call that covers some address. */
struct scope {
    struct function_entry entry;
    uint32_t outer; /* the scope that it lies in, or ID_NONE */
    bool described; /* the rest has been read */
    const char *name;
    uint32_t declaration_line;
    struct source_place call;
};

struct chain_finder {
    const struct addresses *addresses;
    VEC(struct scope) scopes;
    uint32_t current;   /* the innermost scope that the walk is in */
    VEC(size_t) misses; /* the depths of the entries without any address that the walk is in */
    size_t placed;      /* addresses whose function body is known */
    uint32_t *innermost;
    struct source_place *places;
    struct line_table lines;
};

static void finder_deinit(struct chain_finder *finder) {
    vec_deinit(&finder->scopes);
    vec_deinit(&finder->misses);
    free(finder->innermost);
    free(finder->places);
    line_table_deinit(&finder->lines);
}

bool ranges_assign(Dwarf_Die *die, const struct addresses *addresses, uint32_t owner, bool overrule, uint32_t *owners,
                   size_t *assigned, struct err *err) {
    Dwarf_Addr base, start, end;
    ptrdiff_t at = 0;
    while ((at = dwarf_ranges(die, at, &base, &start, &end)) > 0) {
        for (size_t i = addresses_from(addresses, start); i < addresses->count && addresses->at[i] < end; i++) {
            if (overrule || owners[i] == ID_NONE) {
                owners[i] = owner;
                ++*assigned;
            }
        }
    }
    return at == 0 || err_libdw(err, "an address range");
}

static bool enter(void *context, struct function_entry *entry, struct err *err) {
    struct chain_finder *finder = context;
    while (finder->misses.len && finder->misses.at[finder->misses.len - 1] >= entry->ended_from)
        finder->misses.len--;
    while (finder->current != ID_NONE && finder->scopes.at[finder->current].entry.depth >= entry->ended_from)
        finder->current = finder->scopes.at[finder->current].outer;
    if (finder->current == ID_NONE && finder->placed == finder->addresses->count) {
        entry->is_enough = true;
        return true;
    }
    /* A call is looked at only if what it lies in has an address. That saves time, and the calls in discarded code can
     * have any ranges. A body within a body, such as a lambda's with gcc, has code of its own. */
    size_t miss_depth = finder->misses.len ? finder->misses.at[finder->misses.len - 1] : 0;
    if (entry->inlined && (finder->current == ID_NONE || finder->scopes.at[finder->current].entry.depth < miss_depth))
        return true;
    size_t covered = 0;
    uint32_t id = (uint32_t)finder->scopes.len;
    if (!ranges_assign(&entry->die, finder->addresses, id, entry->inlined, finder->innermost, &covered, err))
        return false;
    finder->placed += entry->inlined ? 0 : covered;
    if (!covered)
        return vec_push(&finder->misses, entry->depth) || err_nomem(err);
    if (!vec_push(&finder->scopes, (struct scope){.entry = *entry, .outer = finder->current}))
        return err_nomem(err);
    finder->current = id;
    return true;
}

static Dwarf_Word number_of(Dwarf_Attribute *attribute) {
    Dwarf_Word number;
    return dwarf_formudata(attribute, &number) == 0 ? number : 0;
}

static const struct scope *describe(struct chain_finder *finder, uint32_t id) {
    struct scope *scope = &finder->scopes.at[id];
    Dwarf_Die *die = &scope->entry.die;
    Dwarf_Attribute value;
    if (!scope->described) {
        scope->described = true;
        scope->name = function_name(die);
        scope->declaration_line = (uint32_t)number_of(dwarf_attr_integrate(die, DW_AT_decl_line, &value));
        scope->call.file = number_of(dwarf_attr(die, DW_AT_call_file, &value));
        scope->call.line = (uint32_t)number_of(dwarf_attr(die, DW_AT_call_line, &value));
        scope->call.column = (uint32_t)number_of(dwarf_attr(die, DW_AT_call_column, &value));
        scope->call.found = true;
    }
    return scope;
}

static bool build_chain(struct chain_finder *finder, size_t address, struct string_set *paths, struct frame_chain *out,
                        struct err *err) {
    SCOPED(vec_scoped) VEC(struct frame) frames = {0};
    struct source_place place = finder->places[address];
    for (uint32_t id = finder->innermost[address]; id != ID_NONE;) {
        const struct scope *scope = describe(finder, id);
        if (!scope->name)
            return true;
        if (frames.len == CHAIN_MAX_FRAMES)
            return err_set(err, ERR_MALFORMED, "calls are inlined more than %d deep", CHAIN_MAX_FRAMES);
        struct frame frame = {.function = scope->name, .file = "", .origin = FRAME_DWARF};
        frame.line = place.line;
        frame.line_offset = place.line - scope->declaration_line;
        frame.column = place.column;
        if (place.found && !line_table_file(&finder->lines, place.file, paths, &frame, err))
            return false;
        if (!vec_push(&frames, frame))
            return err_nomem(err);
        place = scope->call;
        id = scope->entry.inlined ? scope->outer : ID_NONE;
    }
    *out = (struct frame_chain){frames.at, frames.len};
    frames.at = NULL;
    return true;
}

static bool find_places(struct chain_finder *finder, const struct debug_info *info, Dwarf_Die *unit, struct err *err) {
    Dwarf_Attribute offset;
    return !dwarf_attr(unit, DW_AT_stmt_list, &offset) ||
           (line_table_init(&finder->lines, &info->line_sections, number_of(&offset), die_text(unit, DW_AT_comp_dir),
                            err) &&
            line_table_find(&finder->lines, finder->addresses, finder->places, err));
}

bool chains_find(struct debug_info *info, Dwarf_Die *unit, const struct addresses *addresses, struct string_set *paths,
                 struct frame_chain *chains, struct err *err) {
    Dwarf_Die content;
    if (!debug_info_content(info, unit, &content, err))
        return false;
    if (!content.addr)
        return true;
    SCOPED(finder_deinit) struct chain_finder finder = {.addresses = addresses, .current = ID_NONE};
    finder.innermost = reallocarray(NULL, addresses->count, sizeof *finder.innermost);
    finder.places = calloc(addresses->count, sizeof *finder.places);
    if (!finder.innermost || !finder.places)
        return err_nomem(err);
    for (size_t i = 0; i < addresses->count; i++)
        finder.innermost[i] = ID_NONE;
    if (!functions_visit(&content, enter, &finder, err) || !find_places(&finder, info, unit, err))
        return false;
    for (size_t i = 0; i < addresses->count; i++)
        if (!build_chain(&finder, i, paths, &chains[i], err))
            return false;
    return true;
}
