/* Makes the table known to the reader: gives it a file in their folder, and passes the descriptors that the reader may
 * have no right to open itself. It never waits and keeps no descriptor. Thread: under the sampler's lock. */
#pragma once

/* Once, while the environment is still the one that the program was given. */
void announce_init(void);
/* For each new table. */
void announce_begin(void);
/* Does what is still to do, unless it has failed within the last second. Cheap if there is nothing. */
void announce_tend(void);
/* The same, whenever it last failed. */
void announce_now(void);
/* Makes the spare tables (spares.h), if there are none yet. */
void announce_spares(void);
/* The new table is not announced. */
void announce_cancel(void);
