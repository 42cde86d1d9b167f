#include "lib/memprof/short_runs.h"

#include <math.h>
#include <sys/param.h>

static uint64_t saturated(double value) {
    return value < (double)UINT64_MAX ? (uint64_t)value : UINT64_MAX;
}

/* The short runs' part is what the stack has beyond the long ones'. A density is accesses over lifetime. */
static void stretch(struct profile *profile, size_t id, const struct long_part *own, double lifetime_ms) {
    uint64_t *lifetimes = &profile->columns[FIELD_LIFETIME_MS][id];
    uint64_t *densities = &profile->columns[FIELD_LIFETIME_DENSITY][id];
    double objects = (double)(profile->columns[FIELD_ALLOC_OBJECTS][id] - own->objects);
    double lived_ms = objects > 0 ? fmax(1, (double)(*lifetimes - own->lifetime_ms) / objects) : INFINITY;
    if (lived_ms >= lifetime_ms)
        return;
    *lifetimes = add_saturating(own->lifetime_ms, saturated(ceil(objects * lifetime_ms)));
    *densities =
        own->lifetime_density + saturated((double)(*densities - own->lifetime_density) * lived_ms / lifetime_ms);
}

void long_part_add(struct long_part *sum, const struct long_part *part) {
    *sum = (struct long_part){add_saturating(sum->objects, part->objects), add_saturating(sum->bytes, part->bytes),
                              add_saturating(sum->lifetime_ms, part->lifetime_ms),
                              add_saturating(sum->lifetime_density, part->lifetime_density)};
}

/* Only parts that are cold set the lifetime, as a few small objects must not hide a large table here either. */
bool short_runs_stretch(struct profile *profile, const struct frames *frames, const struct long_part *long_parts,
                        const struct hint_thresholds *thresholds, struct err *err) {
    SCOPED(memprof_deinit) struct memprof memprof = {0};
    SCOPED(contexts_deinit) struct contexts contexts = {0};
    if (!contexts_find(profile, frames, &memprof, &contexts, err))
        return false;
    size_t count = contexts.items.len;
    SCOPED(free_scoped) struct long_sums {
        struct long_part all, cold;
    } *sums = calloc(count + 1, sizeof *sums);
    if (!sums)
        return err_nomem(err);
    for (size_t id = 0; id < profile->rows; id++) {
        const struct long_part *part = &long_parts[id];
        struct long_sums *sum = &sums[MIN(contexts.parts[id].context, count)];
        long_part_add(&sum->all, part);
        if (hint_classify(thresholds, hint_averages_of(part->objects, part->lifetime_ms, part->lifetime_density)) ==
            HINT_COLD)
            long_part_add(&sum->cold, part);
    }
    for (size_t id = 0; id < profile->rows; id++) {
        const struct long_sums *sum = &sums[MIN(contexts.parts[id].context, count)];
        if (sum < sums + count && sum->cold.objects && sum->cold.bytes >= sum->all.bytes / 2)
            stretch(profile, id, &long_parts[id], (double)sum->cold.lifetime_ms / (double)sum->cold.objects);
    }
    return true;
}
