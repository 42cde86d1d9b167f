/* Random fleets, sent in random order and then deleted, expired and folded, against a naive model of
 * docs/arithmetic.md that knows nothing of blocks, links, roll-ups or summaries. */
#include "lib/store/block.h"
#include "tests/unit/support/made_store.h"

#include <stdio.h>
#include <sys/param.h>

enum { STACKS = 12, PROCESSES = 14, MOST_REPORTS = 60, REPORTS = PROCESSES * MOST_REPORTS, BATCH = 24 };

typedef unsigned __int128 uint128_t;

struct report {
    struct made_dump dump;
    struct made_row rows[STACKS];
    size_t process;
    enum { UNSENT, STORED, EXPIRED, DELETED } state;
    bool below_expired; /* it came with a lower sequence number than an expired report */
    int64_t id;
    const struct report *base;
    int64_t end_ms;
};

struct world {
    uint64_t random;
    struct made_store made;
    char names[PROCESSES][8];
    struct report reports[REPORTS];
    size_t count;
    int64_t span_ms;
    bool coarse;
};

static uint64_t below(struct world *world, uint64_t bound) {
    return random_below(&world->random, bound);
}

static bool one_in(struct world *world, uint64_t count) {
    return below(world, count) == 0;
}

/* Counters mostly rise, a stack may fall or be left out, and now and then a value is near the limit of 64 bits. */
static void invent_rows(struct world *world, struct report *report, uint64_t counters[STACKS][STORED_FIELD_COUNT]) {
    report->dump.rows = report->rows;
    for (uint32_t stack = 0; stack < STACKS; stack++) {
        struct made_row row = {.stack = stack};
        bool blank = one_in(world, 10);
        FOR_EACH_FIELD (field, blank ? 0 : report->dump.fields) {
            row.values[field] = one_in(world, 3000) ? UINT64_MAX - below(world, 9) : below(world, 1000);
            if (report->dump.cumulative && field < FIELD_MIN_ACCESSES && !(FIELD_BIT(field) & FIELDS_INUSE))
                row.values[field] = counters[stack][field] += below(world, 1000);
        }
        if (!(blank && report->dump.cumulative && !one_in(world, 8)) && !one_in(world, 40))
            report->rows[report->dump.row_count++] = row;
    }
}

static void invent_process(struct world *world, size_t process) {
    static const struct made_dump kinds[] = {
        {.source = SOURCE_MEMPROF_RAW, .fields = FIELDS_MEMPROF},
        {.source = SOURCE_MEMPROF_IMPORT, .fields = FIELDS_CLANG},
        {.source = SOURCE_MEMPROF_AGENT, .fields = FIELDS_STORED, .cumulative = true},
        {.source = SOURCE_MEMPROF_AGENT, .fields = FIELDS_STORED, .cumulative = true},
        {.source = SOURCE_JEMALLOC, .fields = FIELDS_ALLOC | FIELDS_INUSE, .cumulative = true},
        {.source = SOURCE_JEMALLOC, .fields = FIELDS_ALLOC | FIELDS_INUSE, .cumulative = true},
        {.source = SOURCE_PPROF, .fields = FIELDS_INUSE},
    };
    static const char *const versions[] = {"version=1", "version=2", NULL};
    const int64_t gaps_ms[] = {1, SECOND_MS, MINUTE_MS, 10 * MINUTE_MS, world->span_ms / MOST_REPORTS};
    struct made_dump dump = kinds[below(world, COUNT_OF(kinds))];
    uint64_t counters[STACKS][STORED_FIELD_COUNT] = {0};
    int64_t gap_ms = gaps_ms[below(world, COUNT_OF(gaps_ms))];
    bool regular = one_in(world, 2);
    bool many = one_in(world, 8); /* stands for many processes that report once each */
    snprintf(world->names[process], sizeof world->names[process], "p%zu", process);
    dump.process = many ? NULL : world->names[process];
    dump.service = one_in(world, 5) ? "mail" : "shop";
    dump.build = (uint8_t)one_in(world, 5);
    dump.labels[0] = versions[below(world, COUNT_OF(versions))];
    dump.labels[1] = one_in(world, 2) ? "zone=a" : "zone=b";
    dump.has_sequence = one_in(world, 2);
    dump.interval_ms = one_in(world, 2) ? gap_ms : 0;
    dump.time_ms = MADE_EPOCH_MS + (int64_t)below(world, (uint64_t)world->span_ms / 2);
    for (size_t left = MOST_REPORTS - below(world, MOST_REPORTS / 2); left-- > 0;) {
        if (one_in(world, 50))
            memset(counters, 0, sizeof counters);
        if (one_in(world, 200))
            dump.sequence = 0;
        if (one_in(world, 60))
            dump.labels[0] = versions[below(world, COUNT_OF(versions))];
        dump.sequence++;
        dump.position = world->count;
        dump.time_ms += regular ? gap_ms : (int64_t)below(world, 3 * (uint64_t)gap_ms) - (gap_ms / 8);
        dump.exiting = left == 0 && one_in(world, 2);
        struct report *report = &world->reports[world->count++];
        *report = (struct report){.dump = dump, .process = many ? PROCESSES + world->count : process};
        invent_rows(world, report, counters);
    }
}

