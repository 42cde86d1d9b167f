#include "lib/memprof/delivery.h"

#include "lib/profile/guid.h"

/* clang gives each callee the same weight, and follows none that has under 30% of it. */
enum { MOST_CALLEES = 3 };
/* Well within the 2,000 instructions up to which clang_flags.c lets ThinLTO import a function. */
enum { IMPORTED_CODE_BYTES = 5000 };

const char *const delivery_names[DELIVERY_COUNT] = {
    [DELIVERY_DIRECT] = "direct",
    [DELIVERY_INLINING] = "inlining",
    [DELIVERY_CLONING] = "cloning",
    [DELIVERY_INFALLIBLE] = "infallible",
    [DELIVERY_CLONING_INFALLIBLE] = "cloning_infallible",
    [DELIVERY_UNKNOWN] = "unknown",
    [DELIVERY_NONE] = "none",
};

const struct obstacle_text obstacles[OBSTACLE_COUNT] = {
    [OBSTACLE_MALLOC] = {"malloc", DELIVERY_NONE, "it calls malloc or its kin, and only operator new gets hints"},
    [OBSTACLE_LIBRARY] = {"library", DELIVERY_NONE,
                          "a library allocates it; for std::string in libstdc++.so, compile with -std=c++20"},
    [OBSTACLE_OTHER_COMPILER] = {"other_compiler", DELIVERY_NONE, "its code was not compiled by clang"},
    [OBSTACLE_TAIL_CALL] = {"tail_call", DELIVERY_NONE,
                            "a tail call hides its frame; profile a build with -fno-optimize-sibling-calls"},
    [OBSTACLE_MERGED_CALL] = {"merged_call", DELIVERY_UNKNOWN,
                              "the optimizer merged several calls, which left them no line; see `doctor`"},
    [OBSTACLE_PLAIN_GMLT] = {"plain_gmlt", DELIVERY_NONE,
                             "it was compiled with plain -gmlt; add -fdebug-info-for-profiling"},
    [OBSTACLE_INDISTINCT] = {"indistinct", DELIVERY_NONE, "its stack ends before it differs from one of another class"},
    [OBSTACLE_OTHER_BINARY] = {"other_binary", DELIVERY_NONE,
                               "the caller that tells it apart lies beyond its binary, where ThinLTO cannot clone"},
    [OBSTACLE_NO_CALLEES] =
        {"no_callees", DELIVERY_NONE,
         "ThinLTO must clone through an indirect call, which needs clang 22 and --memprof-version 4 "
         "(snapshot-memprof-version, for snapshots)"},
    [OBSTACLE_LOCAL_CALLEE] = {"local_callee", DELIVERY_NONE,
                               "an indirect call leads to a function of internal linkage, which ThinLTO cannot follow"},
    [OBSTACLE_MANY_CALLEES] = {"many_callees", DELIVERY_NONE,
                               "an indirect call has more than three targets, so ThinLTO follows none"},
    [OBSTACLE_COROUTINE] = {"coroutine", DELIVERY_NONE,
                            "only the caller that resumes a coroutine tells it apart, and ThinLTO cannot clone there"},
    [OBSTACLE_HIDDEN_CALLER] = {"hidden_caller", DELIVERY_UNKNOWN,
                                "a tail call may hide a caller; profile a build with -fno-optimize-sibling-calls"},
    [OBSTACLE_INDIRECT_CALL] =
        {"indirect_call", DELIVERY_UNKNOWN,
         "a call through a pointer leads to the allocator, by a tail call or because of -fno-plt"},
    [OBSTACLE_LARGE_CALLEE] = {"large_callee", DELIVERY_UNKNOWN,
                               "an indirect call leads to a function that may be too large for ThinLTO to import"},
    [OBSTACLE_RECURSION] = {"recursion", DELIVERY_UNKNOWN, "ThinLTO would have to clone through a recursion"},
    [OBSTACLE_BY_NAME] = {"by_name", DELIVERY_UNKNOWN,
                          "it may call operator new by name, which clang rewrites only from version 22 on"},
    [OBSTACLE_NO_CODE] = {"no_code", DELIVERY_UNKNOWN,
                          "only the debug file is held; give `symbols add` the binary itself too"},
    [OBSTACLE_IMPORTED] = {"imported", DELIVERY_UNKNOWN, "an imported profile does not say what its sites call"},
};

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static uint64_t hash_with(uint64_t hash, const struct frame *frame) {
    return hash_integer(hash) +
           memprof_frame_hash(&(struct memprof_frame){frame->guid, frame->line_offset, frame->column, false}).value;
}

