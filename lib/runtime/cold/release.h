/* Stands in front of every function that takes a block back, to keep cold blocks from the program's allocator. */
#pragma once

#include <stdbool.h>

/* Whether what the program deletes comes here. It does not if an allocator or sanitizer is ahead of this library in the
 * loader's order. Call this and the next from one thread, before there is any cold block. */
bool release_is_reached(void);
/* Makes the loaded files call operator delete here, although another library is ahead. Files that are loaded later go
 * past, so the cold blocks must be good for that library too. False if the program itself defines the operator. */
bool release_move_ahead(void);