static uint64_t value_of(const struct report *report, uint32_t stack, enum field field) {
    for (size_t i = 0; report && i < report->dump.row_count; i++)
        if (report->rows[i].stack == stack)
            return report->rows[i].values[field];
    return 0;
}

static uint64_t total_of(const struct report *report, enum field field) {
    uint64_t total = 0;
    for (size_t i = 0; i < report->dump.row_count; i++)
        total = add_saturating(total, report->rows[i].values[field]);
    return total;
}

static bool are_siblings(const struct report *a, const struct report *b) {
    return a->process == b->process && a != b && (b->state == STORED || b->state == EXPIRED);
}

static bool is_by_sequence(const struct world *world, const struct report *report) {
    uint64_t seen = report->dump.has_sequence && !report->below_expired ? UINT64_C(1) << report->dump.sequence : 0;
    for (const struct report *other = world->reports; seen && other < world->reports + world->count; other++)
        if (are_siblings(report, other))
            seen = other->below_expired || seen >> other->dump.sequence & 1
                       ? 0
                       : seen | UINT64_C(1) << other->dump.sequence;
    return seen;
}

static bool is_before(const struct report *a, const struct report *b, bool by_sequence) {
    if (!by_sequence && a->dump.time_ms != b->dump.time_ms)
        return a->dump.time_ms < b->dump.time_ms;
    if (a->dump.has_sequence && a->dump.sequence != b->dump.sequence)
        return a->dump.sequence < b->dump.sequence;
    return a->dump.position < b->dump.position;
}

static void link_report(const struct world *world, struct report *report) {
    const struct made_dump *dump = &report->dump;
    const struct report *before = NULL;
    bool by_sequence = is_by_sequence(world, report);
    int64_t next_ms = INT64_MAX;
    for (const struct report *other = world->reports; other < world->reports + world->count; other++) {
        if (!are_siblings(report, other))
            continue;
        if (!is_before(other, report, by_sequence))
            next_ms = MIN(next_ms, other->dump.time_ms);
        else if (!before || is_before(before, other, by_sequence))
            before = other;
    }
    int64_t stands_ms = before ? 2 * MAX(dump->time_ms - before->dump.time_ms, MINUTE_MS) : 15 * MINUTE_MS;
    stands_ms = dump->interval_ms ? 2 * dump->interval_ms : stands_ms;
    report->end_ms = MIN(dump->time_ms + (dump->exiting || !(dump->fields & FIELDS_INUSE) ? 0 : stands_ms), next_ms);
    bool grew = before && total_of(report, FIELD_ALLOC_BYTES) >= total_of(before, FIELD_ALLOC_BYTES);
    report->base = dump->cumulative && grew ? before : NULL;
}

