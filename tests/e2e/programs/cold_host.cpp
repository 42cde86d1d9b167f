// Calls the hinted operators as clang's code would, and checks where the blocks lie. It prints what is wrong.
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <new>
#include <set>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

enum class __hot_cold_t : unsigned char {};
void *operator new(std::size_t, __hot_cold_t);
void *operator new[](std::size_t, __hot_cold_t);
void *operator new(std::size_t, const std::nothrow_t &, __hot_cold_t) noexcept;
void *operator new[](std::size_t, const std::nothrow_t &, __hot_cold_t) noexcept;
void *operator new(std::size_t, std::align_val_t, __hot_cold_t);
void *operator new[](std::size_t, std::align_val_t, __hot_cold_t);
void *operator new(std::size_t, std::align_val_t, const std::nothrow_t &, __hot_cold_t) noexcept;
void *operator new[](std::size_t, std::align_val_t, const std::nothrow_t &, __hot_cold_t) noexcept;

#ifdef OWN_OPERATORS // with a header, so that no other operator's block is good for them
void *operator new(std::size_t size) {
    char *block = size < SIZE_MAX / 4 ? static_cast<char *>(std::malloc(size + 16)) : nullptr;
    return block ? block + 16 : throw std::bad_alloc();
}
void operator delete(void *block) noexcept {
    std::free(static_cast<char *>(block) - 16);
}
void operator delete(void *block, std::size_t) noexcept {
    operator delete(block);
}
#endif

constexpr __hot_cold_t COLD{1}, NOT_COLD{128}, AMBIGUOUS{222}, HOT{254};
constexpr std::align_val_t ALIGNED{256};

struct Form {
    void *(*make)(std::size_t, __hot_cold_t);
    void (*drop)(void *, std::size_t);
    std::size_t alignment;
};

#define FORM(make, drop, alignment)                                                                                    \
    Form {                                                                                                             \
        [](std::size_t n, __hot_cold_t hint) { return make; }, [](void *p, [[maybe_unused]] std::size_t n) { drop; },  \
            alignment                                                                                                  \
    }
static const Form forms[] = {
    FORM(operator new(n, hint), operator delete(p), 8),
    FORM(operator new(n, hint), operator delete(p, n), 8),
    FORM(operator new[](n, hint), operator delete[](p), 8),
    FORM(operator new[](n, hint), operator delete[](p, n), 8),
    FORM(operator new(n, std::nothrow, hint), operator delete(p, std::nothrow), 8),
    FORM(operator new[](n, std::nothrow, hint), operator delete[](p, std::nothrow), 8),
    FORM(operator new(n, ALIGNED, hint), operator delete(p, ALIGNED), 256),
    FORM(operator new(n, ALIGNED, hint), operator delete(p, n, ALIGNED), 256),
    FORM(operator new[](n, ALIGNED, hint), operator delete[](p, ALIGNED), 256),
    FORM(operator new[](n, ALIGNED, hint), operator delete[](p, n, ALIGNED), 256),
    FORM(operator new(n, ALIGNED, std::nothrow, hint), operator delete(p, ALIGNED, std::nothrow), 256),
    FORM(operator new[](n, ALIGNED, std::nothrow, hint), operator delete[](p, ALIGNED, std::nothrow), 256),
};

static void check(bool holds, const char *fault) {
    static std::atomic<const char *> last;
    if (!holds && last.exchange(fault) != fault)
        dprintf(STDOUT_FILENO, "%s\n", fault);
}

static std::uintptr_t page_of(void *block) {
    return reinterpret_cast<std::uintptr_t>(block) / getpagesize();
}

// Cold and other blocks in turn, twice over, so that the second round can get what the first one freed.
static void mix(const Form &form, std::size_t size) {
    std::set<std::uintptr_t> cold_pages, hot_pages;
    for (int round = 0; round < 2; round++) {
        std::vector<void *> blocks;
        for (int i = 0; i < 8; i++)
            for (__hot_cold_t hint : {NOT_COLD, AMBIGUOUS, COLD, HOT}) {
                void *block = std::memset(form.make(size, hint), i, size);
                check(reinterpret_cast<std::uintptr_t>(block) % form.alignment == 0, "misaligned");
                (hint == COLD ? cold_pages : hot_pages).insert(page_of(block));
                blocks.push_back(block);
            }
        for (void *block : blocks)
            form.drop(block, size);
    }
    check(std::none_of(cold_pages.begin(), cold_pages.end(), [&](auto page) { return hot_pages.count(page); }),
          "shared page");
}

static void mix_all() {
    for (const Form &form : forms)
        for (std::size_t size : {0, 24, 1000, 70000})
            mix(form, std::max(size, form.alignment == 8 ? 0 : form.alignment));
}

static void use_as_from_malloc() {
    void *volatile block = std::strcpy(static_cast<char *>(operator new(100, COLD)), "kept");
    check(malloc_usable_size(block) >= 100, "too small");
    block = std::realloc(block, 100000);
    check(std::strcmp(static_cast<char *>(block), "kept") == 0, "content lost");
    std::free(block);
    block = operator new(100, COLD);
    std::free(block);
}

static void ask_too_much() {
    check(!operator new(SIZE_MAX / 2, std::nothrow, COLD), "no null");
    try {
        check(!operator new(SIZE_MAX / 2, COLD), "no bad_alloc");
    } catch (const std::bad_alloc &) {
    }
}

int main() {
    std::atomic<bool> done{false};
    std::vector<std::thread> threads;
    for (int i = 0; i < 3; i++)
        threads.emplace_back([&] {
            while (!done)
                operator delete(operator new(64, COLD));
        });
    for (int i = 0; i < 5; i++) {
        void *inherited = operator new(64, COLD);
        pid_t child = fork();
        operator delete(inherited);
        if (child == 0) {
            mix(forms[0], 64);
            _exit(0);
        }
        int status;
        check(waitpid(child, &status, 0) == child && status == 0, "child failed");
    }
    done = true;
    for (std::thread &thread : threads)
        thread.join();
    mix_all();
#ifndef OWN_OPERATORS
    use_as_from_malloc();
#endif
    ask_too_much();
}
