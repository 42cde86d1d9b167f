#include "shapes.h"

OUTLINED int observe(int value) {
    sink = value;
    return sink;
}

// In a section of its own, which a link can put in a second code segment.
extern "C" OUTLINED __attribute__((section("far_code"))) int plain_name(int x) {
    return x % 2 ? shapes::nest<4>(x) : observe(-x) * 3;
}

int second_unit(int count) {
    return plain_name(count) + shapes::in_both(count + 1);
}
