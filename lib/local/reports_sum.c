/* Goes through each process's reports in its own order, and adds what each counts for. */
#include "lib/local/reports.h"

#include "lib/profile/arithmetic.h"

#include <sys/param.h>

typedef const struct local_report *report_ref;

/* A report's values by stack. A stack that it lacks has 0. */
struct spread {
    report_ref report; /* NULL while it is empty */
    uint32_t *stacks;  /* of its rows */
    uint64_t *columns[FIELD_COUNT];
};

struct summing {
    struct profile *sum;
    struct coverage *coverage;
    enum select_mode mode;
    report_ref *order; /* by process */
    size_t count;
    uint64_t long_run_ms;
    bool only_long;
    struct runs *runs;
    const struct spill *spill;
    struct spread earlier, later;
};

static void summing_deinit(struct summing *summing) {
    free((void *)summing->order);
    free(summing->earlier.stacks);
    free(summing->later.stacks);
    FOR_EACH_FIELD (field, FIELDS_ALL) {
        free(summing->earlier.columns[field]);
        free(summing->later.columns[field]);
    }
}

static void spread_clear(struct spread *spread) {
    FOR_EACH_FIELD (field, spread->report ? spread->report->fields : 0)
        for (size_t row = 0; row < spread->report->rows; row++)
            spread->columns[field][spread->stacks[row]] = 0;
    spread->report = NULL;
}

static bool spread_fill(struct spread *spread, report_ref report, const struct spill *spill, struct err *err) {
    SCOPED(buf_deinit) struct buf packed = {0};
    spread_clear(spread);
    if (!spill_read(spill, report->packed, &packed, err))
        return false;
    struct cursor rows = cursor_over(buf_bytes(&packed));
    spread->report = report;
    for (size_t row = 0; row < report->rows; row++) {
        uint64_t stack;
        if (!cursor_varint(&rows, "a stack", &stack, err))
            return false;
        spread->stacks[row] = (uint32_t)stack;
        FOR_EACH_FIELD (field, report->fields)
            if (!cursor_varint(&rows, "a value", &spread->columns[field][stack], err))
                return false;
    }
    return true;
}

static int compare_numbers(const uint64_t *left, const uint64_t *right, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (left[i] != right[i])
            return left[i] < right[i] ? -1 : 1;
    return 0;
}

static int compare_by_sequence(const void *a, const void *b) {
    report_ref left = *(const report_ref *)a, right = *(const report_ref *)b;
    int order = strcmp(left->process, right->process);
    return order ? order : compare_numbers(&left->sequence, &right->sequence, 1);
}

static int compare_by_time(const void *a, const void *b) {
    report_ref left = *(const report_ref *)a, right = *(const report_ref *)b;
    const uint64_t of_left[] = {(uint64_t)left->time_ms, left->sequence, left->position, left->allocated,
                                left->identity.low};
    const uint64_t of_right[] = {(uint64_t)right->time_ms, right->sequence, right->position, right->allocated,
                                 right->identity.low};
    return compare_numbers(of_left, of_right, COUNT_OF(of_left));
}

static void add_whole(struct summing *summing, const struct spread *spread, field_set fields) {
    FOR_EACH_FIELD (field, spread->report->fields & fields) {
        uint64_t *sums = summing->sum->columns[field];
        for (size_t row = 0; row < spread->report->rows; row++) {
            uint32_t stack = spread->stacks[row];
            sums[stack] = field_combine(field, sums[stack], spread->columns[field][stack]);
        }
    }
}

static uint64_t less(uint64_t value, uint64_t part) {
    return value > part ? value - part : 0;
}

/* The stack that holds what either report lacks, or ID_NONE if both are whole. */
static uint32_t remainder_of(const struct spread *earlier, const struct spread *later) {
    return later->report->remainder != ID_NONE ? later->report->remainder : earlier->report->remainder;
}