static bool matches(const struct report *report, const struct selection *selection) {
    struct label labels[2];
    size_t count = 0;
    if (report->dump.labels[0])
        labels[count++] = (struct label){"version", strchr(report->dump.labels[0], '=') + 1};
    labels[count++] = (struct label){"zone", strchr(report->dump.labels[1], '=') + 1};
    bool labels_match;
    struct err err;
    assert_ok(selection_match_labels(selection, labels, count, &labels_match, &err));
    return report->state == STORED && (!selection->service || strcmp(selection->service, report->dump.service) == 0) &&
           (!selection->process || selection->process == report->dump.process) &&
           (!selection->sources || selection->sources & SOURCE_BIT(report->dump.source)) && labels_match;
}

static int64_t until_of(const struct selection *selection) {
    return selection->until_ms == TIME_NONE ? INT64_MAX : selection->until_ms;
}

static bool is_selected(const struct report *report, const struct selection *selection) {
    return matches(report, selection) && report->dump.time_ms >= selection->since_ms &&
           report->dump.time_ms < until_of(selection);
}

struct answer {
    uint64_t profiles, processes;
    int64_t first_ms, last_ms, stood_ms;
    field_set fields;
    source_set sources;
    bool present[STACKS];
    uint64_t values[STACKS][STORED_FIELD_COUNT];
    uint128_t weighted[STACKS + 1][FIELD_INUSE_BYTES + 1]; /* the last row is for the reports' totals */
    int64_t duration_ms;
};

static uint64_t average(uint128_t weighted, int64_t duration_ms) {
    return duration_ms ? (uint64_t)MIN(((2 * weighted) + duration_ms) / (2 * (uint128_t)duration_ms), UINT64_MAX) : 0;
}

static bool has_later_totals(const struct world *world, const struct report *report,
                             const struct selection *selection) {
    bool by_sequence = is_by_sequence(world, report);
    for (const struct report *other = world->reports; other < world->reports + world->count; other++)
        if (are_siblings(report, other) && is_selected(other, selection) && is_before(report, other, by_sequence))
            return true;
    return false;
}

static void count_report(struct answer *answer, const struct report *report, const struct report *base,
                         field_set fields) {
    for (size_t i = 0; i < report->dump.row_count; i++) {
        uint32_t stack = report->rows[i].stack;
        FOR_EACH_FIELD (field, fields & report->dump.fields & ~FIELDS_INUSE) {
            uint64_t value = report->rows[i].values[field];
            value -= field < FIELD_MIN_ACCESSES ? MIN(value, value_of(base, stack, field)) : 0;
            answer->values[stack][field] = field_combine(field, answer->values[stack][field], value);
            answer->present[stack] = true;
        }
    }
}

static int compare_times(const void *left, const void *right) {
    int64_t difference =
        (*(const struct report *const *)left)->dump.time_ms - (*(const struct report *const *)right)->dump.time_ms;
    return (difference > 0) - (difference < 0);
}

static void weigh_reports(const struct world *world, const struct selection *selection, int64_t since_ms,
                          int64_t until_ms, field_set fields, struct answer *answer) {
    const struct report *standing[REPORTS];
    size_t count = 0;
    for (const struct report *report = world->reports; report < world->reports + world->count; report++)
        if (MAX(report->dump.time_ms, since_ms) < MIN(report->end_ms, until_ms) && matches(report, selection))
            standing[count++] = report;
    qsort(standing, count, sizeof(void *), compare_times);
    int64_t covered_ms = since_ms;
    for (size_t at = 0; at < count; at++) {
        const struct report *report = standing[at];
        int64_t end_ms = MIN(report->end_ms, until_ms);
        uint128_t weight = (uint64_t)(end_ms - MAX(report->dump.time_ms, since_ms));
        answer->duration_ms += MAX(end_ms - MAX(report->dump.time_ms, covered_ms), 0);
        covered_ms = MAX(covered_ms, end_ms);
        answer->stood_ms += (int64_t)weight;
        answer->fields |= FIELDS_INUSE;
        answer->sources |= SOURCE_BIT(report->dump.source);
        FOR_EACH_FIELD (field, fields & FIELDS_INUSE) {
            answer->weighted[STACKS][field] += weight * total_of(report, field);
            for (size_t i = 0; i < report->dump.row_count; i++) {
                answer->weighted[report->rows[i].stack][field] += weight * report->rows[i].values[field];
                answer->present[report->rows[i].stack] = true;
            }
        }
    }
}