/* A call that has no landing pad has no clean-up in any function that it was inlined through. */
bool delivery_evidence_init(struct delivery_evidence *evidence, struct err *err) {
    const unsigned plain = CALL_NEW | CALL_CODE_READ;
    for (uint32_t location = 0, id; location < evidence->profile->stacks.locations.len; location++) {
        struct frame_chain chain = frames_at(evidence->frames, location);
        if ((evidence->frames->calls[location].flags & (plain | CALL_LANDING_PAD)) != plain)
            continue;
        for (uint64_t i = 0, hash = 0; i < chain.count; i++)
            if (!key_set_add(&evidence->plain_calls, hash = hash_with(hash, &chain.frames[i]), &id, err))
                return false;
    }
    return callees_find(evidence->profile, evidence->frames, evidence->contexts, &evidence->callees, err);
}

void delivery_evidence_deinit(struct delivery_evidence *evidence) {
    callees_deinit(&evidence->callees);
    key_set_deinit(&evidence->plain_calls);
}

/* The standard library's way from a container to operator new, on which there is nothing to clean up. */
static bool is_standard_allocation(const struct frame *frame) {
    static const char *const names[] = {"8allocateE",
                                        "11_M_allocateE",
                                        "11_M_get_nodeE",
                                        "17__libcpp_allocate",
                                        "21__libcpp_operator_new",
                                        "16_M_allocate_node",
                                        "19_M_allocate_buckets",
                                        "14_M_create_node",
                                        "11make_uniqueI"};
    if (!starts_with(frame->function, "_ZNSt") && !starts_with(frame->function, "_ZNSa") &&
        !starts_with(frame->function, "_ZSt") && !starts_with(frame->function, "_ZN9__gnu_cxx"))
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strstr(frame->function, names[i]))
            return true;
    return false;
}

/* clang rewrites a call as soon as inlining has decided its class, so only the clean-ups up to there stop it. */
static bool has_clean_up(const struct delivery_evidence *evidence, uint32_t location, size_t depth) {
    struct frame_chain chain = frames_at(evidence->frames, location);
    bool is_standard = true;
    uint64_t hash = 0;
    if (depth > chain.count)
        return evidence->frames->calls[location].flags & CALL_LANDING_PAD;
    for (size_t i = 0; i < depth; i++) {
        hash = hash_with(hash, &chain.frames[i]);
        is_standard = is_standard && is_standard_allocation(&chain.frames[i]);
    }
    return !is_standard && key_set_find(&evidence->plain_calls, hash) == ID_NONE;
}

/* Without the code, the last of the frames that the export leaves out at the leaf end may tell. */
static enum allocation_kind find_allocation(const struct frames *frames, struct stack stack, size_t first) {
    unsigned flags = frames->calls[stack.locations[first]].flags;
    if (flags & (CALL_NEW | CALL_MALLOC))
        return flags & CALL_NEW ? ALLOCATION_NEW : ALLOCATION_MALLOC;
    if (flags & CALL_CODE_READ)
        return !first && flags & (CALL_TO_OWN_FUNCTION | CALL_INDIRECT) ? ALLOCATION_UNKNOWN : ALLOCATION_LIBRARY;
    if (!first)
        return ALLOCATION_UNKNOWN;
    struct frame_chain chain = frames_at(frames, stack.locations[first - 1]);
    const struct frame *callee = &chain.frames[chain.count - 1];
    if (starts_with(callee->function, "_Znw") || starts_with(callee->function, "_Zna"))
        return ALLOCATION_NEW;
    if (first > 1)
        return ALLOCATION_LIBRARY;
    return callee->origin == FRAME_UNKNOWN ? ALLOCATION_UNKNOWN : ALLOCATION_MALLOC;
}

static enum obstacle check_allocation(const struct delivery_verdict *verdict, unsigned flags) {
    if (verdict->call->origin == FRAME_IMPORTED)
        return OBSTACLE_IMPORTED;
    if (verdict->allocation == ALLOCATION_MALLOC)
        return OBSTACLE_MALLOC;
    if (verdict->allocation == ALLOCATION_LIBRARY)
        return OBSTACLE_LIBRARY;
    if (flags & CALL_NOT_CLANG)
        return OBSTACLE_OTHER_COMPILER;
    if (!(flags & CALL_CODE_READ))
        return OBSTACLE_NO_CODE;
    if (verdict->allocation == ALLOCATION_UNKNOWN)
        return flags & CALL_INDIRECT ? OBSTACLE_INDIRECT_CALL : OBSTACLE_TAIL_CALL;
    return flags & CALL_MAYBE_BY_NAME && !is_standard_allocation(verdict->call) ? OBSTACLE_BY_NAME : OBSTACLE_NONE;
}

