#include "tests/unit/support/oracle.h"

#include <fnmatch.h>
#include <stdio.h>

#define FOR_EACH_OF(name, oracle)                                                                                      \
    for (struct oracle_report * (name) = (oracle)->reports; (name) < (oracle)->reports + (oracle)->count; (name)++)

static uint64_t capped(uint128_t sum) {
    return sum > UINT64_MAX ? UINT64_MAX : (uint64_t)sum;
}

static uint64_t value_of(const struct oracle_report *report, uint32_t stack, enum field field) {
    for (size_t i = 0; i < report->dump.row_count; i++)
        if (report->rows[i].stack == stack && report->dump.fields & FIELD_BIT(field))
            return report->rows[i].values[field];
    return field_identity(field);
}

static uint64_t total_of(const struct oracle_report *report, enum field field) {
    uint128_t total = 0;
    for (uint32_t stack = 0; stack < ORACLE_STACKS; stack++)
        total += value_of(report, stack, field);
    return capped(total);
}

static bool is_ordinary(const struct oracle_report *report) {
    return report->dump.fields && !report->dump.peak;
}

static bool has_gauges(const struct oracle_report *report) {
    return report->dump.fields & FIELDS_GAUGE || report->dump.memory.known;
}

/* "The order of a process's reports" */

static int compare_times(const void *left, const void *right) {
    const struct made_dump *a = &(*(struct oracle_report *const *)left)->dump,
                           *b = &(*(struct oracle_report *const *)right)->dump;
    if (a->time_ms != b->time_ms)
        return ORDER(a->time_ms, b->time_ms);
    return a->has_sequence && a->sequence != b->sequence ? ORDER(a->sequence, b->sequence)
                                                         : ORDER(a->position, b->position);
}

static int compare_sequences(const void *left, const void *right) {
    return ORDER((*(struct oracle_report *const *)left)->dump.sequence,
                 (*(struct oracle_report *const *)right)->dump.sequence);
}

static void put_in_order(struct oracle_report **reports, size_t count) {
    bool by_time = false;
    qsort((void *)reports, count, sizeof *reports, compare_sequences);
    for (size_t i = 0; i < count; i++)
        by_time |=
            !reports[i]->dump.has_sequence || (i > 0 && reports[i]->dump.sequence == reports[i - 1]->dump.sequence);
    if (by_time)
        qsort((void *)reports, count, sizeof *reports, compare_times);
}

/* "Allocated" */

/* The sum of the stacks that `one` has and `other` lacks. */
static uint64_t only_in(const struct oracle_report *one, const struct oracle_report *other, enum field field) {
    uint128_t sum = 0;
    for (uint32_t stack = 0; stack < ORACLE_STACKS; stack++)
        sum += value_of(other, stack, field) ? 0 : value_of(one, stack, field);
    return capped(sum);
}

static bool was_reset(const struct oracle_report *previous, const struct oracle_report *report) {
    bool has_signs = only_in(previous, report, FIELD_ALLOC_BYTES) > only_in(report, previous, FIELD_ALLOC_BYTES);
    for (uint32_t stack = 0; stack < ORACLE_STACKS; stack++) {
        uint64_t before = value_of(previous, stack, FIELD_ALLOC_BYTES),
                 after = value_of(report, stack, FIELD_ALLOC_BYTES);
        has_signs |= after && after < before && before - after > before / 16;
    }
    bool never_resets = report->dump.source == SOURCE_SAMPLER || report->dump.source == SOURCE_MEMPROF_AGENT;
    bool starts_again = report->dump.has_sequence && report->dump.sequence <= previous->dump.sequence;
    return starts_again || total_of(report, FIELD_ALLOC_BYTES) < total_of(previous, FIELD_ALLOC_BYTES) ||
           (has_signs && !never_resets);
}

