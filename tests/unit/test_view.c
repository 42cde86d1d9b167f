#include "lib/analysis/view.h"
#include "lib/base/demangle.h"
#include "tests/unit/support/check.h"

/* Frames are listed leaf first, as "MODULE!FUNCTION"; a function that starts with "0x" has no symbol. */
struct cut {
    enum source source;
    const char *frames[8];
    const char *want;
};

struct scene {
    struct stack_table table;
    struct frames frames;
    struct view view;
};

static void scene_deinit(struct scene *scene) {
    view_deinit(&scene->view);
    frames_deinit(&scene->frames);
    stack_table_deinit(&scene->table);
}

static uint32_t add_frame(struct scene *scene, const char *text) {
    struct err err;
    const char *function = strchr(text, '!') + 1;
    uint32_t id;
    assert_ok(string_set_add(&scene->frames.strings, text, (size_t)(function - text) - 1, &id, &err));
    struct module_symbols module = {.name = scene->frames.strings.items.at[id].text};
    struct location location = {.address = scene->frames.items.len};
    assert_ok(stack_table_add_module(&scene->table, &(struct build_id){0}, module.name, &location.module, &err));
    assert_ok(stack_table_add_location(&scene->table, &location, &id, &err));
    struct frame frame = {
        .function = function, .file = "", .origin = function[0] == '0' ? FRAME_UNKNOWN : FRAME_SYMBOL};
    assert_true(location.module < scene->frames.modules.len || vec_push(&scene->frames.modules, module));
    assert_true(vec_push(&scene->frames.items, frame) && vec_push(&scene->frames.chain_ends, id + 1));
    return id;
}

static void cuts(void **state) {
    const struct cut *row = *state;
    struct err err;
    SCOPED(scene_deinit) struct scene scene = {0};
    uint32_t locations[COUNT_OF(row->frames)], id;
    size_t depth = 0;
    for (; row->frames[depth]; depth++)
        locations[depth] = add_frame(&scene, row->frames[depth]);
    assert_ok(stack_table_add_stack(&scene.table, (struct stack){locations, depth}, &id, &err));
    assert_ok(
        view_init(&scene.view, &scene.table, &scene.frames, SOURCE_BIT(row->source), &(struct params){0}, NULL, &err));
    struct view_stack stack = view_stack(&scene.view, id);
    SCOPED(buf_deinit) struct buf seen = {0};
    for (size_t i = 0; i < stack.depth; i++)
        buf_printf(&seen, "%s%s", i ? " " : "", view_function(&scene.view, stack.frames[i]));
    assert_string_equal((const char *)seen.data, row->want);
}

static void stops_when_cancelled(void **state) {
    (void)state;
    struct err err;
    SCOPED(scene_deinit) struct scene scene = {0};
    atomic_bool cancelled = true;
    add_frame(&scene, "app!main");
    assert_refused(view_init(&scene.view, &scene.table, &scene.frames, 0, &(struct params){0}, &cancelled, &err),
                   ERR_CANCELLED, "cancelled");
}

static void leaves_an_exploding_name_mangled(void **state) {
    (void)state;
    SCOPED(buf_deinit) struct buf name = {0};
    SCOPED(buf_deinit) struct buf shown = {0};
    buf_printf(&name, "_Z1f1pIiiE");
    for (int level = 0; level < 35; level++) {
        char previous = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[level];
        buf_printf(&name, "S_IS%c_S%c_E", previous, previous);
    }
    demangle((const char *)name.data, &shown);
    assert_string_equal((const char *)shown.data, (const char *)name.data);
}

#define CUT(title, source, want, ...) TEST_ROW(title, cuts, struct cut, source, {__VA_ARGS__}, want)

int main(void) {
    const struct CMUnitTest tests[] = {
        CUT("new over malloc", SOURCE_PPROF, "f() main", "libc.so.6!malloc", "libstdc++.so.6!_Znwm", "a!_Z1fv",
            "a!main"),
        CUT("stripped jemalloc", SOURCE_JEMALLOC, "f", "libjemalloc.so.2!malloc_usable_size", "libjemalloc.so.2!0x1",
            "libjemalloc.so.2!calloc", "a!f"),
        CUT("jemalloc without symbols", SOURCE_JEMALLOC, "0x3", "libjemalloc.so.2!0x1", "libjemalloc.so.2!0x2",
            "a!0x3"),
        CUT("static jemalloc", SOURCE_JEMALLOC, "f", "a!prof_backtrace_impl", "a!imalloc", "a!je_mallocx", "a!f"),
        CUT("tcmalloc", SOURCE_GPERFTOOLS, "f", "a!_ZN8tcmalloc8allocateEm", "a!tc_newarray", "a!f"),
        CUT("MemProf without symbols", SOURCE_MEMPROF_RAW, "0x2 0x3", "a!0x1", "a!0x2", "a!0x3"),
        CUT("others without symbols", SOURCE_GPERFTOOLS, "0x1 0x2", "a!0x1", "a!0x2"),
        CUT("MemProf's thread start stays", SOURCE_MEMPROF_RAW, "f __memprof_thread", "a!___interceptor_malloc", "a!f",
            "a!__memprof_thread"),
        CUT("Go's runtime at the leaf only", SOURCE_GO_TEXT, "main.f runtime.main", "!runtime.mallocgc",
            "!runtime.growslice", "!main.f", "!runtime.main"),
        CUT("all Go's runtime", SOURCE_GO_TEXT, "runtime.malg runtime.main", "!runtime.malg", "!runtime.main"),
        CUT("all allocator", SOURCE_MEMPROF_RAW, "malloc", "a!malloc"),
        CUT("a program's own names", SOURCE_PPROF, "malloc_trim_all Pool::operator new(unsigned long)",
            "a!malloc_trim_all", "a!_ZN4PoolnwEm"),
        CUT("ThinLTO's suffix", SOURCE_PPROF, "f()", "a!_ZL1fv.llvm.1234"),
        CUT("no frames", SOURCE_GO_TEXT, VIEW_NO_STACK, NULL),
        cmocka_unit_test(stops_when_cancelled),
        cmocka_unit_test(leaves_an_exploding_name_mangled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
