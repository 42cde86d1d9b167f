/* Loading libm would cost each process more time than all the rest of the sampler's start, hence the two series. */
#include "lib/runtime/sampler/poisson.h"

#include "lib/runtime/sampler/hash.h"

#include <math.h>

enum { TERMS = 14, MANTISSA_BITS = 53 };

static uint64_t state;

void poisson_seed(uint64_t seed) {
    state = hash_add(state, seed);
}

/* Above 0, and at most 1. */
static double uniform(void) {
    state += 0x9e3779b97f4a7c15;
    return (double)((hash_add(hash_add(0, state), state) >> (64 - MANTISSA_BITS)) + 1) / (double)(1UL << MANTISSA_BITS);
}

static double logarithm(double x) {
    int exponent;
    double mantissa = frexp(x, &exponent), z = (mantissa - 1) / (mantissa + 1), sum = 0;
    for (int n = TERMS; n-- > 0;)
        sum = (sum * z * z) + (1.0 / ((2 * n) + 1));
    return (2 * z * sum) + (exponent * M_LN2);
}

/* 1 - e^-x, for x from 0 to 1. */
static double probability(double x) {
    double sum = 1;
    for (int n = TERMS; n > 1; n--)
        sum = 1 - (x / n * sum);
    return x * sum;
}

uint64_t poisson_distance(uint64_t rate) {
    return (uint64_t)(int64_t)(-logarithm(uniform()) * (double)rate) + 1;
}

/* Rounds up or down at random, so that the mean is the value. */
static uint64_t round_fairly(double value) {
    return (uint64_t)(value + 1 - uniform());
}

void poisson_weigh(struct object *object, uint64_t rate) {
    bool certain = object->size >= rate || !object->size;
    double weight = certain ? 1 : 1 / probability((double)object->size / (double)rate);
    object->count = certain ? 1 : (uint32_t)round_fairly(weight);
    object->bytes = certain ? object->size : round_fairly(weight * (double)object->size);
}