static void count(struct oracle_report *report, const struct oracle_report *previous) {
    bool whole = !previous || !report->dump.cumulative || was_reset(previous, report);
    FOR_EACH_FIELD (field, report->dump.fields) {
        bool grows = !whole && FIELD_BIT(field) & FIELDS_COUNTER;
        uint64_t vanished = grows ? only_in(previous, report, field) : 0,
                 fresh = grows ? only_in(report, previous, field) : 0;
        for (uint32_t stack = 0; stack < ORACLE_STACKS; stack++) {
            uint64_t value = value_of(report, stack, field), before = grows ? value_of(previous, stack, field) : 0;
            if (vanished && !before)
                value = fresh > vanished ? (uint64_t)((uint128_t)value * (fresh - vanished) / fresh) : 0;
            report->counts[stack][field] = value > before ? value - before : 0;
        }
    }
}

/* "In use" */

static void stand(struct oracle_report *const *reports, size_t count, size_t at, int64_t ended_ms) {
    struct oracle_report *report = reports[at];
    const struct made_dump *dump = &report->dump;
    int64_t gap_ms = at ? dump->time_ms - reports[at - 1]->dump.time_ms : 0;
    int64_t interval_ms = dump->interval_ms ? dump->interval_ms : MIN(MAX(gap_ms, MINUTE_MS), DAY_MS);
    int64_t until_ms = dump->time_ms + (at || dump->interval_ms ? MAX(2 * interval_ms, 5 * SECOND_MS) : 15 * MINUTE_MS);
    bool ended_later = at + 1 == count && !dump->end && ended_ms >= dump->time_ms;
    for (size_t later = at + 1; later < count; later++)
        until_ms = MIN(until_ms, reports[later]->dump.time_ms);
    report->counts_as_peak = dump->end && until_ms > dump->time_ms;
    report->stands_until_ms = dump->end || !has_gauges(report) ? 0 : ended_later ? MIN(until_ms, ended_ms) : until_ms;
    report->heard_of_ms = ended_later ? report->stands_until_ms : dump->time_ms;
}

/* "Removing reports": those that are removed still count as the neighbours of the others. */
void oracle_update(const struct oracle *oracle) {
    SCOPED(free_scoped) struct oracle_report **own = (struct oracle_report **)calloc(oracle->count, sizeof *own);
    assert_non_null(own);
    for (size_t at = 0, end = 0; at < oracle->count; at = end) {
        size_t reports = 0;
        int64_t ended_ms = -1;
        for (; end < oracle->count && oracle->reports[end].process == oracle->reports[at].process; end++) {
            struct oracle_report *report = &oracle->reports[end];
            if (report->state != ORACLE_UNSENT && is_ordinary(report))
                own[reports++] = report;
            else if (report->state != ORACLE_UNSENT && !report->dump.fields)
                ended_ms = report->dump.time_ms;
        }
        put_in_order(own, reports);
        for (size_t i = 0; i < reports; i++) {
            own[i]->later_reports = reports - 1 - i;
            count(own[i], i ? own[i - 1] : NULL);
            stand(own, reports, i, ended_ms);
        }
    }
}

/* Of patterns, it knows only alternatives. */
static bool has_label(const struct made_dump *dump, const struct label_match *match) {
    char pattern[64];
    const char *value = "";
    for (size_t i = 0; i < COUNT_OF(dump->labels); i++)
        if (dump->labels[i] && strncmp(dump->labels[i], match->key, strlen(match->key)) == 0)
            value = strchr(dump->labels[i], '=') + 1;
    snprintf(pattern, sizeof pattern, "@(%s)", match->value);
    bool equal = match->pattern ? fnmatch(pattern, value, FNM_EXTMATCH) == 0 : strcmp(match->value, value) == 0;
    return equal == (match->kind == MATCH_EQUAL || match->kind == MATCH_PATTERN);
}

