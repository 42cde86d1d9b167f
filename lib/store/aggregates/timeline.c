#include "lib/store/aggregates/timeline.h"

#include "lib/base/radix_sort.h"
#include "lib/store/aggregates/partials.h"

enum {
    MOST_POINTS = 2000000,
    BYTES_PER_POINT = 600, /* with what the answer makes of it */
    BYTES_PER_GROUP = 150,
    POINTS_PER_RESERVATION = 1 << 14,
};

/* A report for as long as it stands. One that stands for no time is a peak, and its gauges are its excess. */
struct span {
    struct period period;
    uint32_t group;
    field_set fields;
    uint64_t gauges[];
};

static size_t span_words(const struct timeline *timeline) {
    return (sizeof(struct span) / sizeof(uint64_t)) + timeline->gauge_count;
}

static struct span *span_at(const struct timeline *timeline, size_t word) {
    return (struct span *)(timeline->spans.at + word);
}

void timeline_init(struct timeline *timeline, int64_t step_ms, field_set fields, field_set maximums,
                   struct reservation *reservation) {
    *timeline = (struct timeline){.step_ms = MIN(step_ms, CODER_LAST_MS),
                                  .gauges = fields & TOTALS_GAUGE,
                                  .counters = fields & FIELDS_COUNTER,
                                  .maximums = maximums & fields & TOTALS_GAUGE,
                                  .reservation = reservation};
    timeline->gauge_count = (size_t)__builtin_popcount(timeline->gauges);
    timeline->sum_count = timeline->gauge_count + (size_t)__builtin_popcount(timeline->counters);
}

void timeline_deinit(struct timeline *timeline) {
    for (size_t i = 0; i < timeline->standing.len; i++)
        vec_deinit(&timeline->standing.at[i]);
    vec_deinit(&timeline->standing);
    vec_deinit(&timeline->points);
    vec_deinit(&timeline->numbers);
    vec_deinit(&timeline->spans);
    id_index_deinit(&timeline->index);
}

static bool add_group(struct timeline *timeline, uint32_t group, struct err *err) {
    while (timeline->standing.len <= group)
        if (!vec_push(&timeline->standing, (period_list){0}))
            return err_nomem(err);
    return true;
}

static bool add_point(struct timeline *timeline, struct timeline_point point, uint64_t hash, struct err *err) {
    size_t count = timeline->points.len, width = timeline->sum_count + (size_t)__builtin_popcount(timeline->maximums);
    if (count == MOST_POINTS)
        return err_set(err, ERR_LIMIT, "the series would have more than %d points; choose a longer --step",
                       MOST_POINTS);
    if (count % POINTS_PER_RESERVATION == POINTS_PER_RESERVATION - 1 &&
        !reservation_grow(timeline->reservation, (count * BYTES_PER_POINT) + (timeline->standing.len * BYTES_PER_GROUP),
                          err))
        return false;
    if (!vec_reserve(&timeline->numbers, width + 1) || !vec_push(&timeline->points, point) ||
        !id_index_add(&timeline->index, hash, timeline->last_point = (uint32_t)count))
        return err_nomem(err);
    while (width-- > 0)
        timeline->numbers.at[timeline->numbers.len++] = 0;
    return true;
}

/* Finds or adds it, and is NULL after a failure. */
static struct timeline_point *point_of(struct timeline *timeline, uint32_t group, int64_t time_ms, struct err *err) {
    struct timeline_point *point = timeline->points.len ? &timeline->points.at[timeline->last_point] : NULL;
    if (point && point->group == group && time_ms >= point->start_ms && time_ms - point->start_ms < timeline->step_ms)
        return point;
    struct timeline_point wanted = {group, 0, time_floor(time_ms, timeline->step_ms), timeline->numbers.len};
    uint64_t hash = hash_integer(hash_integer((uint64_t)wanted.start_ms) + group);
    struct id_probe probe = id_index_probe(&timeline->index, hash);
    while (point && id_index_next(&timeline->index, &probe, &timeline->last_point)) {
        point = &timeline->points.at[timeline->last_point];
        if (point->group == group && point->start_ms == wanted.start_ms)
            return point;
    }
    return add_point(timeline, wanted, hash, err) ? &timeline->points.at[timeline->last_point] : NULL;
}

static bool add_span(struct timeline *timeline, const struct span *span, const uint64_t totals[static TOTAL_COUNT],
                     struct err *err) {
    if (!vec_reserve(&timeline->spans, span_words(timeline)))
        return err_nomem(err);
    struct span *added = span_at(timeline, timeline->spans.len);
    uint64_t *gauge = added->gauges;
    *added = *span;
    FOR_EACH_TOTAL (total, timeline->gauges)
        *gauge++ = span->fields & FIELD_BIT(total) ? totals[total] : 0;
    timeline->spans.len += span_words(timeline);
    return true;
}

