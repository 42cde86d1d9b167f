#include "tests/unit/support/check.h"

#include "lib/base/file.h"

#include <ftw.h>
#include <sys/stat.h>

void fail_with_err(const char *call, const struct err *err, const char *file, int line) {
    print_error("%s failed: %s\n", call, err->msg);
    _fail(file, line);
    abort();
}

void check_refusal(bool succeeded, const struct err *err, enum err_cause cause, const char *text, const char *file,
                   int line) {
    if (succeeded)
        print_error("it succeeded; expected a refusal with \"%s\"\n", text);
    else if (err->cause != cause || !strstr(err->msg, text))
        print_error("got %s \"%s\"; expected %s with \"%s\"\n", err_cause_name(err->cause), err->msg,
                    err_cause_name(cause), text);
    else
        return;
    _fail(file, line);
}

/* SplitMix64. */
uint64_t random_next(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

uint64_t random_below(uint64_t *state, uint64_t bound) {
    return random_next(state) % bound;
}

static char scratch_root[] = "/tmp/memprofd-test-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_scratch(void) {
    nftw(scratch_root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_folder(void) {
    static char paths[64][PATH_MAX]; /* a name stays valid for this many further calls */
    static unsigned made;
    struct err err;
    if (made == 0) {
        assert_non_null(mkdtemp(scratch_root));
        assert_int_equal(atexit(remove_scratch), 0);
    }
    char *path = paths[made % 64];
    assert_ok(path_format(path, &err, "%s/%u", scratch_root, made++));
    assert_int_equal(mkdir(path, 0700), 0);
    return path;
}