/* All but the time. */
static bool matches(const struct oracle_report *report, const struct selection *selection) {
    const struct made_dump *dump = &report->dump;
    bool all = report->state == ORACLE_STORED && dump->fields;
    all &= !selection->service || strcmp(selection->service, dump->service) == 0;
    all &= !selection->process || selection->process == dump->process;
    all &= !selection->host || selection->host == dump->host;
    all &= !selection->sources || selection->sources & SOURCE_BIT(dump->source);
    for (size_t i = 0; all && i < selection->matches.len; i++)
        all = has_label(dump, &selection->matches.at[i]);
    return all;
}

static int64_t until_of(const struct selection *selection) {
    return selection->until_ms == TIME_NONE ? INT64_MAX : selection->until_ms;
}

bool oracle_selects(const struct oracle_report *report, const struct selection *selection) {
    return report->dump.time_ms >= selection->since_ms && report->dump.time_ms < until_of(selection) &&
           matches(report, selection);
}

/* -1 if there is none. */
static int64_t moment_of(const struct oracle *oracle, const struct selection *selection) {
    int64_t newest_ms = -1, not_in_future_ms = -1;
    FOR_EACH_OF (report, oracle) {
        if (!is_ordinary(report) || !has_gauges(report) || !matches(report, selection))
            continue;
        newest_ms = MAX(newest_ms, report->heard_of_ms);
        if (report->dump.time_ms <= selection->now_ms)
            not_in_future_ms = MAX(not_in_future_ms, report->heard_of_ms <= selection->now_ms ? report->heard_of_ms
                                                                                              : report->dump.time_ms);
    }
    return not_in_future_ms >= 0 ? not_in_future_ms : newest_ms;
}

static uint64_t rounded(uint128_t weighted, int64_t duration_ms) {
    return duration_ms ? capped(((2 * weighted) + (uint64_t)duration_ms) / (2 * (uint128_t)duration_ms)) : 0;
}

static void average(const struct oracle *oracle, const struct selection *selection, int64_t since_ms, int64_t until_ms,
                    struct oracle_answer *answer) {
    SCOPED(free_scoped) struct oracle_report **standing =
        (struct oracle_report **)calloc(oracle->count, sizeof *standing);
    uint128_t weighted[ORACLE_STACKS][FIELD_COUNT] = {0}, inuse = 0, resident = 0;
    int64_t duration_ms = 0, stood_ms = 0, covered_ms = since_ms;
    size_t count = 0;
    assert_non_null(standing);
    FOR_EACH_OF (report, oracle)
        if (is_ordinary(report) && MAX(report->dump.time_ms, since_ms) < MIN(report->stands_until_ms, until_ms) &&
            matches(report, selection))
            standing[count++] = report;
    qsort((void *)standing, count, sizeof *standing, compare_times);
    for (size_t i = 0; i < count; i++) {
        const struct made_dump *dump = &standing[i]->dump;
        int64_t end_ms = MIN(standing[i]->stands_until_ms, until_ms), ms = end_ms - MAX(dump->time_ms, since_ms);
        duration_ms += MAX(end_ms - MAX(dump->time_ms, covered_ms), 0);
        covered_ms = MAX(covered_ms, end_ms);
        stood_ms += ms;
        answer->fields |= (dump->fields & FIELDS_GAUGE) | dump->memory.known << FIELD_COUNT;
        answer->sources |= SOURCE_BIT(dump->source);
        inuse += (uint128_t)total_of(standing[i], FIELD_INUSE_BYTES) * (uint64_t)ms;
        resident += (uint128_t)dump->memory.bytes[MEMORY_RESIDENT] * (uint64_t)ms;
        for (size_t row = 0; row < dump->row_count; row++)
            FOR_EACH_FIELD (field, dump->fields & FIELDS_GAUGE)
                weighted[dump->rows[row].stack][field] += (uint128_t)dump->rows[row].values[field] * (uint64_t)ms;
    }
    for (uint32_t stack = 0; stack < ORACLE_STACKS; stack++)
        FOR_EACH_FIELD (field, FIELDS_GAUGE)
            answer->values[stack][field] = rounded(weighted[stack][field], duration_ms);
    answer->mean_inuse_bytes = rounded(inuse, duration_ms);
    answer->mean_resident_bytes = rounded(resident, duration_ms);
    answer->standing = duration_ms ? (double)stood_ms / (double)duration_ms : 0;
}

