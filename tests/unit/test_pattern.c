#include "lib/base/buf.h"
#include "lib/base/pattern.h"
#include "lib/base/vec.h"
#include "tests/unit/support/check.h"

#include <regex.h>

static bool matches(const char *source, enum pattern_scope scope, const char *text) {
    struct pattern *pattern = NULL;
    bool found = false;
    struct err err;
    assert_ok(pattern_create(source, scope, &pattern, &err) && pattern_match(pattern, text, &found, &err));
    pattern_destroy(pattern);
    return found;
}

static const char *repeat(struct buf *out, const char *piece, size_t copies, const char *tail) {
    for (size_t i = 0; i < copies; i++)
        buf_printf(out, "%s", piece);
    buf_printf(out, "%s", tail);
    return (const char *)out->data;
}

struct meaning {
    const char *pattern, *matched, *unmatched;
};

static void tells_texts_apart(void **state) {
    const struct meaning *row = *state;
    assert_true(matches(row->pattern, PATTERN_ANYWHERE, row->matched));
    assert_false(matches(row->pattern, PATTERN_ANYWHERE, row->unmatched));
}

struct refusal {
    const char *piece;
    size_t copies;
    enum err_cause cause;
    const char *message;
};

static void is_refused(void **state) {
    const struct refusal *row = *state;
    SCOPED(buf_deinit) struct buf text = {0};
    struct pattern *pattern = NULL;
    struct err err;
    assert_refused(pattern_create(repeat(&text, row->piece, row->copies, ""), PATTERN_ANYWHERE, &pattern, &err),
                   row->cause, row->message);
}

struct slow {
    const char *pattern, *piece;
    size_t copies;
};

static void is_stopped(void **state) {
    const struct slow *row = *state;
    SCOPED(buf_deinit) struct buf text = {0};
    struct pattern *pattern = NULL;
    bool found;
    struct err err;
    assert_ok(pattern_create(row->pattern, PATTERN_ANYWHERE, &pattern, &err));
    assert_refused(pattern_match(pattern, repeat(&text, row->piece, row->copies, "!"), &found, &err), ERR_LIMIT,
                   "too slow");
    pattern_destroy(pattern);
}

static void long_patterns_and_names_are_not_stopped(void **state) {
    (void)state;
    SCOPED(buf_deinit) struct buf name = {0}, choices = {0};
    repeat(&name, "std::pair<int, long>, ", 5000, "parse()");
    assert_true(matches(".*parse", PATTERN_ANYWHERE, (const char *)name.data));
    assert_false(matches(".*pair.x", PATTERN_ANYWHERE, (const char *)name.data));
    assert_true(matches("^std::.*(parse|print)", PATTERN_ANYWHERE, (const char *)name.data));
    assert_true(matches(repeat(&choices, "web-0123|", 450, "db"), PATTERN_WHOLE_TEXT, "db"));
}

static const char *pick(unsigned *seed, const char *const *choices, size_t count) {
    return choices[(size_t)rand_r(seed) % count];
}

