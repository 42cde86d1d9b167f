/* The arithmetic of sampling. Each byte is picked with the probability 1 / rate, and an object with a picked byte is
 * sampled; one of `rate` bytes or more always is. A weight is the inverse of that probability, so sums are unbiased.
 * These use the floating-point unit, so call them under the sampler's lock. */
#pragma once

#include "lib/runtime/sampler/objects.h"

/* For each new process. */
void poisson_seed(uint64_t seed);
/* The number of bytes up to the next picked one, at least 1. */
uint64_t poisson_distance(uint64_t rate);
/* Sets what the object stands for, from its size. */
void poisson_weigh(struct object *object, uint64_t rate);
