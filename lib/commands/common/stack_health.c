#include "lib/commands/common/stack_health.h"

#include "lib/analysis/allocator.h"
#include "lib/commands/common/module_use.h"

#include <fnmatch.h>

enum trait { TRAIT_ROOT = 1, TRAIT_BARE = 2 };

/* Where a thread, or the work before and after main(), begins. Each list ends with NULL. */
static const char *const root_functions[] = {
    "main",   "_start", "__libc_start_*", "start_thread",        "*ThreadStart*", "_ZNSt6thread11_State_impl*",
    "_M_run", "_dl_*",  "call_init",      "__run_exit_handlers", "exit",          NULL,
};
/* What a compiler writes itself starts a program too, and has no first line whatever the flags. */
static const char *const initializers[] = {"_GLOBAL__*", "__cxx_global_*", "*__static_initialization*", NULL};
static const char *const assembly_files[] = {"*.S", "*.s", "*.asm", NULL};

static bool matches_any(const char *text, const char *const *patterns) {
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns;
}

/* Plain -gmlt gives no function a first line. Other builds leave a few without, so a whole file has to lack them. */
static bool is_bare(const struct frame *frame, const struct key_set *files_with_lines) {
    return frame->origin == FRAME_DWARF && frame->line && frame->line == frame->line_offset &&
           strncmp(frame->function, "_Z", 2) != 0 && !matches_any(frame->function, initializers) &&
           !matches_any(frame->file, assembly_files) &&
           key_set_find(files_with_lines, (uintptr_t)frame->file) == ID_NONE;
}

/* One build of a source file may have the flag and another not, so each module is judged alone. */
static bool find_traits(const struct load *load, uint8_t *traits, struct key_set *files_with_lines,
                        struct stack_health *health, struct err *err) {
    const struct stack_table *table = &load->profile.stacks;
    for (uint32_t id = 0, file; id < table->locations.len; id++) {
        uint32_t module = table->locations.at[id].module;
        struct frame_chain chain = frames_at(&load->frames, id);
        for (const struct frame *frame = chain.frames; frame < chain.frames + chain.count; frame++) {
            if (matches_any(frame->function, root_functions) || matches_any(frame->function, initializers))
                traits[id] |= TRAIT_ROOT;
            if (module != ID_NONE && frame->origin == FRAME_DWARF && frame->line != frame->line_offset &&
                !key_set_add(&files_with_lines[module], (uintptr_t)frame->file, &file, err))
                return false;
        }
    }
    for (uint32_t id = 0; id < table->locations.len; id++) {
        uint32_t module = table->locations.at[id].module;
        struct frame_chain chain = frames_at(&load->frames, id);
        if (!chain.count || module == ID_NONE)
            continue;
        const struct frame *frame = &chain.frames[chain.count - 1];
        if (!is_bare(frame, &files_with_lines[module]))
            continue;
        traits[id] |= TRAIT_BARE;
        const char **first = &health->modules[module].bare_file;
        if (!*first || strcmp(frame->file, *first) < 0)
            *first = frame->file;
    }
    return true;
}

struct examination {
    const struct load *load;
    struct stack_health *health;
    const uint8_t *traits;
    size_t greatest_depth;
};

static uint32_t module_at(const struct examination *exam, struct stack stack, size_t position) {
    return exam->load->profile.stacks.locations.at[stack.locations[position]].module;
}

static const struct frame *frame_at(const struct examination *exam, struct stack stack, size_t position) {
    return frames_at(&exam->load->frames, stack.locations[position]).frames;
}

static void add_to(uint64_t *sum, uint64_t weight) {
    *sum = add_saturating(*sum, weight);
}

/* The dump does not say what the limit was. Any other than the usual ones shows only as the greatest depth. */
static bool is_cut(const struct examination *exam, struct stack stack) {
    return stack.depth == MEMPROF_DEFAULT_DEPTH || stack.depth == MEMPROF_GREATEST_DEPTH ||
           (stack.depth == exam->greatest_depth && stack.depth > MEMPROF_DEFAULT_DEPTH &&
            frame_at(exam, stack, stack.depth - 1)->origin == FRAME_DWARF);
}

