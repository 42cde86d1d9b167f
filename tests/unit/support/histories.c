#include "tests/unit/support/histories.h"

#include "lib/base/times.h"
#include "tests/unit/support/check.h"

#include <math.h>

#define SAMPLE_BYTES 524288.0
#define OBJECT_BYTES 256.0

const char *const shape_names[SHAPE_COUNT] = {
    "level",
    "cache",
    "warm-up",
    "step",
    "cycle",
    "sawtooth",
    "spikes",
    "full vector",
    "leak",
    "late leak",
    "leak in bursts",
    "leak after warm-up",
    "leak under a cycle",
    "leak under a sawtooth",
    "doubling vector",
};

static double uniform(uint64_t *seed, double least, double most) {
    return least + ((most - least) * ((double)(random_next(seed) >> 11) + 0.5) * 0x1p-53);
}

double random_scale(uint64_t *seed, double least, double most) {
    return exp(uniform(seed, log(least), log(most)));
}

static double normal(uint64_t *seed) {
    double radius = sqrt(-2 * log(uniform(seed, 0, 1)));
    return radius * cos(uniform(seed, 0, 2 * M_PI));
}

static double poisson(uint64_t *seed, double mean) {
    if (mean > 20)
        return fmax(0, round(mean + (sqrt(mean) * normal(seed))));
    double count = 0, limit = exp(-mean), product = uniform(seed, 0, 1);
    while (product > limit) {
        product *= uniform(seed, 0, 1);
        count++;
    }
    return count;
}

static double binomial(uint64_t *seed, double trials, double chance) {
    if (chance > 0.5)
        return trials - binomial(seed, trials, 1 - chance);
    if (trials > 40 && chance < 0.1)
        return fmin(trials, poisson(seed, trials * chance));
    if (trials > 40)
        return fmax(0, round((trials * chance) + (sqrt(trials * chance * (1 - chance)) * normal(seed))));
    double count = 0;
    for (int i = 0; chance > 0 && i < (int)trials; i++)
        count += uniform(seed, 0, 1) < chance;
    return count;
}

/* The live samples of some objects. Times are shares of the history. */
struct population {
    double expected, samples, age;
};

static void population_move(struct population *p, uint64_t *seed, double expected, double elapsed, double lifetime) {
    double survival = p->expected > 0 ? fmin(exp(-elapsed / lifetime), expected / p->expected) : 0;
    double kept = binomial(seed, p->samples, survival), born = poisson(seed, expected - (survival * p->expected));
    double ages = (kept * (p->age + elapsed)) + (born * fmin(elapsed / 2, lifetime));
    *p = (struct population){expected, kept + born, kept + born > 0 ? ages / (kept + born) : 0};
}

/* What a stack does besides leaking. */
struct background {
    enum shape shape;
    double bytes, lifetime;
    double at, period, phase, swing; /* as the shape has a use for them */
    double wobble, wobble_time;      /* of the load: its relative deviation, and for how long it lasts */
};

static struct background background_of(uint64_t *seed, enum shape shape, bool has_ages, double interval) {
    struct background b = {.shape = shape};
    b.bytes = random_scale(seed, 1e5, 1e9);
    b.lifetime = random_scale(seed, 1e-4, 100);
    b.phase = uniform(seed, 0, 1);
    b.swing = uniform(seed, 0.2, 1);
    b.wobble = random_below(seed, 2) ? random_scale(seed, 0.01, 0.1) : 0;
    b.wobble_time = random_scale(seed, 1e-3, 0.02);
    switch (shape) {
    case SHAPE_CACHE:
        b.at = uniform(seed, 0.02, 0.6);
        break;
    case SHAPE_WARM_UP:
        b.at = uniform(seed, 0.01, 0.25);
        break;
    case SHAPE_STEP:
        b.at = uniform(seed, 0, 1);
        break;
    case SHAPE_CYCLE:
        b.period = random_scale(seed, 1.0 / 14, has_ages ? 10 : 1);
        b.lifetime = b.period * random_scale(seed, 1e-5, 2e-3);
        break;
    case SHAPE_SAWTOOTH:
        b.period = random_scale(seed, interval * (has_ages ? 0.1 : 2), 1);
        b.lifetime = b.period / 2;
        b.swing = 1;
        break;
    default:
        break;
    }
    return b;
}

static struct background background_of_leak(uint64_t *seed, enum shape leak, double interval) {
    enum shape shape = leak == SHAPE_LEAK_AFTER_WARM_UP    ? SHAPE_CACHE
                       : leak == SHAPE_LEAK_UNDER_CYCLE    ? SHAPE_CYCLE
                       : leak == SHAPE_LEAK_UNDER_SAWTOOTH ? SHAPE_SAWTOOTH
                                                           : SHAPE_LEVEL;
    struct background b = background_of(seed, shape, false, interval);
    b.at /= 2;
    b.period = fmin(b.period, uniform(seed, 0.1, 1.0 / 3));
    if (shape == SHAPE_LEVEL && random_below(seed, 2))
        b.bytes = 0;
    return b;
}