bool timeline_add_report(struct timeline *timeline, uint32_t group, const struct chunk_kind *kind,
                         const struct report *report, struct period range, struct err *err) {
    field_set fields = kind->fields & (timeline->gauges | timeline->counters);
    struct span span = {period_overlap(report->stands, range), group, fields & timeline->gauges};
    bool is_peak = kind->flags & CHUNK_PEAK, is_in_range = period_has(range, report->time_ms);
    if (!add_group(timeline, group, err))
        return false;
    /* The sweep gives its point the gauges of a report that stands from its own time. */
    if (!is_peak && is_in_range && (fields & timeline->counters || !period_has(span.period, report->time_ms))) {
        struct timeline_point *point = point_of(timeline, group, report->time_ms, err);
        if (!point)
            return false;
        uint128_t *sum = timeline->numbers.at + point->at + timeline->gauge_count;
        point->fields |= fields;
        FOR_EACH_TOTAL (total, timeline->counters)
            *sum++ += fields & FIELD_BIT(total) ? report->counted[total] : 0;
    }
    if (period_ms(span.period))
        return !timeline->gauges || add_span(timeline, &span, report->counted, err);
    is_peak |= report_is_closing_peak(report);
    span.period = (struct period){report->time_ms, report->time_ms};
    return !(is_peak && is_in_range && timeline->maximums) || add_span(timeline, &span, report->counted, err);
}

/* A report that takes the place of the one before it is one event. Peaks come last among those of one time. */
enum event { EVENT_END, EVENT_START, EVENT_REPLACE, EVENT_PEAK, EVENT_KINDS };

/* The sum of one gauge over the reports of a group that stand. */
struct held {
    uint128_t sum;
    uint32_t reports;
};

struct swept_group {
    int64_t since_ms; /* what it held before this is in the points */
    uint32_t reports;
};

struct sweep_line {
    struct timeline *timeline;
    VEC(struct keyed) events; /* the time and the kind of each, and the place of its span */
    struct swept_group *groups;
    struct held *held; /* a run for each group */
};

static void sweep_line_deinit(struct sweep_line *line) {
    vec_deinit(&line->events);
    free(line->groups);
    free(line->held);
}

static void add_event(struct sweep_line *line, int64_t time_ms, enum event event, size_t word) {
    line->events.at[line->events.len++] = (struct keyed){((uint64_t)time_ms * EVENT_KINDS) + event, (uint32_t)word};
}

static bool list_events(struct sweep_line *line, struct err *err) {
    const struct timeline *timeline = line->timeline;
    const struct span *later = NULL;
    for (size_t word = 0; word < timeline->spans.len; word += span_words(timeline)) {
        const struct span *span = span_at(timeline, word);
        bool stands = period_ms(span->period);
        if (!vec_reserve(&line->events, 2))
            return err_nomem(err);
        if (stands && later && later->group == span->group && later->period.from_ms == span->period.until_ms)
            line->events.at[line->events.len - 1].key += EVENT_REPLACE - EVENT_START;
        else if (stands)
            add_event(line, span->period.until_ms, EVENT_END, word);
        add_event(line, span->period.from_ms, stands ? EVENT_START : EVENT_PEAK, word);
        later = stands ? span : NULL;
    }
    return radix_sort(line->events.at, line->events.len, err);
}

/* Adds what the point's group holds for so long, and raises the maximums to that, plus a peak unless it is NULL. */
static void add_held(const struct sweep_line *line, struct timeline_point *point, int64_t duration_ms,
                     const struct span *peak) {
    const struct timeline *timeline = line->timeline;
    const struct held *held = line->held + (point->group * timeline->gauge_count);
    uint128_t *sums = timeline->numbers.at + point->at, *maximum = sums + timeline->sum_count;
    size_t i = 0;
    FOR_EACH_TOTAL (total, timeline->gauges) {
        point->fields |= held[i].reports && !peak ? FIELD_BIT(total) : 0;
        sums[i] += held[i].sum * (uint64_t)duration_ms;
        if (timeline->maximums & FIELD_BIT(total)) {
            *maximum = MAX(*maximum, held[i].sum + (peak ? peak->gauges[i] : 0));
            maximum++;
        }
        i++;
    }
}

