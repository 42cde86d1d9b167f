// Prints the nanoseconds of the quickest round of `new` and `delete`. With HINTED, the calls say that they are not
// cold.
#include <algorithm>
#include <chrono>
#include <cstdio>

enum class __hot_cold_t : unsigned char {};
void *operator new(std::size_t size, __hot_cold_t hint);

int main() {
    constexpr int calls = 200000;
    double least = 1e9;
#ifdef HINTED
    operator delete(operator new(64, __hot_cold_t{1})); // so that the arena exists
#endif
    for (int round = 0; round < 200; round++) {
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < calls; i++) {
#ifdef HINTED
            void *volatile block = operator new(64, __hot_cold_t{128});
#else
            void *volatile block = operator new(64);
#endif
            operator delete(block);
        }
        std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
        least = std::min(least, took.count() / calls);
    }
    std::printf("%f\n", least);
}
