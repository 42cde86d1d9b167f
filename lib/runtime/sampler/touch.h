/* Measures how seldom the sampled objects are touched. Each gets a mapping of its own, and a thread clears its pages'
 * referenced bits and later reads them in /proc/self/smaps. Whatever cannot be told counts as touched. */
#pragma once

#include "lib/runtime/sampler/objects.h"

/* Starts the thread, in this process and in each forked child. */
void touch_start(void);
/* Ends it, and says whether there was one. Not under the sampler's lock. */
bool touch_stop(void);
/* Under the sampler's lock, when an object has been added and before it is removed. */
void touch_begin(struct object *object);
void touch_end(struct object *object);