static struct answer model_answer(const struct world *world, const struct selection *selection, enum select_mode mode,
                                  field_set fields) {
    struct answer answer = {.first_ms = TIME_NONE, .last_ms = TIME_NONE};
    size_t last_process = SIZE_MAX; /* the reports of one lie together */
    int64_t moment_ms = 0;
    for (size_t stack = 0; stack < STACKS; stack++)
        FOR_EACH_FIELD (field, FIELDS_STORED)
            answer.values[stack][field] = field_identity(field);
    for (const struct report *report = world->reports; report < world->reports + world->count; report++) {
        if (!is_selected(report, selection))
            continue;
        answer.first_ms = answer.profiles++ ? MIN(answer.first_ms, report->dump.time_ms) : report->dump.time_ms;
        answer.last_ms = MAX(answer.last_ms, report->dump.time_ms);
        answer.processes += report->process != last_process;
        last_process = report->process;
        answer.sources |= SOURCE_BIT(report->dump.source);
        answer.fields |= report->dump.fields;
        if (report->dump.fields & FIELDS_INUSE)
            moment_ms = MAX(moment_ms, report->dump.time_ms);
        if (mode == SELECT_FOR_QUERY)
            count_report(&answer, report, report->base, fields);
        else if (!report->dump.cumulative || !has_later_totals(world, report, selection))
            count_report(&answer, report, NULL, fields);
    }
    if (selection->since_ms == TIME_NONE && selection->until_ms == TIME_NONE)
        weigh_reports(world, selection, moment_ms, moment_ms + 1, fields, &answer);
    else
        weigh_reports(world, selection, selection->since_ms, until_of(selection), fields, &answer);
    for (size_t stack = 0; stack < STACKS; stack++)
        FOR_EACH_FIELD (field, FIELDS_INUSE)
            answer.values[stack][field] = average(answer.weighted[stack][field], answer.duration_ms);
    return answer;
}

static int64_t invent_time(struct world *world) {
    const int64_t grids_ms[] = {HOUR_MS, 1, 1, MINUTE_MS, DAY_MS};
    int64_t time_ms = world->reports[below(world, world->count)].dump.time_ms + (int64_t)below(world, 3) - 1;
    return time_ms - (time_ms % grids_ms[world->coarse ? 0 : below(world, COUNT_OF(grids_ms))]);
}

static struct selection invent_selection(struct world *world) {
    static const char *const filters[] = {"version=1", "version!=1", "version=", "zone=a", "version=~1|2", "zone!~a"};
    struct selection selection = SELECTION_INIT;
    struct err err;
    selection.service = one_in(world, 3) ? NULL : "shop";
    selection.process = !world->coarse && one_in(world, 6) ? world->names[below(world, PROCESSES)] : NULL;
    selection.since_ms = one_in(world, 2) ? invent_time(world) : world->coarse ? MADE_EPOCH_MS - DAY_MS : TIME_NONE;
    selection.until_ms = one_in(world, 2) ? invent_time(world) : TIME_NONE;
    if (until_of(&selection) <= selection.since_ms)
        selection.until_ms = selection.since_ms + HOUR_MS;
    while (one_in(world, 3))
        assert_ok(selection_add_where(&selection, filters[below(world, COUNT_OF(filters))], &err));
    return selection;
}

