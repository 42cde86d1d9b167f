#include "lib/base/shorten.h"
#include "lib/base/text.h"
#include "lib/base/vec.h"
#include "tests/unit/support/check.h"

struct fitting {
    void (*shorten)(char *text, size_t width);
    const char *text;
    size_t width;
    const char *want;
};

static void shortens(void **state) {
    const struct fitting *row = *state;
    SCOPED(free_scoped) char *text = strdup(row->text);
    row->shorten(text, row->width);
    assert_string_equal(text, row->want);
}

static void any_text_fits_and_stays_whole_characters(void **state) {
    (void)state;
    static const char *const pieces[] = {"<",  ">",         "(",  ")",  "{", "}",    " ",
                                         "::", "operator<", "->", "値", "é", "name", "."};
    void (*const ways[])(char *, size_t) = {shorten_function, shorten_start, shorten_end};
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        char made[512] = "", *end = made;
        for (uint64_t count = random_below(&seed, 40); count > 0; count--)
            end = stpcpy(end, pieces[random_below(&seed, COUNT_OF(pieces))]);
        SCOPED(free_scoped) char *text = strdup(made);
        size_t width = 2 + random_below(&seed, 40);
        ways[round % COUNT_OF(ways)](text, width);
        assert_in_range(text_width(text), 0, width);
        assert_true(text_is_plain(text));
    }
}

#define ROW(title, ...) TEST_ROW(title, shortens, struct fitting, __VA_ARGS__)

int main(void) {
    const struct CMUnitTest tests[] = {
        ROW("what fits stays", shorten_function, "void f<int>(std::__1::x)", 24, "void f<int>(std::__1::x)"),
        ROW("return type", shorten_function, "unsigned long ns::f<int>(char) const", 30, "ns::f<int>(char) const"),
        ROW("innermost first", shorten_function, "map<key, list<some_long_type> >::add(int)", 30,
            "map<key, list<…>>::add(int)"),
        ROW("operators are no brackets", shorten_function, "bool ns::operator< <long_type>(long_type, long_type)", 22,
            "ns::operator< <…>(…)"),
        ROW("lambda", shorten_function, "run(options const&)::{lambda(request&)#1}::operator()(request&) const", 45,
            "run(…)::{lambda(…)#1}::operator()(…) const"),
        ROW("a hint of the argument", shorten_function, "std::allocator<std::_Rb_tree_node<int, long> >::allocate(int)",
            41, "std::allocator<_Rb_tree_…>::allocate(int)"),
        ROW("whole namespaces", shorten_function, "nlohmann::json_abi::detail::parser::parse()", 24,
            "detail::parser::parse()"),
        ROW("Go's receiver", shorten_function, "example.com/shop/cart.(*Basket).Add", 20, "…/cart.(*Basket).Add"),
        ROW("wide characters", shorten_end, "値段値段値段", 7, "値段値…"),
        ROW("path", shorten_start, "/src/shop/cart.cc:12", 12, "…/cart.cc:12"),
        cmocka_unit_test(any_text_fits_and_stays_whole_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