/* Spreads what the group holds over its steps, up to that time. */
static bool advance(const struct sweep_line *line, uint32_t group, int64_t until_ms, struct err *err) {
    struct timeline *timeline = line->timeline;
    struct period left = {line->groups[group].reports ? line->groups[group].since_ms : until_ms, until_ms};
    line->groups[group].since_ms = until_ms;
    if (!periods_add(&timeline->standing.at[group], left, err))
        return false;
    for (int64_t end_ms; period_ms(left); left.from_ms = end_ms) {
        struct timeline_point *point = point_of(timeline, group, left.from_ms, err);
        if (!point)
            return false;
        end_ms = MIN(until_ms, point->start_ms + timeline->step_ms);
        add_held(line, point, end_ms - left.from_ms, NULL);
    }
    return true;
}

static void hold(const struct sweep_line *line, const struct span *span, int sign) {
    struct held *held = line->held + (span->group * line->timeline->gauge_count);
    const uint64_t *gauge = span->gauges;
    line->groups[span->group].reports += (uint32_t)sign;
    FOR_EACH_TOTAL (total, line->timeline->gauges) {
        held->sum += (uint128_t)sign * *gauge++;
        held++->reports += span->fields & FIELD_BIT(total) ? (uint32_t)sign : 0;
    }
}

static bool pass_event(const struct sweep_line *line, struct keyed keyed, struct err *err) {
    struct timeline *timeline = line->timeline;
    const struct span *span = span_at(timeline, keyed.value);
    int64_t time_ms = (int64_t)(keyed.key / EVENT_KINDS);
    enum event event = keyed.key % EVENT_KINDS;
    if (!advance(line, span->group, time_ms, err))
        return false;
    if (event == EVENT_PEAK) {
        struct timeline_point *point = point_of(timeline, span->group, time_ms, err);
        if (point)
            add_held(line, point, 0, span);
        return point;
    }
    hold(line, span, event == EVENT_END ? -1 : 1);
    if (event == EVENT_REPLACE)
        hold(line, span_at(timeline, keyed.value + span_words(timeline)), -1);
    return true;
}

bool timeline_sweep(struct timeline *timeline, struct err *err) {
    enum { AHEAD = 16 };
    if (!timeline->spans.len)
        return true;
    SCOPED(sweep_line_deinit) struct sweep_line line = {
        .timeline = timeline,
        .groups = calloc(timeline->standing.len, sizeof *line.groups),
        .held = calloc((timeline->standing.len * timeline->gauge_count) + 1, sizeof *line.held)};
    if (!((line.groups && line.held) || err_nomem(err)) || !list_events(&line, err))
        return false;
    for (size_t i = 0, count = line.events.len; i < count; i++) {
        __builtin_prefetch(span_at(timeline, line.events.at[MIN(i + AHEAD, count - 1)].value));
        if (!pass_event(&line, line.events.at[i], err))
            return false;
    }
    timeline->spans.len = 0;
    return true;
}

/* A slice ends with a window, so that it cuts few stored totals in two. */
bool timeline_next_slice(struct period *slice, int64_t first_ms, int64_t last_ms, uint64_t reports) {
    if (slice->until_ms == CODER_LAST_MS)
        return false;
    *slice = (struct period){slice->until_ms, CODER_LAST_MS};
    if (reports < TIMELINE_SLICE_REPORTS)
        return true;
    int64_t length_ms = 1 + ((last_ms - first_ms) / (int64_t)(1 + (reports / TIMELINE_SLICE_REPORTS)));
    int64_t end_ms = MAX(slice->from_ms, first_ms) + length_ms;
    if (end_ms > last_ms)
        return true;
    slice->until_ms = end_ms;
    for (unsigned level = 0; level < WINDOW_LEVELS && period_ms(window_at(level, end_ms)) <= length_ms; level++)
        slice->until_ms = window_at(level, end_ms).from_ms;
    return true;
}

void timeline_read_point(const struct timeline *timeline, const struct timeline_point *point,
                         uint128_t sums[static TOTAL_COUNT], uint64_t maximums[static TOTAL_COUNT]) {
    const uint128_t *number = timeline->numbers.at + point->at;
    FOR_EACH_TOTAL (total, timeline->gauges)
        sums[total] = *number++;
    FOR_EACH_TOTAL (total, timeline->counters)
        sums[total] = *number++;
    FOR_EACH_TOTAL (total, timeline->maximums)
        maximums[total] = weighted_average(*number++, 1);
}

/* What an encoded timeline says first. Then come the periods of each group, the points, and the spans. */
struct encoded_head {
    field_set fields, maximums;
    size_t groups, points, spans;
};

