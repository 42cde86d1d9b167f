// Sixty allocations, each at a place of its own, that nothing touches. With an argument it keeps them for a while.
#include <unistd.h>
#include <utility>

char *volatile kept;

template <int N> __attribute__((noinline)) void reserve() {
    kept = new char[(N + 1) * 1024];
}

template <int... N> void reserve_all(std::integer_sequence<int, N...>) {
    (reserve<N>(), ...);
}

int main(int argc, char **) {
    reserve_all(std::make_integer_sequence<int, 60>());
    if (argc > 1)
        usleep(500'000);
}
