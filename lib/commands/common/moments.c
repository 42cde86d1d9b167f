#include "lib/commands/common/moments.h"

#include "lib/analysis/tally.h"
#include "lib/commands/common/generation.h"

#include <sys/param.h>

static const char *const side_names[SIDE_COUNT] = {"the selection", "the base"};

static bool is_of_a_moment(const struct load *load) {
    return load->available && load->coverage.moment_ms != TIME_NONE && !load->selection.profile_id;
}

static bool move_to(struct load *load, const struct generation *generation, struct store_reader *reader,
                    struct err *err) {
    load->selection.moment_ms = generation->moment_ms;
    load->age_ms = MAX(generation_age_ms(generation), 0);
    return store_cover(reader, &load->selection, &load->coverage, NULL, err);
}

static void describe_side(const struct load *load, enum side side, struct buf *out) {
    buf_printf(out, "%s at %s", side_names[side], text_of_time(load->selection.moment_ms).s);
    buf_printf(out, " (%s", text_of_many((uint64_t)load->coverage.standing, "process").s);
    if (load->age_ms)
        buf_printf(out, ", %s old", text_of_duration((double)load->age_ms).s);
    buf_printf(out, ")");
}

static bool explain(struct load *const loads[static SIDE_COUNT], const struct generation generations[static SIDE_COUNT],
                    bool matched, json_t *answer, struct err *err) {
    SCOPED(buf_deinit) struct buf text = {0};
    if (generations[SIDE_MAIN].has_ended && generations[SIDE_BASE].has_ended)
        buf_printf(&text, "both sides have ended");
    else
        buf_printf(&text, "%s has ended", side_names[generations[SIDE_MAIN].has_ended ? SIDE_MAIN : SIDE_BASE]);
    buf_printf(&text, ", so each side is taken %s:", matched ? "at a like age of its processes" : "when it last ran");
    for (enum side side = 0, count = 0; side < SIDE_COUNT; side++) {
        if (!generations[side].count)
            continue;
        buf_printf(&text, "%s", count++ ? " and " : " ");
        describe_side(loads[side], side, &text);
    }
    return buf_ok(&text, err) && json_warn(answer, err, "%s", text.data);
}

static bool find_generation(const struct load *load, enum side side, int64_t newest_ms, struct store_reader *reader,
                            struct generation *out, struct err *err) {
    const char *prefix = side == SIDE_BASE ? "base-" : "";
    if (!generation_find(reader, &load->selection, newest_ms, out, err))
        return false;
    if (!out->count && load->coverage.coarse) { /* no process is known, so the side stays at its own moment */
        out->has_ended = false;
        return load->coverage.standing > 0 ||
               err_set(err, ERR_NOT_FOUND,
                       "%s has ended and is older than keep-detail; give it a range with --%ssince and --%suntil",
                       side_names[side], prefix, prefix);
    }
    if (!out->has_ended)
        out->moment_ms = load->coverage.moment_ms;
    return out->count ||
           err_set(err, ERR_NOT_FOUND,
                   "%s has nothing in use, as its processes reported only as they ended; compare with --%sprofile last "
                   "or --metric alloc_bytes",
                   side_names[side], prefix);
}

bool moments_choose(struct load *main_load, struct load *base, const struct metric *metric, struct store_reader *reader,
                    json_t *answer, struct err *err) {
    struct load *const loads[SIDE_COUNT] = {main_load, base};
    struct generation last[SIDE_COUNT] = {{.started_ms = TIME_NONE}, {.started_ms = TIME_NONE}};
    if (!metric_is_gauge(metric))
        return true;
    int64_t newest_ms = MAX(is_of_a_moment(main_load) ? main_load->coverage.moment_ms : 0,
                            is_of_a_moment(base) ? base->coverage.moment_ms : 0);
    for (enum side side = 0; side < SIDE_COUNT; side++)
        if (is_of_a_moment(loads[side]) && !find_generation(loads[side], side, newest_ms, reader, &last[side], err))
            return false;
    if (!last[SIDE_MAIN].has_ended && !last[SIDE_BASE].has_ended)
        return true;
    struct generation alike[SIDE_COUNT] = {last[SIDE_MAIN], last[SIDE_BASE]};
    generation_match_ages(&alike[SIDE_MAIN], &alike[SIDE_BASE]);
    bool matched = false;
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        if (!last[side].count)
            continue;
        /* Nothing may have been reported at the like age. */
        if (!move_to(loads[side], &alike[side], reader, err) ||
            (loads[side]->coverage.standing == 0 && !move_to(loads[side], &last[side], reader, err)))
            return false;
        matched |= loads[side]->selection.moment_ms != last[side].moment_ms;
    }
    return explain(loads, last, matched, answer, err);
}
