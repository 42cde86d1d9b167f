// Preloaded into a hinted build, it adds up the bytes that arrive with the cold hint, and prints the sum at the exit.
#include <atomic>
#include <cstdio>
#include <dlfcn.h>

enum class __hot_cold_t : unsigned char {};

static std::atomic<std::size_t> cold_bytes;

template <bool is_array> static void *count(std::size_t size, __hot_cold_t hint) {
    static void *next = dlsym(RTLD_NEXT, is_array ? "_Znam12__hot_cold_t" : "_Znwm12__hot_cold_t");
    if (static_cast<int>(hint) < 128)
        cold_bytes += size;
    return reinterpret_cast<void *(*)(std::size_t, __hot_cold_t)>(next)(size, hint);
}

void *operator new(std::size_t size, __hot_cold_t hint) {
    return count<false>(size, hint);
}

void *operator new[](std::size_t size, __hot_cold_t hint) {
    return count<true>(size, hint);
}

[[gnu::destructor]] static void print_sum() {
    if (cold_bytes)
        std::printf("\ncold bytes: %zu\n", cold_bytes.load());
}
