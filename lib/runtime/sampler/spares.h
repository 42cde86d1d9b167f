/* Tables for the children of a process that has shut itself off from files (lib/base/sampler_table.h). They inherit the
 * mapping, so they need neither a path nor a descriptor. Thread: under the sampler's lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool spares_exist(void);
/* Makes them in the empty file. */
bool spares_init(int fd);
/* In a forked child: moves its table into a free one, which it holds as long as the calling thread lives. */
bool spares_claim(uint32_t pid);
/* Gives that one up early. Nothing may be written to it afterwards. */
void spares_release(const uint8_t *base);
