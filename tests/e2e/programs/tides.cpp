// Holds 1 MB for the whole run, 4 MB for a moment, and 10,000 small objects briefly. It leaks the first.
#include <chrono>
#include <thread>
#include <vector>

char *volatile kept;

static inline __attribute__((always_inline)) char *take(int size) {
    return new char[size];
}

__attribute__((noinline)) void leak() {
    kept = take(1000000);
}

__attribute__((noinline)) void spike() {
    std::vector<char> bytes;
    bytes.reserve(4000000);
    kept = bytes.data();
}

__attribute__((noinline)) void churn() {
    delete[] (kept = take(24));
}

int main() {
    leak();
    for (int round = 0; round < 20; round++) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
        for (int i = 0; i < 500; i++)
            churn();
        if (round == 10)
            spike();
    }
}