static struct counter_change change_of(const struct spread *earlier, const struct spread *later, enum field field) {
    const uint64_t *before = earlier->columns[field], *after = later->columns[field];
    struct counter_change change = {0};
    for (size_t row = 0; row < later->report->rows; row++)
        if (after[later->stacks[row]])
            counter_change_add(&change, before[later->stacks[row]], after[later->stacks[row]]);
    for (size_t row = 0; row < earlier->report->rows; row++)
        if (!after[earlier->stacks[row]])
            counter_change_add(&change, before[earlier->stacks[row]], 0);
    return change;
}

/* A stack that a cut report lacks was in its remainder, with a value that is not known. Such a stack's growth stays
 * with the remainder, so that the total grows as the dumps' own totals do. */
static void add_growth(struct summing *summing, enum field field) {
    const struct spread *earlier = &summing->earlier, *later = &summing->later;
    const struct counter_change change = change_of(earlier, later, field);
    uint64_t *sums = summing->sum->columns[field], listed = 0;
    uint32_t remainder = remainder_of(earlier, later);
    for (size_t row = 0; row < later->report->rows; row++) {
        uint32_t stack = later->stacks[row];
        uint64_t before = earlier->columns[field][stack], after = later->columns[field][stack];
        if (stack == remainder || (!before && earlier->report->remainder != ID_NONE))
            continue;
        uint64_t growth = remainder == ID_NONE ? counter_growth(&change, before, after) : less(after, before);
        sums[stack] = add_saturating(sums[stack], growth);
        listed = add_saturating(listed, growth);
    }
    if (remainder != ID_NONE)
        sums[remainder] = add_saturating(sums[remainder], less(less(change.after, change.before), listed));
}

static bool starts_anew(const struct spread *earlier, const struct spread *later) {
    report_ref before = earlier->report, report = later->report;
    if (!before || (before->has_sequence && report->has_sequence && report->sequence <= before->sequence))
        return true;
    enum field field = progress_field(report->fields);
    if (!(report->fields & FIELD_BIT(field)))
        return false;
    const struct counter_change change = change_of(earlier, later, field);
    return counter_was_reset(&change, report->source, remainder_of(earlier, later) != ID_NONE);
}

static bool stands(const report_ref *reports, size_t count, size_t at, int64_t moment_ms) {
    report_ref report = reports[at];
    int64_t stands_ms =
        report_stands_ms(report->interval_ms, at ? report->time_ms - reports[at - 1]->time_ms : TIME_NONE);
    if (report->ends || report->time_ms > moment_ms || moment_ms - report->time_ms >= stands_ms)
        return false;
    while (++at < count)
        if (reports[at]->time_ms <= moment_ms)
            return false;
    return true;
}

/* Sequence numbers order a process's reports unless they are missing or repeat. */
static void put_in_order(report_ref *reports, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!reports[i]->has_sequence || (i > 0 && reports[i]->sequence == reports[i - 1]->sequence)) {
            qsort((void *)reports, count, sizeof *reports, compare_by_time);
            return;
        }
}

static bool add_process(struct summing *summing, report_ref *reports, size_t count, struct err *err) {
    put_in_order(reports, count);
    bool is_long = reports[count - 1]->length_ms >= summing->long_run_ms;
    if (reports[count - 1]->fields & FIELD_BIT(FIELD_LIFETIME_DENSITY))
        *(is_long ? &summing->runs->has_long : &summing->runs->has_short) = true;
    if (summing->only_long && !is_long)
        return true;
    spread_clear(&summing->earlier);
    for (size_t at = 0; at < count; at++) {
        report_ref report = reports[at];
        bool takes_last = summing->mode == SELECT_FOR_COMPILER && SOURCE_BIT(report->source) & SOURCES_LAST_TOTALS;
        if (takes_last && at + 1 < count)
            continue;
        if (!spread_fill(&summing->later, report, summing->spill, err))
            return false;
        bool is_whole = takes_last || !report->cumulative || starts_anew(&summing->earlier, &summing->later);
        bool is_standing = report->fields & FIELDS_GAUGE && stands(reports, count, at, summing->coverage->moment_ms);
        summing->coverage->standing += is_standing;
        add_whole(summing, &summing->later,
                  FIELDS_MINIMUM | FIELDS_MAXIMUM | (is_whole ? FIELDS_COUNTER : 0) | (is_standing ? FIELDS_GAUGE : 0));
        FOR_EACH_FIELD (field, is_whole ? 0 : report->fields & FIELDS_COUNTER)
            add_growth(summing, field);
        if (report->cumulative) {
            struct spread used = summing->earlier;
            summing->earlier = summing->later;
            summing->later = used;
        }
    }
    return true;
}

