/* Tells the kernel to reclaim the arena's pages first. MADV_COLD acts only on pages that are in memory at the time, and
 * an object is filled after it is allocated, so the advice has to come later. A thread for that would slow the malloc
 * of a program that has none, so it is given in short steps from the program's own calls. Thread: any. */
#pragma once

/* After a cold allocation. */
void advice_note_allocation(void);
/* Takes a step if one is due. */
void advice_step(void);
