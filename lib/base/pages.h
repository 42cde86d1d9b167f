/* Huge pages for large arrays. With small ones, page faults and TLB misses cost more than the work on the array. */
#pragma once

/* Advises huge pages for a block from malloc, if it is large enough to gain. Returns the block, which may be NULL. */
void *pages_prefer_huge(void *block);