/* "The agent's MemProf reports" */
static bool is_last_selected(const struct oracle *oracle, const struct oracle_report *report,
                             const struct selection *selection) {
    FOR_EACH_OF (other, oracle)
        if (other->process == report->process && is_ordinary(other) && other->later_reports < report->later_reports &&
            oracle_selects(other, selection))
            return false;
    return true;
}

struct oracle_answer oracle_answer(const struct oracle *oracle, const struct selection *selection, bool for_compiler) {
    struct oracle_answer answer = {.first_ms = TIME_NONE, .last_ms = TIME_NONE};
    size_t process = SIZE_MAX;
    for (uint32_t stack = 0; stack < ORACLE_STACKS; stack++)
        FOR_EACH_FIELD (field, FIELDS_MINIMUM)
            answer.values[stack][field] = UINT64_MAX;
    FOR_EACH_OF (report, oracle) {
        const struct made_dump *dump = &report->dump;
        if (!is_ordinary(report) || !oracle_selects(report, selection))
            continue;
        answer.first_ms = answer.profiles++ ? MIN(answer.first_ms, dump->time_ms) : dump->time_ms;
        answer.last_ms = MAX(answer.last_ms, dump->time_ms);
        answer.processes += report->process != process;
        process = report->process;
        answer.sources |= SOURCE_BIT(dump->source);
        answer.fields |= dump->fields | dump->memory.known << FIELD_COUNT;
        bool last_totals = for_compiler && dump->source == SOURCE_MEMPROF_AGENT;
        if (last_totals && !is_last_selected(oracle, report, selection))
            continue;
        for (size_t row = 0; row < dump->row_count; row++) {
            uint32_t stack = dump->rows[row].stack;
            FOR_EACH_FIELD (field, dump->fields & ~FIELDS_GAUGE)
                answer.values[stack][field] =
                    field_combine(field, answer.values[stack][field],
                                  last_totals ? dump->rows[row].values[field] : report->counts[stack][field]);
        }
    }
    int64_t moment_ms = moment_of(oracle, selection);
    if (selection->since_ms == TIME_NONE && selection->until_ms == TIME_NONE)
        average(oracle, selection, moment_ms, moment_ms + 1, &answer);
    else
        average(oracle, selection, selection->since_ms, until_of(selection), &answer);
    return answer;
}

/* "Peaks and maximums". The sum rises only when a report comes, or the range begins. */
uint64_t oracle_maximum(const struct oracle *oracle, const struct selection *selection) {
    SCOPED(free_scoped) struct oracle_report **near = (struct oracle_report **)calloc(oracle->count, sizeof *near);
    uint64_t maximum = 0;
    size_t count = 0;
    assert_non_null(near);
    FOR_EACH_OF (report, oracle)
        if (report->dump.time_ms < until_of(selection) &&
            MAX(report->stands_until_ms, report->dump.time_ms + 1) > selection->since_ms && matches(report, selection))
            near[count++] = report;
    for (size_t at = 0; at < count; at++) {
        int64_t time_ms = MAX(near[at]->dump.time_ms, selection->since_ms);
        uint64_t peak = near[at]->dump.peak || near[at]->counts_as_peak ? total_of(near[at], FIELD_INUSE_BYTES) : 0;
        uint128_t sum = peak;
        for (size_t i = 0; i < count; i++) {
            if (near[i]->dump.peak || time_ms < near[i]->dump.time_ms || time_ms >= near[i]->stands_until_ms)
                continue;
            uint64_t bytes = total_of(near[i], FIELD_INUSE_BYTES);
            sum += near[i]->process == near[at]->process ? bytes - MIN(bytes, peak) : bytes;
        }
        maximum = MAX(maximum, capped(sum));
    }
    return maximum;
}
