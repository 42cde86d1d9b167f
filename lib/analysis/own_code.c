#include "lib/analysis/own_code.h"

#include "lib/analysis/allocator.h"

#include <fnmatch.h>

enum { HAS_OWN_FRAME = 1, IS_SYSTEM = 2 };

static bool matches_any(const char *text, const char *const *patterns) {
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, text, 0) == 0)
            return true;
    return false;
}

/* A debug file that was found by its build id has no telling name, so the content must give it away. A program that
 * has libc linked in is told by its main(). */
static uint8_t traits_of(const struct frame *frame, const char *module, uint8_t known) {
    static const char *const modules[] = {"libc.so*", "libc-[0-9]*", "ld-linux*", "libpthread*", "libgcc_s*", NULL};
    static const char *const functions[] = {"__libc_start*", "start_thread", "_dl_*", NULL};
    if (matches_any(module, modules) || (frame->function[0] && matches_any(frame->function, functions)) ||
        strstr(frame->file, "libstdc++-v3/libsupc++/"))
        return IS_SYSTEM;
    return (known & HAS_OWN_FRAME) || allocator_role(frame, module) == ROLE_PROGRAM ? HAS_OWN_FRAME : 0;
}

static bool is_address(const struct location *location) {
    return (location->kind == LOCATION_ADDRESS || location->kind == LOCATION_OFFSET) && location->module != ID_NONE;
}

static void find_own_modules(const struct stack_table *table, const struct frames *frames, uint8_t *modules) {
    uint32_t program = ID_NONE;
    for (uint32_t id = 0; id < table->locations.len; id++) {
        const struct location *location = &table->locations.at[id];
        if (!is_address(location))
            continue;
        struct frame_chain chain = frames_at(frames, id);
        const struct frame *outermost = &chain.frames[chain.count - 1];
        modules[location->module] |=
            traits_of(outermost, frames->modules.at[location->module].name, modules[location->module]);
        program = strcmp(outermost->function, "main") == 0 ? location->module : program;
    }
    if (program != ID_NONE)
        modules[program] = HAS_OWN_FRAME;
}

static bool has_value(const struct profile *profile, size_t row) {
    FOR_EACH_FIELD (field, profile->fields & FIELDS_SUMMED) {
        if (profile->columns[field][row])
            return true;
    }
    return false;
}

bool own_code_measure(const struct profile *profile, const struct frames *frames, bool needs_lines,
                      struct own_code *out, struct err *err) {
    const struct stack_table *table = &profile->stacks;
    SCOPED(free_scoped) uint8_t *modules = calloc(table->modules.len + 1, sizeof *modules);
    SCOPED(free_scoped) bool *is_own = calloc(table->locations.len + 1, sizeof *is_own);
    if (!modules || !is_own)
        return err_nomem(err);
    find_own_modules(table, frames, modules);
    for (uint32_t id = 0; id < table->locations.len; id++) {
        const struct location *location = &table->locations.at[id];
        is_own[id] = is_address(location) ? modules[location->module] == HAS_OWN_FRAME &&
                                                (!needs_lines || frames_at(frames, id).frames[0].origin == FRAME_DWARF)
                                          : !needs_lines || location->kind != LOCATION_NAMED;
    }
    *out = (struct own_code){0};
    const uint64_t *bytes = profile->columns[FIELD_ALLOC_BYTES];
    for (uint32_t row = 0; row < profile->rows; row++) {
        struct stack stack = stack_table_stack(table, row);
        size_t at = 0;
        while (at < stack.depth && !is_own[stack.locations[at]])
            at++;
        if (at == stack.depth)
            continue;
        out->is_present = out->is_present || has_value(profile, row);
        if (bytes && __builtin_add_overflow(out->alloc_bytes, bytes[row], &out->alloc_bytes))
            out->alloc_bytes = UINT64_MAX;
    }
    return true;
}
