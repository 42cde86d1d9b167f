/* What is kept on disk, with this very program as the binary. Frames are compared with LLVM's in tests/e2e. */
#include "tests/unit/support/check.h"

#include "lib/base/file.h"
#include "lib/symbols/elf_file.h"
#include "lib/symbols/inventory.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#define SELF "/proc/self/exe"

struct fixture {
    struct symbols *symbols;
    struct symbols_added added;
    char dir[PATH_MAX], index[PATH_MAX], cache[PATH_MAX], file[PATH_MAX];
};

static bool note_path(void *path, const struct symbols_file *file, struct err *err) {
    return path_format(path, err, "%s", file->path);
}

static bool add_self(struct symbols *symbols, struct symbols_added *out, struct err *err) {
    SCOPED(fd_scoped) int fd = -1;
    return elf_file_open(SELF, &fd, err) && symbols_add(symbols, fd, "../../self", NULL, out, err);
}

static void reopen(struct fixture *f) {
    struct err err;
    symbols_close(f->symbols);
    assert_ok(symbols_open(&(struct symbols_options){.dir = f->dir}, &f->symbols, &err));
}

static int set_up(void **state) {
    struct err err;
    struct fixture *f = *state = calloc(1, sizeof *f);
    assert_ok(path_format(f->dir, &err, "%s/symbols", scratch_folder()));
    reopen(f);
    assert_ok(add_self(f->symbols, &f->added, &err));
    assert_ok(path_format(f->index, &err, "%s/%s/index", f->dir, text_of_build_id(&f->added.build_id).s));
    assert_ok(path_format(f->cache, &err, "%s/%s/frames", f->dir, text_of_build_id(&f->added.build_id).s));
    assert_ok(symbols_list_files(f->symbols, &f->added.build_id, note_path, f->file, &err));
    return 0;
}

static int tear_down(void **state) {
    struct fixture *f = *state;
    symbols_close(f->symbols);
    free(f);
    return 0;
}

/* Whether the address of the function gets that name. */
static bool is_named(const struct fixture *f, int (*function)(void **), const char *name) {
    struct err err;
    struct link_map *self;
    dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, (void *)&self);
    SCOPED(stack_table_deinit) struct stack_table table = {0};
    SCOPED(frames_deinit) struct frames frames = {0};
    struct location location = {.kind = LOCATION_ADDRESS, .address = (uintptr_t)function - self->l_addr};
    uint32_t id;
    assert_ok(stack_table_add_module(&table, &f->added.build_id, "", &location.module, &err));
    assert_ok(stack_table_add_location(&table, &location, &id, &err));
    assert_ok(symbols_resolve(f->symbols, &table, NULL, &frames, &err));
    return strcmp(frames.items.at[frames.items.len - 1].function, name) == 0;
}

#define assert_named(f, function) assert_true(is_named(f, function, #function))

static off_t size_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : -1;
}

static void a_repeat_changes_nothing(void **state) {
    struct fixture *f = *state;
    struct err err;
    struct symbols_added again;
    uint64_t generation = symbols_generation(f->symbols);
    assert_true(f->added.changed && generation > 0);
    assert_ok(add_self(f->symbols, &again, &err));
    assert_false(again.changed);
    assert_int_equal(again.quality, f->added.quality);
    assert_int_equal(symbols_generation(f->symbols), generation);
}

static void an_address_is_resolved_once_for_good(void **state) {
    struct fixture *f = *state;
    assert_named(f, set_up);
    reopen(f);
    assert_int_equal(unlink(f->file), 0);
    assert_named(f, set_up);
    assert_false(is_named(f, tear_down, "tear_down"));
}

static void a_lost_file_is_asked_for_again(void **state) {
    struct fixture *f = *state;
    struct err err;
    assert_int_equal(unlink(f->file), 0);
    assert_false(is_named(f, set_up, "set_up"));
    assert_int_equal(symbols_quality(f->symbols, &f->added.build_id), SYMBOLS_DYNAMIC);
    assert_ok(add_self(f->symbols, &f->added, &err));
    assert_true(f->added.changed);
    assert_named(f, set_up);
}

static void a_torn_cache_is_written_again(void **state) {
    struct fixture *f = *state;
    assert_named(f, set_up);
    off_t first = size_of(f->cache);
    assert_named(f, tear_down);
    off_t both = size_of(f->cache);
    const off_t cuts[] = {both - 1, first + 9, first, 3};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        assert_int_equal(truncate(f->cache, cuts[i]), 0);
        assert_named(f, set_up);
        assert_named(f, tear_down);
        assert_int_equal(size_of(f->cache), both);
    }
}

static void note_problem(void *last, const char *problem) {
    snprintf(last, PATH_MAX, "%s", problem);
}

static void assert_verdict(const struct fixture *f, const char *text) {
    struct err err;
    char problem[PATH_MAX] = "sound";
    assert_ok(symbols_verify(f->symbols, NULL, note_problem, problem, &err));
    assert_non_null(strstr(problem, text));
}

static void damage_is_reported_and_mended_by_sending_again(void **state) {
    struct fixture *f = *state;
    struct err err;
    assert_verdict(f, "sound");
    assert_int_equal(truncate(f->file, size_of(f->file) + 1), 0);
    assert_verdict(f, "the symbols of self");
    assert_int_equal(truncate(f->index, size_of(f->index) - 1), 0);
    reopen(f);
    assert_verdict(f, "index: its checksum is wrong");
    assert_true(size_of(f->file) > 0);
    assert_int_equal(symbols_quality(f->symbols, &f->added.build_id), SYMBOLS_NONE);
    assert_ok(add_self(f->symbols, &f->added, &err));
    assert_verdict(f, "sound");
}

