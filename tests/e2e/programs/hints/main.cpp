// Holds its blocks for as many milliseconds as its argument says, and uses only the small ones.
#include "sites.h"

#include <cstdlib>
#include <unistd.h>

[[gnu::noinline]] static char *use(char *block, int times) {
    for (int i = 0; i < times; i++)
        *static_cast<volatile char *>(block) = 1;
    return block;
}

int main(int argc, char **argv) {
    char *blocks[] = {
        idle(),
        wrapper(40002),
        inlined_wrapper(40003),
        idle_in_library(),
        use(busy(), 5000),
        use(wrapper(62), 5000),
        use(inlined_wrapper(63), 5000),
    };
    char *plain = idle_from_malloc();
    delete[] use(brief(), 200000);
    usleep(argc > 1 ? std::atoi(argv[1]) * 1000 : 0);
    for (char *block : blocks)
        delete[] block;
    std::free(plain);
}
