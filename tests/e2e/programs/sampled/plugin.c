/* NAME and MIBS are defined by the test. */
#include <stdlib.h>

static void *volatile sink;

__attribute__((noipa)) static void NAME(void) {
    sink = malloc(MIBS << 20);
}

void *allocate(void) {
    NAME();
    return sink;
}