/* POSIX finds the longest of the leftmost matches, so the whole text matches exactly if that one covers it. */
static void agrees_with_libc_on_posix_patterns(void **state) {
    (void)state;
    static const char *const atoms[] = {
        "a",     "b",     ".",      "\\.",      "[ab]",     "[^a]",        "[]a]",         "[^]a]",   "[a-]",
        "[.a.]", "[:.:]", "[=a=]",  "[[.-.]b]", "[[=a=].]", "[[:alpha:]]", "[^[:punct:]]", "[[.].]]", "[[.a.]-b]",
        ")",     "]",     "(a|ab)", "(b|.a)",   "(a*b)",    "[[a]",        "\\)",
    };
    static const char *const repeats[] = {"", "", "", "*", "+", "?", "{2}", "{1,2}", "{,2}", "{1,}"};
    static const char *const joints[] = {"", "", "", "|"}, *const letters[] = {"a", "a", "b", ".", ":",
                                                                               "]", ")", "-", "\n"};
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        SCOPED(buf_deinit) struct buf source = {0};
        buf_printf(&source, "%s", round % 5 ? "" : "^");
        for (int left = round % 4; left >= 0; left--) {
            buf_printf(&source, "%s", pick(&seed, atoms, COUNT_OF(atoms)));
            buf_printf(&source, "%s", pick(&seed, repeats, COUNT_OF(repeats)));
            buf_printf(&source, "%s", left ? pick(&seed, joints, COUNT_OF(joints)) : round % 3 ? "" : "$");
        }
        const char *pattern = (const char *)source.data;
        regex_t posix;
        assert_int_equal(regcomp(&posix, pattern, REG_EXTENDED), 0);
        for (size_t len = 0; len < 6; len++) {
            char text[8] = "";
            for (size_t i = 0; i < len; i++)
                text[i] = *pick(&seed, letters, COUNT_OF(letters));
            regmatch_t where;
            bool found = regexec(&posix, text, 1, &where, 0) == 0;
            bool whole = found && where.rm_so == 0 && (size_t)where.rm_eo == len;
            if (matches(pattern, PATTERN_ANYWHERE, text) != found ||
                matches(pattern, PATTERN_WHOLE_TEXT, text) != whole)
                fail_msg("%s on \"%s\"", pattern, text);
        }
        regfree(&posix);
    }
}

#define MEANING(pattern, ...) TEST_ROW(pattern, tells_texts_apart, struct meaning, pattern, __VA_ARGS__)
#define REFUSAL(piece, ...) TEST_ROW(piece, is_refused, struct refusal, piece, __VA_ARGS__)
#define SLOW(pattern, ...) TEST_ROW(pattern, is_stopped, struct slow, pattern, __VA_ARGS__)

int main(void) {
    const struct CMUnitTest tests[] = {
        MEANING("^web-\\d+\\D$", "web-12x", "web-ddD"),
        MEANING("^[\\w.\\-]+[\\s\\]][^\\d]$", "a_1.-]d", "a 7"),
        MEANING("^[a\\-z]$", "-", "m"),
        MEANING("^[[:alpha:]\\d]\\w\\s\\bx$", "7_ x", "\\_ x"),
        MEANING("^[[.].]\\d]$", "7", "d"),
        MEANING("(?i)^(?:json|xml)::parse", "JSON::Parse", "yaml::parse"),
        MEANING("^operator new\\[\\]\\\\d$", "operator new[]\\d", "operator new[]\\1"),
        MEANING("^([0-9]{1,3}\\.){3}[0-9]+$", "10.0.0.12", "10.0.12"),
        MEANING("[]{][[:digit:]{9999}]\\{9999}", "]1{9999}", "]a{9999}"),
        MEANING("\\Qf(a[.]))\\E$", "f(a[.]))", "fa."),
        MEANING("^web-(?!canary)", "web-1", "web-canary"),
        MEANING("{lambda", "f()::{lambda()#1}", "lambda"),
        REFUSAL("a", 4097, ERR_LIMIT, "4096 bytes"),
        REFUSAL("(", 4000, ERR_LIMIT, "too deeply nested"),
        REFUSAL("(((a{999}){999}){999})", 1, ERR_LIMIT, "too large"),
        REFUSAL("a{99999999999999999999}", 1, ERR_USAGE, "number too big"),
        REFUSAL("[[:alpha", 1, ERR_USAGE, "missing terminating ]"),
        REFUSAL("a\\", 1, ERR_USAGE, "bad pattern"),
        SLOW("^(a+)+$", "a", 64),
        SLOW("(a|aa){1,20}$", "a", 100000), /* within PCRE2's own limit at each position */
        SLOW("\\w*[.,]", "a", 1000000),
        cmocka_unit_test(long_patterns_and_names_are_not_stopped),
        cmocka_unit_test(agrees_with_libc_on_posix_patterns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
