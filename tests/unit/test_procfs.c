/* The files' layouts are those of proc(5) and of the kernel's guides to both versions of control groups. */
#include "lib/base/cgroup.h"
#include "lib/base/file.h"
#include "tests/unit/support/check.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static PRINTF_LIKE(3) void put(const char *folder, const char *name, const char *fmt, ...) {
    struct err err;
    char path[PATH_MAX];
    assert_ok(path_format(path, &err, "%s/%s", folder, name));
    char *slash = strrchr(path, '/');
    *slash = '\0';
    assert_ok(file_make_folders(path, 0700, &err));
    *slash = '/';
    SCOPED(stream_scoped) FILE *file = fopen(path, "w");
    va_list args;
    va_start(args, fmt);
    vfprintf(file, fmt, args);
    va_end(args);
}

static void check_group(const char *folder, uint64_t limit, uint64_t kills) {
    SCOPED(fd_scoped) int process = open(folder, O_PATH);
    struct cgroup cgroup;
    struct memory_figures memory = {0};
    uint64_t counted = 0;
    assert_true(cgroup_find(&cgroup, process, process));
    assert_int_equal(cgroup_read_limit(&cgroup, &memory), limit != 0);
    assert_int_equal(memory.bytes[MEMORY_LIMIT], limit);
    assert_true(cgroup_read_kills(&cgroup, &counted));
    assert_int_equal(counted, kills);
}

static void version_2_takes_the_lowest_limit_on_the_way_up(void **state) {
    (void)state;
    const char *at = scratch_folder();
    put(at, "cgroup", "0::/pods/one/app\n");
    put(at, "mountinfo",
        "1 0 0:1 / / rw - overlay x lowerdir=%09000d\n2 1 0:2 / %s/c\\040g rw shared:4 - cgroup2 x rw\n", 0, at);
    put(at, "c g/cgroup.procs", "1\n");
    put(at, "c g/pods/cgroup.procs", "\n");
    put(at, "c g/pods/one/cgroup.procs", "\n");
    put(at, "c g/pods/one/app/cgroup.procs", "7\n");
    put(at, "c g/pods/one/app/memory.max", "max\n");
    put(at, "c g/pods/one/app/memory.events", "low 0\nmax 9\noom 4\noom_kill 3\noom_group_kill 1\n");
    check_group(at, 0, 3);
    put(at, "c g/pods/memory.max", "2000\n");
    put(at, "c g/pods/one/memory.max", "3000\n");
    check_group(at, 2000, 3);

    put(at, "cgroup", "0::/../elsewhere\n");
    SCOPED(fd_scoped) int process = open(at, O_PATH);
    struct cgroup cgroup;
    uint64_t kills;
    assert_false(cgroup_find(&cgroup, process, process));
    assert_false(cgroup_read_kills(&cgroup, &kills));
}

static void a_kill_is_no_neighbours_once_the_process_is_being_killed(void **state) {
    (void)state;
    struct cgroup cgroup = {.version = 2};
    uint64_t kills = 0;
    snprintf(cgroup.folder, sizeof cgroup.folder, "%s", scratch_folder());
    pid_t child = fork();
    if (child == 0)
        _exit(pause());
    assert_true(child > 0);
    SCOPED(fd_scoped) int process = procfs_open(child);
    put(cgroup.folder, "memory.events", "oom_kill 1\n");
    bool is_read = cgroup_read_others_kills(&cgroup, process, &kills);
    kill(child, SIGKILL);
    assert_true(is_read && kills == 1);
    put(cgroup.folder, "memory.events", "oom_kill 2\n");
    assert_true(cgroup_read_others_kills(&cgroup, process, &kills) && kills == 1);
    waitpid(child, NULL, 0);
    assert_true(cgroup_read_others_kills(&cgroup, process, &kills) && kills == 1);
}

static void version_1_in_a_container_that_mounts_its_own_group(void **state) {
    (void)state;
    const char *at = scratch_folder();
    put(at, "cgroup", "5:cpu,cpuacct:/other\n4:blkio,memory:/docker/abc\n0::/\n");
    put(at, "mountinfo",
        "1 0 0:1 / /none rw - cgroup2 x rw\n2 0 0:2 /docker/abc /none rw - cgroup x rw,cpu\n"
        "3 0 0:3 /docker/ab /none rw - cgroup x rw,blkio,memory\n4 0 0:3 /docker/abc %s/m rw - cgroup x "
        "rw,blkio,memory\n",
        at);
    put(at, "m/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n");
    put(at, "m/memory.stat", "cache 1\nhierarchical_memory_limit 9223372036854771712\n");
    check_group(at, 0, 2);
    put(at, "m/memory.stat", "cache 1\nhierarchical_memory_limit 4096\n");
    check_group(at, 4096, 2);
}

static void pages_shared_with_a_child_count_half(void **state) {
    (void)state;
    SCOPED(fd_scoped) int self = procfs_open(0);
    struct memory_figures alone = {0}, shared = {0};
    uint64_t rss = 0;
    uint32_t parent = 0;
    char command[COMMAND_MAX_BYTES + 1];
    assert_ptr_not_equal(mmap(NULL, (size_t)64 * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
                         MAP_FAILED);
    assert_true(procfs_read_memory(self, &alone));
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        close(ends[1]);
        _exit((int)read(ends[0], command, 1));
    }
    SCOPED(fd_scoped) int other = procfs_open(child);
    assert_true(procfs_read_memory(self, &shared) && procfs_read_rss(self, &rss));
    assert_true(procfs_read_parent(other, &parent) && procfs_read_command(other, command));
    close(ends[1]);
    assert_int_equal(waitpid(child, NULL, 0), child);

    assert_true(rss >= (size_t)64 * MIB && alone.bytes[MEMORY_FILES] > 0);
    assert_true(shared.bytes[MEMORY_RESIDENT] + ((size_t)30 * MIB) < alone.bytes[MEMORY_RESIDENT]);
    assert_int_equal(parent, getpid());
    assert_non_null(strstr(command, "test_procfs"));
    assert_false(procfs_read_memory(other, &shared));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_2_takes_the_lowest_limit_on_the_way_up),
        cmocka_unit_test(a_kill_is_no_neighbours_once_the_process_is_being_killed),
        cmocka_unit_test(version_1_in_a_container_that_mounts_its_own_group),
        cmocka_unit_test(pages_shared_with_a_child_count_half),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
