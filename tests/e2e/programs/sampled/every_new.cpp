// Every form of operator new, each keeping 1,000 bytes and releasing 24,000, and what a failure must do.
#include <cstdint>
#include <cstdio>
#include <new>
#include <string>

#define SITE extern "C" __attribute__((noinline))
static void *volatile sink;
constexpr std::align_val_t wide{8};
static int handled;

#define FORM(name, allocate, release)                                                                                  \
    SITE void name() {                                                                                                 \
        size_t size = 24000;                                                                                           \
        void *pointer = sink = allocate;                                                                               \
        release;                                                                                                       \
        size = 1000;                                                                                                   \
        sink = allocate;                                                                                               \
    }
FORM(one, operator new(size), operator delete(pointer))
FORM(one_sized, operator new(size), operator delete(pointer, size))
FORM(one_nothrow, operator new(size, std::nothrow), operator delete(pointer, std::nothrow))
FORM(one_aligned, operator new(size, wide), operator delete(pointer, wide))
FORM(one_aligned_sized, operator new(size, wide), operator delete(pointer, size, wide))
FORM(one_aligned_nothrow, operator new(size, wide, std::nothrow), operator delete(pointer, wide, std::nothrow))
FORM(array, operator new[](size), operator delete[](pointer))
FORM(array_sized, operator new[](size), operator delete[](pointer, size))
FORM(array_nothrow, operator new[](size, std::nothrow), operator delete[](pointer, std::nothrow))
FORM(array_aligned, operator new[](size, wide), operator delete[](pointer, wide))
FORM(array_aligned_sized, operator new[](size, wide), operator delete[](pointer, size, wide))
FORM(array_aligned_nothrow, operator new[](size, wide, std::nothrow), operator delete[](pointer, wide, std::nothrow))

SITE void in_library() {
    auto *text = new std::string;
    text->reserve(1 << 20);
    sink = text;
}

static bool fails_as_it_must() {
    volatile size_t huge = size_t{1} << 62;
    std::set_new_handler([] {
        handled++;
        std::set_new_handler(nullptr);
    });
    try {
        sink = operator new(huge);
    } catch (const std::bad_alloc &) {
        return handled == 1 && !operator new[](huge, std::nothrow);
    }
    return false;
}

extern "C" void *allocate() {
    for (auto form :
         {one, one_sized, one_nothrow, one_aligned, one_aligned_sized, one_aligned_nothrow, array, array_sized,
          array_nothrow, array_aligned, array_aligned_sized, array_aligned_nothrow, in_library})
        form();
    bool aligned = reinterpret_cast<uintptr_t>(operator new(10, std::align_val_t{1 << 16})) % (1 << 16) == 0;
#ifndef ABORTS
    aligned = aligned && fails_as_it_must();
#endif
    std::puts(aligned ? "right" : "wrong");
    return sink;
}

int main() {
    allocate();
}
