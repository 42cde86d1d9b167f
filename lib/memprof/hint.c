#include "lib/memprof/hint.h"

#include "lib/base/times.h"
#include "lib/memprof/info.h"

const struct param_spec hint_params[] = {HINT_PARAM_SPECS, {0}};

bool hint_thresholds_read(struct hint_thresholds *thresholds, const struct params *params, struct err *err) {
    int64_t lifetime_ms = thresholds->cold_lifetime_s * SECOND_MS;
    double cold_density = thresholds->cold_density;
    uint64_t hot_density = thresholds->hot_density;
    if (!params_duration(params, "cold-lifetime", &lifetime_ms, err) ||
        !params_number(params, "cold-density", &cold_density, err) ||
        !params_u64(params, "hot-density", 0, UINT32_MAX, &hot_density, err))
        return false;
    if (lifetime_ms % SECOND_MS != 0 || lifetime_ms > UINT32_MAX)
        return err_set(err, ERR_USAGE, "--cold-lifetime: clang takes whole seconds, up to 49 days");
    if (!(cold_density >= 0 && cold_density <= UINT32_MAX))
        return err_set(err, ERR_USAGE, "--cold-density: expected a number from 0 to %u", UINT32_MAX);
    *thresholds = (struct hint_thresholds){
        .cold_density = (float)cold_density,
        .cold_lifetime_s = (uint32_t)(lifetime_ms / SECOND_MS),
        .hot_density = (uint32_t)hot_density,
        .hot_hints = thresholds->hot_hints || params_switch(params, "hot-hints"),
    };
    return true;
}

bool hint_cold_lifetime_read(const struct params *params, uint64_t *out_ms, struct err *err) {
    struct hint_thresholds thresholds = HINT_THRESHOLDS_INIT;
    if (!hint_thresholds_read(&thresholds, params, err))
        return false;
    *out_ms = (uint64_t)thresholds.cold_lifetime_s * SECOND_MS;
    return true;
}

struct hint_averages hint_averages_of(uint64_t objects, uint64_t lifetime_ms, uint64_t lifetime_density) {
    float count = (float)memprof_scale_total(objects, objects);
    return (struct hint_averages){
        .lifetime_ms = (float)memprof_scale_total(lifetime_ms, objects) / count,
        .density = (float)memprof_scale_total(lifetime_density, objects) / count / (float)HINT_DENSITY_SCALE,
    };
}

enum hint hint_classify(const struct hint_thresholds *thresholds, struct hint_averages averages) {
    if (averages.density < thresholds->cold_density &&
        averages.lifetime_ms >= (float)(thresholds->cold_lifetime_s * SECOND_MS))
        return HINT_COLD;
    return thresholds->hot_hints && averages.density > (float)thresholds->hot_density ? HINT_HOT : HINT_NOT_COLD;
}

const char *const hint_names[] = {[HINT_NOT_COLD] = "notcold", [HINT_COLD] = "cold", [HINT_HOT] = "hot", NULL};

const char *hint_name(enum hint hint) {
    return hint_names[hint];
}