static void what_a_crash_left_is_removed(void **state) {
    struct fixture *f = *state;
    struct err err;
    char draft[PATH_MAX];
    assert_ok(path_format(draft, &err, "%s/%s/" FILE_DRAFT_PREFIX "1", f->dir, text_of_build_id(&f->added.build_id).s));
    assert_ok(file_replace(draft, bytes_of("half"), &err));
    reopen(f);
    assert_int_equal(size_of(draft), -1);
    assert_named(f, set_up);
    assert_int_equal(unlink(f->index), 0);
    reopen(f);
    assert_int_equal(rmdir(f->dir), 0);
}

static bool sum_bytes(void *sum, const struct symbols_row *row, struct err *err) {
    (void)err;
    assert_string_equal(row->name, "self");
    *(uint64_t *)sum += row->disk_bytes;
    return true;
}

static void a_backup_outlives_a_removal(void **state) {
    struct fixture *f = *state;
    struct err err;
    const char *backup = scratch_folder();
    uint64_t disk_bytes = 0;
    assert_ok(symbols_list(f->symbols, sum_bytes, &disk_bytes, &err));
    assert_int_equal(disk_bytes, size_of(SELF) + size_of(f->index));
    assert_ok(symbols_backup(f->symbols, backup, &err));
    assert_ok(symbols_remove(f->symbols, &f->added.build_id, 1, &err));
    assert_false(is_named(f, set_up, "set_up"));
    assert_int_equal(rmdir(f->dir), 0);
    assert_ok(path_format(f->dir, &err, "%s", backup));
    reopen(f);
    assert_named(f, set_up);
    assert_verdict(f, "sound");
}

static void *resolve_twice(void *fixture) {
    return is_named(fixture, set_up, "set_up") && is_named(fixture, tear_down, "tear_down") ? fixture : NULL;
}

static void threads_share_the_work(void **state) {
    struct fixture *f = *state;
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, resolve_twice, f), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        assert_ptr_equal(result, f);
    }
    off_t shared = size_of(f->cache);
    assert_int_equal(unlink(f->cache), 0);
    assert_non_null(resolve_twice(f));
    assert_int_equal(size_of(f->cache), shared);
}

static void locations_without_symbols_get_plain_frames(void **state) {
    struct fixture *f = *state;
    struct err err;
    SCOPED(stack_table_deinit) struct stack_table table = {0};
    SCOPED(frames_deinit) struct frames frames = {0};
    uint32_t by_path, by_id, id;
    struct build_id unknown = build_id_of("\xab\xcd", 2);
    assert_ok(stack_table_add_module(&table, NULL, SELF, &by_path, &err));
    assert_ok(stack_table_add_module(&table, &unknown, "", &by_id, &err));
    const struct location locations[] = {
        {LOCATION_OFFSET, by_path, .address = 0x1234},
        {LOCATION_ADDRESS, by_id, .address = 0x10},
        {LOCATION_ADDRESS, ID_NONE, .address = 0x20},
        {LOCATION_MARK, ID_NONE, .address = 1},
        {LOCATION_NAMED, ID_NONE, .function = "grow", .file = "a.go", .line = 7, .inlined = true},
        {LOCATION_FRAME, ID_NONE, .address = 0xbeef, .line = 3, .column = 4},
        {LOCATION_FRAME, ID_NONE, .address = 0xf00d, .function = "grow"},
    };
    for (size_t i = 0; i < COUNT_OF(locations); i++)
        assert_ok(stack_table_add_location(&table, &locations[i], &id, &err));
    assert_ok(symbols_resolve(f->symbols, &table, NULL, &frames, &err));
    const char *const names[] = {"exe+0x1234", "abcd+0x10", "0x20", "grow", "0x000000000000beef", "grow"};
    assert_int_equal(frames.items.len, COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_string_equal(frames.items.at[i].function, names[i]);
    const struct frame *named = frames_at(&frames, 4).frames, *imported = frames_at(&frames, 5).frames;
    assert_int_equal(frames_at(&frames, 3).count, 0);
    assert_true(named->origin == FRAME_NAMED && named->line == 7 && named->inlined);
    assert_true(imported->guid == 0xbeef && imported->line_offset == 3 && imported->column == 4 && !imported->line);
    assert_ptr_equal(named->function, frames_at(&frames, 6).frames->function);

    SCOPED(frames_deinit) struct frames none = {0};
    atomic_bool cancelled = true;
    assert_refused(symbols_resolve(f->symbols, &table, &cancelled, &none, &err), ERR_CANCELLED, "cancelled");
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(a_repeat_changes_nothing),
        WITH_FIXTURE(an_address_is_resolved_once_for_good),
        WITH_FIXTURE(a_lost_file_is_asked_for_again),
        WITH_FIXTURE(a_torn_cache_is_written_again),
        WITH_FIXTURE(damage_is_reported_and_mended_by_sending_again),
        WITH_FIXTURE(what_a_crash_left_is_removed),
        WITH_FIXTURE(a_backup_outlives_a_removal),
        WITH_FIXTURE(threads_share_the_work),
        WITH_FIXTURE(locations_without_symbols_get_plain_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
