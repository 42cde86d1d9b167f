#include "shapes.h"

volatile int sink;

#define TEN(step) step step step step step step step step step step

// Never called, and longer than the address of .text, so that --gc-sections leaves its DWARF over live code.
int discarded(int x) {
    TEN(TEN(TEN(x += observe(x); sink = x; sink = x + 1;)))
    return x + shapes::nest<3>(x);
}

static OUTLINED int with_inner_functions(int count) {
    struct Local {
        OUTLINED static int step(int x) {
            return shapes::nest<1>(x) + 1;
        }
    };
    auto outlined = [&](int x) OUTLINED { return Local::step(x) + observe(count); };
    auto inlined = [&](int x) { return outlined(x) + shapes::Box<int>(x).twice(); };
    int total = 0;
    for (int i = 0; i < count; i++)
        total += inlined(i);
    return total;
}

OUTLINED int twin_one(int x) {
    return observe(x) + 7;
}

OUTLINED int twin_two(int x) {
    return observe(x) + 7;
}

int main(int argc, char **) {
    int total = with_inner_functions(argc) + shapes::in_both(argc) + second_unit(argc);
    total += twin_one(total) + twin_two(total);
#line 3 "/generated/main.inc"
    return observe(total) == 54321; // above the function's first line, so its offset is negative
}