static void check_coverage(const struct world *world, const struct coverage *got, const struct answer *want) {
    assert_int_equal(got->profiles, want->profiles);
    assert_int_equal(got->fields, want->fields);
    assert_int_equal(got->sources, want->sources);
    assert_int_equal(got->first_ms, want->first_ms);
    assert_int_equal(got->last_ms, want->last_ms);
    assert_true(got->standing == (want->duration_ms ? (double)want->stood_ms / (double)want->duration_ms : 0));
    assert_true(world->coarse || !got->coarse);
    if (!got->coarse)
        assert_int_equal(got->processes, want->processes);
}

static void check_select(struct world *world) {
    static const field_set field_sets[] = {FIELDS_STORED, FIELDS_CLANG, FIELD_BIT(FIELD_INUSE_BYTES),
                                           FIELD_BIT(FIELD_ALLOC_BYTES), FIELD_BIT(FIELD_MAX_DENSITY)};
    SCOPED(selection_deinit) struct selection selection = invent_selection(world);
    field_set fields = field_sets[below(world, COUNT_OF(field_sets))];
    bool totals_kept = !world->coarse || selection.until_ms == TIME_NONE;
    enum select_mode mode = totals_kept && one_in(world, 4) ? SELECT_FOR_COMPILER : SELECT_FOR_QUERY;
    struct coverage coverage;
    selection.sources = one_in(world, 8) ? SOURCES_MEMPROF : 0;
    SCOPED(profile_deinit) struct profile got = made_store_select(&world->made, &selection, mode, fields, &coverage);
    selection.sources = mode == SELECT_FOR_COMPILER ? SOURCES_MEMPROF : selection.sources;
    struct answer want = model_answer(world, &selection, mode, fields);
    check_coverage(world, &coverage, &want);
    assert_int_equal(got.fields, want.fields & fields);
    size_t present = 0;
    for (size_t stack = 0; stack < STACKS; stack++)
        present += want.present[stack];
    assert_int_equal(got.rows, present);
    for (size_t id = 0; id < got.rows; id++) {
        uint32_t stack = made_stack_number(&got, id);
        assert_true(want.present[stack]);
        FOR_EACH_FIELD (field, got.fields)
            assert_int_equal(got.columns[field][id], want.values[stack][field]);
    }
}

struct series_check {
    struct world *world;
    struct selection *selection;
    int64_t step_ms;
    uint64_t profiles;
};

static bool check_point(void *context, const struct series_point *point, struct err *err) {
    struct series_check *check = context;
    struct selection *whole = check->selection;
    if (!selection_add_match(whole, "version", MATCH_EQUAL, point->group, err))
        return false;
    struct selection step = *whole;
    whole->matches.len--;
    step.since_ms = MAX(whole->since_ms, point->start_ms);
    step.until_ms = MIN(until_of(whole), point->start_ms + check->step_ms);
    struct answer want = model_answer(check->world, &step, SELECT_FOR_QUERY, FIELDS_ALLOC | FIELDS_INUSE);
    uint64_t allocated = 0;
    for (size_t stack = 0; stack < STACKS; stack++)
        allocated = add_saturating(allocated, want.values[stack][FIELD_ALLOC_BYTES]);
    assert_int_equal(point->totals[FIELD_ALLOC_BYTES], allocated);
    assert_int_equal(point->totals[FIELD_INUSE_BYTES],
                     average(want.weighted[STACKS][FIELD_INUSE_BYTES], want.duration_ms));
    check->profiles += want.profiles;
    return true;
}

static void check_series(struct world *world) {
    SCOPED(selection_deinit) struct selection selection = invent_selection(world);
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    const int64_t steps_ms[] = {1 + (world->span_ms / 5), MAX(world->span_ms / 18, MINUTE_MS), 2 * HOUR_MS, DAY_MS};
    struct series_check check = {world, &selection, steps_ms[below(world, COUNT_OF(steps_ms))], 0};
    struct err err;
    assert_ok(store_reader_open(world->made.store, NULL, &reader, &err));
    assert_ok(store_series(reader, &selection, "version", check.step_ms, check_point, &check, &err));
    assert_int_equal(check.profiles, model_answer(world, &selection, SELECT_FOR_QUERY, 0).profiles);
}