/* A peak lies between two reports and counts in no sum, unless there is nothing else to show. */
static void choose_reports(struct summing *summing, const struct local_reports *reports) {
    bool only_peaks = true;
    for (size_t i = 0; i < reports->items.len; i++)
        only_peaks &= reports->items.at[i].peak;
    for (size_t i = 0; i < reports->items.len; i++)
        if (only_peaks || !reports->items.at[i].peak)
            summing->order[summing->count++] = &reports->items.at[i];
    qsort((void *)summing->order, summing->count, sizeof *summing->order, compare_by_sequence);
}

static void cover(struct summing *summing) {
    struct coverage *coverage = summing->coverage;
    int64_t now_ms = time_now_ms();
    *coverage = (struct coverage){.profiles = summing->count, .first_ms = INT64_MAX, .moment_ms = TIME_NONE};
    for (size_t i = 0; i < summing->count; i++) {
        report_ref report = summing->order[i];
        coverage->first_ms = MIN(coverage->first_ms, report->time_ms);
        coverage->last_ms = MAX(coverage->last_ms, report->time_ms);
        coverage->fields |= report->fields;
        coverage->sources |= SOURCE_BIT(report->source);
        if (report->fields & FIELDS_GAUGE)
            coverage->moment_ms = moment_choose(coverage->moment_ms, report->time_ms, now_ms);
    }
}

static bool add_processes(struct summing *summing, struct err *err) {
    if (!profile_extend(summing->sum, summing->coverage->fields, err))
        return false;
    for (size_t first = 0, end = 0; first < summing->count; first = end) {
        while (end < summing->count && summing->order[end]->process == summing->order[first]->process)
            end++;
        if (!add_process(summing, summing->order + first, end - first, err))
            return false;
    }
    return true;
}

bool local_reports_sum(const struct local_reports *reports, enum select_mode mode, uint64_t long_run_ms,
                       struct local_sum *out, struct err *err) {
    if (!reports->items.len)
        return true;
    size_t stacks = stack_table_count(&out->profile.stacks);
    SCOPED(summing_deinit) struct summing summing = {.sum = &out->profile,
                                                     .coverage = &out->coverage,
                                                     .mode = mode,
                                                     .long_run_ms = long_run_ms,
                                                     .runs = &out->runs,
                                                     .spill = &reports->spill};
    summing.order = (report_ref *)calloc(reports->items.len, sizeof *summing.order);
    summing.earlier.stacks = calloc(stacks + 1, sizeof(uint32_t));
    summing.later.stacks = calloc(stacks + 1, sizeof(uint32_t));
    if (!summing.order || !summing.earlier.stacks || !summing.later.stacks)
        return err_nomem(err);
    choose_reports(&summing, reports);
    cover(&summing);
    FOR_EACH_FIELD (field, out->coverage.fields) {
        summing.earlier.columns[field] = calloc(stacks + 1, sizeof(uint64_t));
        summing.later.columns[field] = calloc(stacks + 1, sizeof(uint64_t));
        if (!summing.earlier.columns[field] || !summing.later.columns[field])
            return err_nomem(err);
    }
    if (!runs_add_seen(&out->runs, &reports->runs, err) || !add_processes(&summing, err))
        return false;
    struct coverage unused = out->coverage;
    summing.sum = &out->runs.long_ones;
    summing.coverage = &unused;
    summing.only_long = true;
    return !out->runs.has_long || !out->runs.has_short ||
           (stack_table_copy(&summing.sum->stacks, &out->profile.stacks, err) && add_processes(&summing, err));
}
