/* Has a loop, a call and inlined calls, so that its DWARF is small but not trivial. */
static volatile int sink;

static inline __attribute__((always_inline)) void weigh(int item) {
    sink += item * item;
}

static inline __attribute__((always_inline)) void pack(int item) {
    weigh(item);
    sink ^= item;
}

static __attribute__((noinline)) void ship(int items) {
    for (int item = 0; item < items; item++)
        pack(item);
}

int main(void) {
    ship(sink);
    weigh(sink);
    ship(sink);
    return sink;
}
