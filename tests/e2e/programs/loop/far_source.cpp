// The target of a virtual call from another file, and larger than what ThinLTO imports by itself.
#include "far_source.h"

#include <utility>

static volatile int counters[150];

template <int... at> static void count(std::integer_sequence<int, at...>) {
    ((counters[at] = at), ...);
}

struct Far : Source {
    char *get(int size) override {
        count(std::make_integer_sequence<int, 150>());
        char *volatile block = new char[size];
        return block;
    }
};

Source *make_source() {
    static Far far;
    return &far;
}
