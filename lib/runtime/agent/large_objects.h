/* MemProf's dump passes over each live object that has a mapping of its own, as those above 128 KiB have, unless it
 * was given a special alignment. Those are the very objects that a leak or a cold table consists of. */
#pragma once

/* Makes later dumps include them. It rewrites the heap, so only the agent's copy of the process may call it. `pagemap`
 * is /proc/self/pagemap, or -1. */
void large_objects_reveal(int pagemap);