static void code_head(struct coder *c, struct encoded_head *head) {
    CODE(c, head->fields, FIELDS_ALL | TOTALS_MEMORY);
    CODE(c, head->maximums, FIELDS_ALL | TOTALS_MEMORY);
    CODE(c, head->groups, UINT32_MAX);
    CODE(c, head->points, MOST_POINTS);
    CODE(c, head->spans, UINT32_MAX);
}

static void code_point(struct coder *c, const struct encoded_head *head, struct timeline_point *point,
                       uint128_t sums[static TOTAL_COUNT], uint64_t maximums[static TOTAL_COUNT]) {
    coder_require(c, CODE(c, point->group, UINT32_MAX) < head->groups);
    CODE(c, point->fields, head->fields);
    CODE(c, point->start_ms, CODER_LAST_MS);
    FOR_EACH_TOTAL (total, head->fields)
        code_wide(c, &sums[total]);
    FOR_EACH_TOTAL (total, head->maximums)
        CODE(c, maximums[total], UINT64_MAX);
}

static void code_span(struct coder *c, const struct encoded_head *head, struct span *span,
                      uint64_t totals[static TOTAL_COUNT]) {
    coder_require(c, CODE(c, span->group, UINT32_MAX) < head->groups);
    CODE(c, span->fields, head->fields);
    code_period(c, &span->period);
    FOR_EACH_TOTAL (total, head->fields & TOTALS_GAUGE)
        CODE(c, totals[total], UINT64_MAX);
}

void timeline_encode(struct timeline *timeline, struct coder *c) {
    struct encoded_head head = {timeline->gauges | timeline->counters, timeline->maximums, timeline->standing.len,
                                timeline->points.len, timeline->spans.len / span_words(timeline)};
    uint128_t sums[TOTAL_COUNT] = {0};
    uint64_t values[TOTAL_COUNT] = {0};
    code_head(c, &head);
    for (size_t i = 0; i < head.groups; i++)
        periods_write(c, &timeline->standing.at[i]);
    for (size_t i = 0; i < head.points; i++) {
        timeline_read_point(timeline, &timeline->points.at[i], sums, values);
        code_point(c, &head, &timeline->points.at[i], sums, values);
    }
    for (size_t i = 0; i < head.spans; i++) {
        struct span *span = span_at(timeline, i * span_words(timeline));
        const uint64_t *gauge = span->gauges;
        FOR_EACH_TOTAL (total, timeline->gauges)
            values[total] = *gauge++;
        code_span(c, &head, span, values);
    }
}

static bool add_encoded_point(struct timeline *timeline, struct coder *c, const struct encoded_head *head,
                              const uint32_t *groups, struct period range, struct err *err) {
    struct timeline_point read = {0};
    uint128_t sums[TOTAL_COUNT] = {0};
    uint64_t maximums[TOTAL_COUNT] = {0};
    code_point(c, head, &read, sums, maximums);
    if (!coder_require(c, periods_meet((struct period){read.start_ms, read.start_ms + timeline->step_ms}, range)))
        return true;
    struct timeline_point *point = point_of(timeline, groups[read.group], read.start_ms, err);
    if (!point)
        return false;
    uint128_t *number = timeline->numbers.at + point->at;
    point->fields |= read.fields & (timeline->gauges | timeline->counters);
    FOR_EACH_TOTAL (total, timeline->gauges)
        *number++ += sums[total];
    FOR_EACH_TOTAL (total, timeline->counters)
        *number++ += sums[total];
    FOR_EACH_TOTAL (total, timeline->maximums) {
        *number = MAX(*number, maximums[total]);
        number++;
    }
    return true;
}

bool timeline_add_encoded(struct timeline *timeline, struct coder *c, const uint32_t *groups, size_t group_count,
                          struct period range, struct err *err) {
    struct encoded_head head = {0};
    code_head(c, &head);
    for (size_t i = 0; coder_require(c, head.groups <= group_count) && i < head.groups; i++)
        if (!add_group(timeline, groups[i], err) || !periods_read(c, &timeline->standing.at[groups[i]], err))
            return false;
    for (size_t i = 0; !c->failed && i < head.points; i++)
        if (!add_encoded_point(timeline, c, &head, groups, range, err))
            return false;
    for (size_t i = 0; !c->failed && i < head.spans; i++) {
        struct span span = {0};
        uint64_t totals[TOTAL_COUNT] = {0};
        code_span(c, &head, &span, totals);
        if (!coder_require(c, period_has(range, span.period.from_ms) && span.period.until_ms <= range.until_ms))
            break;
        span.group = groups[span.group];
        if (!add_span(timeline, &span, totals, err))
            return false;
    }
    return true;
}