static bool note_zone(void *profiles, const struct label_row *row, struct err *err) {
    (void)err;
    if (strcmp(row->key, "zone") == 0 && strcmp(row->value, "a") == 0)
        *(uint64_t *)profiles = row->profiles;
    return true;
}

static void check_labels(struct world *world) {
    SCOPED(selection_deinit) struct selection selection = invent_selection(world);
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    uint64_t profiles = 0;
    struct err err;
    assert_ok(store_reader_open(world->made.store, NULL, &reader, &err) &&
              store_list_labels(reader, &selection, note_zone, &profiles, &err) &&
              selection_add_where(&selection, "zone=a", &err));
    assert_int_equal(profiles, model_answer(world, &selection, SELECT_FOR_QUERY, 0).profiles);
}

static void check(struct world *world) {
    for (size_t i = 0; i < world->count; i++)
        if (world->reports[i].state == STORED)
            link_report(world, &world->reports[i]);
    for (int i = 0; i < 12; i++)
        check_select(world);
    check_series(world);
    check_labels(world);
}

static void note_stored(const struct world *world, struct report *report) {
    for (const struct report *other = world->reports; other < world->reports + world->count; other++)
        report->below_expired |= report->state != STORED && are_siblings(report, other) && other->state == EXPIRED &&
                                 report->dump.sequence < other->dump.sequence;
    report->state = STORED;
}

/* Sends, in random order and with repeats, about that share of the unsent reports from a period. */
static void send(struct world *world, unsigned percent, int64_t since_ms, int64_t until_ms) {
    struct report *chosen[REPORTS] = {0};
    size_t count = 0;
    struct err err;
    for (struct report *report = world->reports; report < world->reports + world->count; report++) {
        bool wanted =
            report->state == UNSENT ? below(world, 100) < percent : report->state == STORED && one_in(world, 30);
        if (wanted && report->dump.time_ms >= since_ms && report->dump.time_ms < until_ms) {
            size_t at = below(world, ++count);
            chosen[count - 1] = chosen[at];
            chosen[at] = report;
        }
    }
    for (size_t first = 0; first < count; first += BATCH) {
        struct pending_dump *pending[BATCH];
        size_t batch = MIN(count - first, BATCH);
        for (size_t i = 0; i < batch; i++)
            assert_ok(made_dump_prepare(&world->made, &chosen[first + i]->dump, &pending[i], &err));
        if (one_in(world, 4))
            made_store_settle(&world->made, 0); /* a sweep may come between preparing and committing */
        ingest_commit(world->made.store, pending, batch);
        for (size_t i = 0; i < batch; i++) {
            struct receipt receipt;
            assert_ok(ingest_outcome(pending[i], &receipt, &err));
            assert_int_equal(receipt.repeat, chosen[first + i]->state == STORED);
            note_stored(world, chosen[first + i]);
            pending_dump_destroy(pending[i]);
        }
    }
}

static void delete_some(struct world *world) {
    SCOPED(selection_deinit) struct selection selection = invent_selection(world);
    struct err err;
    uint64_t deleted;
    selection.since_ms = invent_time(world);
    selection.until_ms = selection.since_ms + (world->coarse ? HOUR_MS : 1 + (int64_t)below(world, 20 * MINUTE_MS));
    assert_ok(store_delete(world->made.store, &selection, &deleted, &err));
    for (struct report *report = world->reports; report < world->reports + world->count; report++) {
        if (is_selected(report, &selection)) {
            report->state = one_in(world, 2) ? DELETED : UNSENT;
            deleted--;
        }
    }
    assert_int_equal(deleted, 0);
}

/* Answers are right before upkeep, in the midst of it and after it. */
static void settle_and_check(struct world *world) {
    check(world);
    assert_string_equal(made_store_problems(&world->made), "");
    made_store_settle(&world->made, (int64_t)below(world, SECOND_MS / 3));
    check(world);
    made_store_settle(&world->made, 10 * SECOND_MS);
    check(world);
    assert_string_equal(made_store_problems(&world->made), "");
}

