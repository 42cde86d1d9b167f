/* A library for heap_host's `load` step. */
#include <stdlib.h>

void *plugin_allocate(void);

void *plugin_allocate(void) {
    return malloc(4096);
}
