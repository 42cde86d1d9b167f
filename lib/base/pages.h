/* Huge pages for large arrays. With small ones, page faults and TLB misses cost more than the work on the array. */
#pragma once

#include <stddef.h>

/* Advises huge pages for a block from malloc, if it is large enough to gain. Returns the block, which may be NULL. */
void *pages_prefer_huge(void *block);

/* Has malloc keep up to `bytes` of freed memory for all threads to use again, since fresh pages are slow. Call it
 * before any thread starts. */
void pages_keep_freed(size_t bytes);
/* For a short program that will need about so much: the same, and the heap grows by that much now, in huge pages. They
 * take memory only once they are used. */
void pages_prepare_heap(size_t bytes);