static void note_stop(const struct examination *exam, struct stack stack, uint64_t weight) {
    const struct module *modules = exam->load->profile.stacks.modules.at;
    uint32_t program = module_at(exam, stack, 0);
    size_t last = stack.depth - 1;
    /* Without a frame pointer the unwinder may take anything for a return address. */
    while (last > 0 && module_is_unmapped(&modules[module_at(exam, stack, last)]))
        last--;
    /* Without the program's names, main() cannot be told from any other of its functions. */
    if (exam->load->frames.modules.at[program].quality < SYMBOLS_TABLE)
        for (size_t i = 1; i <= last; i++)
            if (module_at(exam, stack, i) == program)
                return;
    if (last > 0)
        add_to(&exam->health->modules[module_at(exam, stack, last)].stopped_bytes, weight);
}

static void examine(const struct examination *exam, struct stack stack, uint64_t weight) {
    struct stack_health *health = exam->health;
    uint8_t any = 0;
    for (size_t i = 0; i < stack.depth; i++) {
        uint8_t traits = exam->traits[stack.locations[i]];
        if (traits & ~any & TRAIT_BARE)
            add_to(&health->modules[module_at(exam, stack, i)].bare_bytes, weight);
        any |= traits;
        if (i > 0 && module_at(exam, stack, i) == module_at(exam, stack, 0))
            health->modules[module_at(exam, stack, 0)].is_program = true;
    }
    if (!(any & TRAIT_ROOT) && is_cut(exam, stack)) {
        add_to(&health->cut_bytes, weight);
        if (!health->cut_depth || stack.depth < health->cut_depth)
            health->cut_depth = stack.depth;
    } else if (!(any & TRAIT_ROOT)) {
        note_stop(exam, stack, weight);
    }
    const struct frame *entry = frame_at(exam, stack, 0);
    if (stack.depth > 1 && frame_at(exam, stack, 1)->origin == FRAME_DWARF && allocator_role(entry, "") == ROLE_ENTRY)
        add_to(strncmp(entry->function, "_Zn", strlen("_Zn")) == 0 ? &health->new_bytes : &health->malloc_bytes,
               weight);
}

/* Those of a raw dump are, but a peer may send any. */
static bool is_all_in_modules(const struct examination *exam, struct stack stack) {
    for (size_t i = 0; i < stack.depth; i++)
        if (module_at(exam, stack, i) == ID_NONE)
            return false;
    return stack.depth > 0;
}

bool stack_health_check(const struct load *load, struct stack_health *out, struct err *err) {
    const struct stack_table *table = &load->profile.stacks;
    SCOPED(free_scoped) uint8_t *traits = calloc(table->locations.len + 1, 1);
    SCOPED(free_scoped) struct key_set *files_with_lines = calloc(table->modules.len + 1, sizeof *files_with_lines);
    out->modules = calloc(table->modules.len + 1, sizeof *out->modules);
    if (!traits || !files_with_lines || !out->modules)
        return err_nomem(err);
    bool ok = find_traits(load, traits, files_with_lines, out, err);
    for (size_t id = 0; id < table->modules.len; id++)
        key_set_deinit(&files_with_lines[id]);
    if (!ok)
        return false;
    struct examination exam = {.load = load, .health = out, .traits = traits};
    for (size_t id = 0; id < load->profile.rows; id++)
        if (stack_table_stack(table, id).depth > exam.greatest_depth)
            exam.greatest_depth = stack_table_stack(table, id).depth;
    for (size_t id = 0; id < load->profile.rows; id++)
        if (is_all_in_modules(&exam, stack_table_stack(table, id)))
            examine(&exam, stack_table_stack(table, id), stack_weight(&load->profile, id));
    return true;
}
