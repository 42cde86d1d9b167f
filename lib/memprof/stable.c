#include "lib/memprof/stable.h"

#include "lib/base/times.h"

/* One object of one byte, well inside its class. A site that is not cold gets no lifetime, and lest the threshold for
 * that is 0 too, a density halfway between cold and hot. */
static struct memprof_info typical_info(const struct hint_thresholds *thresholds, enum hint hint) {
    struct memprof_info info = {.values = {[TAG_ALLOC_COUNT] = 1, [TAG_TOTAL_SIZE] = 1}};
    double hot = thresholds->hot_density, cold = thresholds->cold_density;
    double high = (2 * (hot + cold)) + 1, middle = cold <= hot ? (cold + hot) / 2 : thresholds->hot_hints ? hot : high;
    if (hint == HINT_COLD)
        info.values[TAG_TOTAL_LIFETIME] = (uint64_t)thresholds->cold_lifetime_s * 2 * SECOND_MS;
    else
        info.values[TAG_TOTAL_LIFETIME_ACCESS_DENSITY] =
            (uint64_t)(HINT_DENSITY_SCALE * (hint == HINT_HOT ? high : middle));
    return info;
}

bool memprof_stabilize(struct memprof *memprof, const struct hint_thresholds *thresholds, struct err *err) {
    struct memprof_info_id typical[HINT_COUNT];
    for (enum hint hint = 0; hint < HINT_COUNT; hint++) {
        struct memprof_info info = typical_info(thresholds, hint);
        if (!memprof_add_info(memprof, SCHEMA_CLANG, &info, &typical[hint], err))
            return false;
    }
    for (size_t i = 0; i < memprof->allocs.len; i++) {
        struct memprof_info_id *info = &memprof->allocs.at[i].info;
        *info = typical[hint_classify(thresholds, memprof_averages(memprof, *info))];
    }
    memprof->schema = SCHEMA_CLANG;
    return true;
}