/* A function that the compiler has written itself has no first line under any flags. */
static enum obstacle check_frame(const struct frame *frame) {
    if (!frame->line)
        return OBSTACLE_MERGED_CALL;
    return frame->line == frame->line_offset && frame->function[0] != '_' ? OBSTACLE_PLAIN_GMLT : OBSTACLE_NONE;
}

/* Whether ThinLTO can make stack.locations[at] call a clone of the function before it. */
static enum obstacle check_clone(const struct delivery_evidence *evidence, struct stack stack, size_t first,
                                 size_t at) {
    const struct location *locations = evidence->profile->stacks.locations.at;
    const struct frames *frames = evidence->frames;
    uint32_t caller = stack.locations[at], callee = stack.locations[at - 1];
    struct frame_chain chain = frames_at(frames, callee);
    if (!evidence->contexts->locations[caller].count || locations[caller].module != locations[callee].module ||
        frames->calls[caller].flags & CALL_NOT_CLANG)
        return OBSTACLE_OTHER_BINARY;
    if (guid_is_coroutine_piece(chain.frames[chain.count - 1].function))
        return OBSTACLE_COROUTINE;
    for (size_t i = first; i < at; i++)
        if (location_body_guid(frames, stack.locations[i]) == location_body_guid(frames, caller))
            return OBSTACLE_RECURSION;
    const struct call_facts *call = &frames->calls[caller];
    if (call->flags & CALL_TO_OWN_FUNCTION && call->callee != location_body_guid(frames, callee))
        return OBSTACLE_HIDDEN_CALLER;
    if (!(call->flags & CALL_INDIRECT))
        return OBSTACLE_NONE;
    if (frames->calls[callee].in_tail_callee)
        return OBSTACLE_HIDDEN_CALLER;
    /* The link knows such a function by its file and name, and the code generator by its name alone. */
    if (frames->calls[callee].in_local_function)
        return OBSTACLE_LOCAL_CALLEE;
    if (callees_of(&evidence->callees, frames_at(frames, caller).frames).count > MOST_CALLEES)
        return OBSTACLE_MANY_CALLEES;
    if (frames->calls[callee].function_bytes > IMPORTED_CODE_BYTES)
        return OBSTACLE_LARGE_CALLEE;
    return evidence->has_callees ? OBSTACLE_NONE : OBSTACLE_NO_CALLEES;
}

/* A newer format is named as the remedy only where nothing else is in the way. */
static enum obstacle check_callers(const struct delivery_evidence *evidence, struct stack stack, size_t first,
                                   size_t depth) {
    enum obstacle mendable = OBSTACLE_NONE;
    for (size_t at = first; depth; at++) {
        struct frame_chain chain = frames_at(evidence->frames, stack.locations[at]);
        enum obstacle obstacle = at > first ? check_clone(evidence, stack, first, at) : OBSTACLE_NONE;
        if (obstacle == OBSTACLE_NO_CALLEES) {
            mendable = obstacle;
            obstacle = OBSTACLE_NONE;
        }
        for (size_t i = 0; !obstacle && i < chain.count && depth; i++, depth--)
            obstacle = check_frame(&chain.frames[i]);
        if (obstacle)
            return obstacle;
    }
    return mendable;
}

struct delivery_verdict delivery_judge(const struct delivery_evidence *evidence, uint32_t stack_id, size_t depth) {
    struct stack stack = stack_table_stack(&evidence->profile->stacks, stack_id);
    size_t first = 0;
    while (!evidence->contexts->locations[stack.locations[first]].count)
        first++;
    uint32_t leaf = stack.locations[first];
    struct frame_chain chain = frames_at(evidence->frames, leaf);
    struct delivery_verdict verdict = {.allocation = find_allocation(evidence->frames, stack, first),
                                       .call = chain.frames};
    verdict.obstacle = check_allocation(&verdict, evidence->frames->calls[leaf].flags);
    if (!verdict.obstacle)
        verdict.obstacle = depth ? check_callers(evidence, stack, first, depth) : OBSTACLE_INDISTINCT;
    if (verdict.obstacle)
        verdict.delivery = obstacles[verdict.obstacle].delivery;
    else if (has_clean_up(evidence, leaf, depth))
        verdict.delivery = depth > chain.count ? DELIVERY_CLONING_INFALLIBLE : DELIVERY_INFALLIBLE;
    else if (depth > chain.count)
        verdict.delivery = DELIVERY_CLONING;
    else
        verdict.delivery = depth > 1 ? DELIVERY_INLINING : DELIVERY_DIRECT;
    return verdict;
}
