#include "lib/runtime/sampler/unwind.h"

#include "lib/runtime/sampler/cfi.h"
#include "lib/runtime/sampler/hash.h"
#include "lib/runtime/sampler/modules.h"
#include "lib/runtime/sampler/pages.h"
#include "lib/runtime/sampler/stacks.h"

#include <pthread.h>
#include <stdatomic.h>

enum { CACHED_RULES = 4096, WALK_MODULES = 8, MAX_STEPS = 2 * TABLE_MAX_DEPTH };
/* The kernel maps nothing within this distance below the first thread's stack. */
enum { STACK_GAP_BYTES = 1 << 20 };

static struct cached_rule {
    uint64_t frame;
    struct cfi_rule rule;
} cached_rules[CACHED_RULES];

/* Pages that are known to be readable. */
struct readable {
    uintptr_t start, end;
};

/* As far as the thread has used the stack that it was born with. That stays mapped, so the kernel is asked only once.
 */
static __thread struct readable own_stack;

static struct readable page_at(uintptr_t address) {
    return (struct readable){page_floor(address), page_floor(address) + PAGE_BYTES};
}

static bool is_within(struct readable pages, uintptr_t address) {
    return address - pages.start < pages.end - pages.start;
}

__attribute__((constructor)) static void find_first_threads_stack(void) {
    own_stack = page_at((uintptr_t)__builtin_frame_address(0));
}

/* glibc puts a further thread's descriptor at the top of its stack. */
static struct readable readable_above(uintptr_t rsp) {
    if (!own_stack.end)
        own_stack = page_at(pthread_self());
    while (own_stack.start - rsp - 1 < STACK_GAP_BYTES && pages_are_readable(own_stack.start - PAGE_BYTES))
        own_stack.start -= PAGE_BYTES;
    return is_within(own_stack, rsp) ? (struct readable){page_floor(rsp), own_stack.end} : page_at(rsp);
}

struct walk {
    struct registers registers;
    struct readable readable;
    struct loaded_module modules[WALK_MODULES]; /* none can be unloaded while the stack runs through it */
    size_t module_count;
};

static bool load(struct walk *walk, uintptr_t address, uintptr_t *out) {
    if (address % sizeof address)
        return false;
    if (!is_within(walk->readable, address)) {
        if (!pages_are_readable(address))
            return false;
        walk->readable = page_at(address);
    }
    *out = *(const uintptr_t *)pointer_to(address);
    return true;
}

static inline bool evaluate(struct walk *walk, struct cfi_value value, uintptr_t cfa, uintptr_t *out) {
    if (value.base < CFI_RSP)
        return value.base == CFI_UNCHANGED;
    uintptr_t base = value.base == CFI_RSP ? walk->registers.rsp : walk->registers.rbp;
    *out = (value.base == CFI_CFA ? cfa : base) + (uintptr_t)(intptr_t)value.offset;
    return !value.loads || load(walk, *out, out);
}

static bool step_to_caller(struct walk *walk, const struct cfi_rule *rule) {
    struct registers caller = {.rbp = walk->registers.rbp};
    if (!evaluate(walk, rule->cfa, 0, &caller.rsp) || !evaluate(walk, rule->return_address, caller.rsp, &caller.rip))
        return false;
    if (!evaluate(walk, rule->rbp, caller.rsp, &caller.rbp))
        caller.rbp = 0;
    bool ascends = caller.rsp > walk->registers.rsp || rule->is_signal; /* a handler may have a stack of its own */
    walk->registers = caller;
    return ascends && caller.rip;
}

static const struct loaded_module *module_at(struct walk *walk, uintptr_t address) {
    for (size_t i = 0; i < walk->module_count; i++)
        if (address - walk->modules[i].start < walk->modules[i].end - walk->modules[i].start)
            return &walk->modules[i];
    walk->module_count -= walk->module_count == WALK_MODULES;
    return modules_find(address, &walk->modules[walk->module_count]) ? &walk->modules[walk->module_count++] : NULL;
}

static const struct cfi_rule *rule_at(const struct loaded_module *module, uintptr_t address, uint64_t frame) {
    struct cached_rule *cached = &cached_rules[hash_add(0, frame) % CACHED_RULES];
    if (cached->frame != frame) {
        cached->frame = 0; /* for a fork at this moment */
        atomic_signal_fence(memory_order_release);
        cfi_find(module->eh_frame_header, address, &cached->rule);
        atomic_signal_fence(memory_order_release);
        cached->frame = frame;
    }
    return &cached->rule;
}

uint32_t unwind_and_intern(struct registers registers) {
    uint64_t frames[TABLE_MAX_DEPTH];
    struct walk walk = {.registers = registers, .readable = readable_above(registers.rsp)};
    uintptr_t address = registers.rip, own_start = 0;
    size_t depth = 0;
    bool interrupted = false;
    for (size_t steps = 0; steps < MAX_STEPS; steps++) {
        const struct loaded_module *module = module_at(&walk, address);
        if (!module || module->number == TABLE_NO_MODULE || depth == TABLE_MAX_DEPTH - 1) {
            enum table_mark why = depth == TABLE_MAX_DEPTH - 1 ? MARK_STACK_CUT : MARK_TABLE_FULL;
            frames[depth++] = table_frame(TABLE_NO_MODULE, module ? why : MARK_GENERATED_CODE);
            break;
        }
        uint64_t frame = table_frame(module->number, address - module->bias);
        own_start = steps ? own_start : module->start;
        /* What lies below a frame of ours is the allocator's: an operator new that has called malloc(). */
        if (module->start != own_start)
            frames[depth++] = frame;
        else if (!interrupted)
            depth = 0;
        const struct cfi_rule *rule = module->eh_frame_header ? rule_at(module, address, frame) : NULL;
        if (!rule || !step_to_caller(&walk, rule))
            break;
        interrupted |= rule->is_signal;
        address = walk.registers.rip - !rule->is_signal;
    }
    return stacks_intern(frames, depth);
}