static void set_limits(struct world *world, int64_t retention_ms, int64_t keep_detail_ms) {
    world->made.options.limits = (struct store_limits){.retention_ms = retention_ms, .keep_detail_ms = keep_detail_ms};
    store_set_limits(world->made.store, &world->made.options.limits);
}

/* The retention has some slack, so the oldest profile of each service is made to lie well before the cut. */
static void expire_before(struct world *world, int64_t cut_ms) {
    struct made_dump ancient = {.fields = FIELDS_ALLOC, .time_ms = MADE_EPOCH_MS - (20 * DAY_MS)};
    made_dump_push(&world->made, &ancient);
    ancient.service = "mail";
    made_dump_push(&world->made, &ancient);
    set_limits(world, made_now_ms - cut_ms, 0);
    made_store_settle(&world->made, 0);
    set_limits(world, 0, 0);
    for (struct report *report = world->reports; report < world->reports + world->count; report++)
        if (report->state == STORED && report->dump.time_ms < cut_ms)
            report->state = EXPIRED;
}

/* Returns whether the fleet was one that gets roll-ups and summaries. */
static bool run_seed(uint64_t seed) {
    print_message("MEMPROFD_SEED=%llu\n", (unsigned long long)seed);
    static const int64_t spans_ms[] = {10 * MINUTE_MS, 3 * HOUR_MS, DAY_MS, 6 * DAY_MS};
    SCOPED(free_scoped) struct world *world = calloc(1, sizeof *world);
    assert_non_null(world);
    world->random = seed;
    world->span_ms = spans_ms[seed % COUNT_OF(spans_ms)];
    world->made = made_store_create((struct store_limits){.cache_bytes = one_in(world, 3)});
    for (size_t process = 0; process < PROCESSES; process++)
        invent_process(world, process);

    for (int64_t part = 1; part <= 4; part++) {
        made_store_settle(&world->made, world->span_ms / 4);
        send(world, 80, 0, made_now_ms + MINUTE_MS);
        settle_and_check(world);
        delete_some(world);
        if (one_in(world, 3))
            made_store_reopen(&world->made);
    }
    made_store_settle(&world->made, world->span_ms + DAY_MS);
    int64_t cut_ms = MADE_EPOCH_MS + (world->span_ms / 5);
    send(world, 100, 0, cut_ms + (world->span_ms / 5));
    settle_and_check(world);
    bool cached =
        made_store_count(&world->made).rollups > 0 && made_store_sql(&world->made, "SELECT count(*) FROM summary") > 0;

    expire_before(world, cut_ms);
    settle_and_check(world);
    send(world, 100, cut_ms, INT64_MAX);
    settle_and_check(world);

    world->coarse = true;
    set_limits(world, 0, DAY_MS + (int64_t)below(world, (uint64_t)world->span_ms * 3 / 2) - HOUR_MS);
    settle_and_check(world);
    send(world, 0, cut_ms, INT64_MAX);
    expire_before(world, MADE_EPOCH_MS + (world->span_ms / 2 / HOUR_MS * HOUR_MS));
    settle_and_check(world);
    made_store_close(&world->made);
    return cached;
}

static void answers_equal_the_model(void **state) {
    (void)state;
    const char *chosen = getenv("MEMPROFD_SEED");
    if (chosen) {
        run_seed(strtoull(chosen, NULL, 10));
        return;
    }
    uint64_t count = getenv("MEMPROFD_LONG") ? 400 : 8;
    uint64_t cached = 0;
    for (uint64_t seed = 0; seed < count; seed++)
        cached += run_seed(seed);
    assert_in_range(cached, count - (count / 20), count);
    run_seed(280); /* a process's second life begins when the numbers of its first have expired */
    run_seed(464); /* its last totals are folded, with expired reports after them in sequence */
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(answers_equal_the_model)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