static double background_bytes(const struct background *b, uint64_t *seed, double time) {
    switch (b->shape) {
    case SHAPE_CACHE:
        return b->bytes * fmin(1, time / b->at);
    case SHAPE_WARM_UP:
        return b->bytes * (1 - exp(-time / b->at));
    case SHAPE_STEP:
        return b->bytes * (time < b->at ? 1 - b->swing : 1);
    case SHAPE_CYCLE:
        return b->bytes * (1 - (b->swing / 2 * (1 + sin(2 * M_PI * ((time / b->period) + b->phase)))));
    case SHAPE_SAWTOOTH:
        return b->bytes * fmod((time / b->period) + b->phase, 1);
    case SHAPE_SPIKES:
        return b->bytes * (random_below(seed, 10) ? 1 : random_scale(seed, 2, 20));
    default:
        return b->bytes;
    }
}

/* Solves growth = strength * sqrt(the background's variance + weight * growth). */
static double leak_bytes(const struct background *b, double weight, double strength) {
    double swing = b->shape == SHAPE_CYCLE ? b->swing / sqrt(8) : b->shape == SHAPE_SAWTOOTH ? 1 / sqrt(12) : 0;
    double variance = (b->bytes * b->bytes * ((swing * swing) + (b->wobble * b->wobble))) + (weight * b->bytes);
    double half = strength * strength * weight / 2;
    return half + sqrt((half * half) + (strength * strength * variance));
}

/* One object, which a sampler may miss while it is small. */
static void make_vector(uint64_t *seed, double full_at, bool sampled, size_t reports, struct history *out) {
    double final_bytes = random_scale(seed, 3e7, 1e9), factor = random_below(seed, 2) ? 2 : 1.5;
    double capacity = 0, chance = 1;
    bool seen = true;
    for (size_t i = 0; i < out->count; i++) {
        double time = (double)(growth_pick(reports, out->count, i) + 1) / (double)reports;
        double needed = pow(factor, ceil(log(final_bytes * fmin(1, time / full_at)) / log(factor)));
        if (needed > capacity) {
            capacity = needed;
            chance = sampled ? 1 - exp(-capacity / SAMPLE_BYTES) : 1;
            seen = uniform(seed, 0, 1) < chance;
        }
        struct growth_point *point = &out->points[i];
        point->objects = seen ? round(1 / chance) : 0;
        point->bytes = seen ? capacity / chance : 0;
        point->variance = point->bytes * point->bytes * (1 - chance);
    }
}

void history_make(uint64_t kind, uint64_t *seed, enum shape shape, enum profiler profiler, size_t reports,
                  double strength, struct history *out) {
    out->count = reports < GROWTH_MAX_POINTS ? reports : GROWTH_MAX_POINTS;
    for (size_t i = 0; i < out->count; i++)
        out->points[i] =
            (struct growth_point){.time_ms = (int64_t)growth_pick(reports, out->count, i) * MINUTE_MS, .age_ms = -1};
    bool sampled = profiler != PROFILER_EXACT, has_ages = profiler == PROFILER_SAMPLER;
    if (shape == SHAPE_DOUBLING || shape == SHAPE_FULL_VECTOR) {
        make_vector(seed, shape == SHAPE_DOUBLING ? 1 : uniform(seed, 0.01, 0.25), sampled, reports, out);
        return;
    }
    double weight = sampled ? SAMPLE_BYTES : OBJECT_BYTES, span_ms = (double)reports * MINUTE_MS;
    struct background b = shape < HARMLESS_SHAPES ? background_of(&kind, shape, has_ages, 1 / (double)reports)
                                                  : background_of_leak(&kind, shape, 1 / (double)reports);
    double leaked = shape < HARMLESS_SHAPES ? 0 : leak_bytes(&b, weight, strength);
    double onset = shape == SHAPE_LATE_LEAK ? uniform(seed, 0.3, 0.7) : 0, bursts = round(uniform(seed, 6, 24));
    struct population rest = {0}, leak = {0};
    double before = 0, load = normal(seed);
    for (struct growth_point *point = out->points; point < out->points + out->count; point++) {
        double time = (double)(point->time_ms + MINUTE_MS) / span_ms, lasting = exp((before - time) / b.wobble_time);
        load = (load * lasting) + (normal(seed) * sqrt(1 - (lasting * lasting)));
        double share = shape == SHAPE_LEAK_IN_BURSTS ? floor((time * bursts) + b.phase) / bursts
                                                     : fmax(0, time - onset) / (1 - onset);
        double bytes = background_bytes(&b, seed, time) * (1 + (b.wobble * load));
        population_move(&rest, seed, bytes / weight, time - before, b.lifetime);
        population_move(&leak, seed, leaked * share / weight, time - before, INFINITY);
        before = time;
        double samples = rest.samples + leak.samples;
        point->bytes = samples * weight;
        point->objects = point->bytes / OBJECT_BYTES;
        point->variance = sampled ? point->bytes * weight : 0;
        if (has_ages && samples > 0)
            point->age_ms = span_ms * ((rest.samples * rest.age) + (leak.samples * leak.age)) / samples;
    }
}
