// Every kind of call that clang treats differently. Each block has a size of its own, by which its hint is traced.
// Those from 10,000 bytes up are never used, and those below 100 are released at once.
#include <coroutine>
#include <cstdlib>
#include <new>
#include <unistd.h>

#define SITE [[gnu::noinline]]

template <class T> inline T *keep(T *block) {
    asm volatile("" : : "r"(block) : "memory");
    return block;
}

struct Guard {
    SITE ~Guard() {
        keep(this);
    }
};

SITE char *plain() {
    return keep(new char[10001]);
}

SITE char *with_clean_up() {
    Guard guard;
    return keep(new char[10002]);
}

SITE void *by_name() {
    return keep(::operator new(10003));
}

SITE void *from_malloc() {
    return keep(std::malloc(10004));
}

struct Job {
    struct promise_type {
        Job get_return_object() {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_always initial_suspend() {
            return {};
        }
        std::suspend_never final_suspend() noexcept {
            return {};
        }
        void return_void() {
        }
        void unhandled_exception() {
            std::abort();
        }
    };
    std::coroutine_handle<> handle;
};

SITE Job coroutine() {
    keep(new char[10005]);
    co_return;
}

// Neither leaves a frame.
SITE char *jumps_to_new() {
    return new char[10006];
}

SITE char *jumps_on() {
    return jumps_to_new();
}

SITE char *wrapper(int size) {
    return keep(new char[size]);
}

SITE char *guarded_wrapper(int size) {
    Guard guard;
    return keep(new char[size]);
}

inline char *inlined_wrapper(int size) {
    return keep(new char[size]);
}

struct Source {
    virtual char *get(int size) = 0;
};

struct Named : Source {
    SITE char *get(int size) override {
        return keep(new char[size]);
    }
};

namespace {
struct Unnamed : Source {
    SITE char *get(int size) override {
        return keep(new char[size]);
    }
};
} // namespace

SITE char *jumped_to(int size) {
    return keep(new char[size]);
}

struct Jumping : Source {
    SITE char *get(int size) override {
        return jumped_to(size);
    }
};

Named named_source;
Unnamed unnamed_source;
Jumping jumping_source;
Source *volatile named = &named_source, *volatile unnamed = &unnamed_source, *volatile jumping = &jumping_source;

SITE char *merged(int which) {
    char *block;
    if (which == 1) {
        keep(&unnamed);
        block = new char[10013];
    } else {
        plain();
        block = new char[10013];
    }
    return keep(block);
}

// Calls that never run, and one of malloc, come before their like. A salvage by order would give them the hint.
SITE void after_idle_calls(bool never) {
    keep(std::malloc(10016));
    if (never)
        keep(new char[14]);
    keep(&named);
    keep(new char[10014]);
    if (never)
        keep(wrapper(15));
    keep(&unnamed);
    keep(wrapper(10015));
}

int main(int argc, char **) {
    int one = 1;
    keep(plain());
    keep(with_clean_up());
    keep(by_name());
    keep(from_malloc());
    coroutine().handle.resume();
    keep(jumps_on());
    keep(wrapper(10007));
    delete[] wrapper(7);
    keep(guarded_wrapper(10008));
    delete[] guarded_wrapper(8);
    keep(inlined_wrapper(10009));
    delete[] inlined_wrapper(9);
    keep(named->get(10010));
    delete[] named->get(10);
    keep(unnamed->get(10011));
    delete[] unnamed->get(11);
    keep(jumping->get(10012));
    delete[] jumping->get(12);
    keep(merged(*keep(&one)));
    after_idle_calls(argc > 1);
    usleep(argc > 1 ? 0 : 1200000);
}
