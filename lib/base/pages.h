/* Huge pages for large arrays. With small ones, page faults and TLB misses cost more than the work on the array. */
#pragma once

#include <stddef.h>

/* Advises huge pages for a block from malloc, if it is large enough to gain. Returns the block, which may be NULL. */
void *pages_prefer_huge(void *block);

/* calloc() for a table of small items that is read before it is written. A fresh page would then fault twice, and the
 * second fault interrupts every other thread. */
void *pages_for_table(size_t count, size_t item_bytes);

/* Has malloc keep up to `bytes` of freed memory for all threads to use again, since fresh pages are slow. Call it
 * before any thread starts. */
void pages_keep_freed(size_t bytes);
/* For a program that ends within moments: it keeps all that it frees, and asks for no huge pages. A virtual machine
 * may have given those back to its host, and then they take five times as long to get as small ones. */
void pages_for_short_run(void);
