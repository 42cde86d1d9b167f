// Code whose DWARF has every shape that a symbolizer can trip over. It needs no library, so it builds for any target.
#pragma once

extern volatile int sink;
int observe(int value);
int second_unit(int count);

#define INLINED __attribute__((always_inline)) inline
#define OUTLINED __attribute__((noinline))

namespace shapes {

template <typename T> struct Box {
    T value;
    OUTLINED explicit Box(T initial) : value(initial) {
        observe(1);
    }
    INLINED T twice() const;
};

template <typename T> INLINED T Box<T>::twice() const {
    return value + T(observe(int(value)));
}

template <int depth> INLINED int nest(int x) {
    if constexpr (depth == 0) {
        return observe(x);
    } else {
        int inner = nest<depth - 1>(x + depth);
        if (__builtin_expect(inner == 12345, 0)) {
            int rare = observe(inner);
            sink = rare;
        }
        return inner + observe(depth);
    }
}

// Both units have a copy, and the linker discards one.
OUTLINED inline int in_both(int x) {
    return nest<2>(x) * Box<long>(x).twice();
}

} // namespace shapes
