/* Random fleets, sent in random order and then deleted, expired and downsampled, against the oracle. */
#include "lib/select/chart.h"
#include "tests/unit/support/oracle.h"

#include <stdio.h>

enum { PROCESSES = 12, MOST_REPORTS = 100, REPORTS = PROCESSES * (MOST_REPORTS + 1), BATCH = 24 };

struct world {
    uint64_t random;
    struct made_store made;
    char names[PROCESSES][8];
    struct oracle_report reports[REPORTS];
    struct oracle oracle;
    int64_t span_ms;
    bool coarse;
    bool lost_last_totals; /* they were deleted, and the totals before them may be downsampled */
    bool peaks_differ;     /* a peak has lost the report that it was measured from, or the other way round */
};

static const char *const hosts[] = {"north", "south", NULL};

#define FOR_EACH_OF(name, world)                                                                                       \
    for (struct oracle_report * (name) = (world)->reports; (name) < (world)->reports + (world)->oracle.count; (name)++)

static uint64_t below(struct world *world, uint64_t bound) {
    return random_below(&world->random, bound);
}

static bool one_in(struct world *world, uint64_t count) {
    return below(world, count) == 0;
}

#define ONE_OF(world, choices) (choices)[below(world, COUNT_OF(choices))]

/* Counters mostly rise, a stack may fall or be left out, and now and then a value is near the limit of 64 bits. */
static void invent_rows(struct world *world, struct oracle_report *report,
                        uint64_t counters[ORACLE_STACKS][FIELD_COUNT], bool tidy) {
    report->dump.rows = report->rows;
    for (uint32_t stack = 0; stack < ORACLE_STACKS; stack++) {
        struct made_row row = {.stack = stack};
        bool blank = !tidy && one_in(world, 30);
        FOR_EACH_FIELD (field, blank ? 0 : report->dump.fields) {
            row.values[field] = one_in(world, 20000) ? UINT64_MAX - below(world, 9) : below(world, 1000);
            if (report->dump.cumulative && FIELD_BIT(field) & FIELDS_COUNTER)
                row.values[field] =
                    (counters[stack][field] += below(world, 1000)) / (!tidy && one_in(world, 200) ? 2 : 1);
        }
        if (tidy || !one_in(world, 40))
            report->rows[report->dump.row_count++] = row;
    }
}

static void invent_process(struct world *world, size_t process) {
    static const struct made_dump kinds[] = {
        {.source = SOURCE_MEMPROF_RAW, .fields = FIELDS_MEMPROF},
        {.source = SOURCE_MEMPROF_IMPORT, .fields = FIELDS_CLANG},
        {.source = SOURCE_MEMPROF_AGENT, .fields = FIELDS_MEMPROF | FIELDS_INUSE, .cumulative = true},
        {.source = SOURCE_SAMPLER, .fields = FIELDS_SUMMED, .cumulative = true, .memory.known = 1 << MEMORY_RESIDENT},
        {.source = SOURCE_JEMALLOC, .fields = FIELDS_ALLOC | FIELDS_INUSE, .cumulative = true},
        {.source = SOURCE_JEMALLOC, .fields = FIELDS_ALLOC | FIELDS_INUSE, .cumulative = true},
        {.source = SOURCE_PPROF, .fields = FIELDS_INUSE},
    };
    static const char *const versions[] = {"version=1", "version=2", "version=3", "version=4", "version=5", NULL};
    const int64_t gaps_ms[] = {1, SECOND_MS, MINUTE_MS, 5 * MINUTE_MS, world->span_ms / MOST_REPORTS};
    struct made_dump dump = ONE_OF(world, kinds);
    uint64_t counters[ORACLE_STACKS][FIELD_COUNT] = {0};
    int64_t gap_ms = ONE_OF(world, gaps_ms);
    bool tidy = one_in(world, 2);
    bool many = one_in(world, 6); /* stands for many processes that report once each */
    snprintf(world->names[process], sizeof world->names[process], "p%zu", process);
    dump.process = many ? NULL : world->names[process];
    dump.host = ONE_OF(world, hosts);
    dump.service = one_in(world, 6) ? "mail" : "shop";
    dump.labels[0] = ONE_OF(world, versions);
    dump.labels[1] = one_in(world, 3) ? "zone=b" : "zone=a";
    dump.has_sequence = one_in(world, 2);
    dump.interval_ms = one_in(world, 2) ? gap_ms : 0;
    dump.time_ms = MADE_EPOCH_MS + (int64_t)below(world, (uint64_t)world->span_ms / 2);
    for (size_t left = MOST_REPORTS - below(world, MOST_REPORTS * 2 / 3); left-- > 0;) {
        if (one_in(world, 80))
            memset(counters, 0, sizeof counters);
        dump.build ^= one_in(world, 100);
        dump.sequence = one_in(world, 300) ? 1 : dump.sequence + 1;
        if (one_in(world, many ? 2 : 60) && (many || dump.source != SOURCE_SAMPLER))
            dump.labels[0] = ONE_OF(world, versions);
        dump.position = world->oracle.count;
        dump.time_ms += tidy ? gap_ms : (int64_t)below(world, 3 * (uint64_t)gap_ms) - (gap_ms / 8);
        dump.end = (left == 0 || many) && one_in(world, 2) ? END_EXITED : END_NONE;
        dump.peak = dump.source == SOURCE_SAMPLER && !dump.end && one_in(world, 10);
        dump.memory.bytes[MEMORY_RESIDENT] = dump.memory.known ? below(world, 100000) : 0;
        struct oracle_report *report = &world->reports[world->oracle.count++];
        *report = (struct oracle_report){.dump = dump, .process = many ? PROCESSES + world->oracle.count : process};
        invent_rows(world, report, counters, tidy);
    }
    if (!many && one_in(world, 2))
        world->reports[world->oracle.count++] = (struct oracle_report){
            .dump = {dump.service, dump.process, .end = END_VANISHED, .time_ms = dump.time_ms + gap_ms},
            .process = process};
}

static int64_t invent_time(struct world *world) {
    const int64_t grids_ms[] = {HOUR_MS, 1, 1, MINUTE_MS, DAY_MS};
    int64_t time_ms = world->reports[below(world, world->oracle.count)].dump.time_ms + (int64_t)below(world, 3) - 1;
    return time_floor(time_ms, world->coarse ? HOUR_MS : ONE_OF(world, grids_ms));
}

static struct selection invent_selection(struct world *world) {
    static const char *const filters[] = {"version=1", "version!=1", "version=", "zone=a", "version=~1|2", "zone!~a"};
    struct selection selection = SELECTION_INIT;
    struct err err;
    selection.now_ms = made_now_ms;
    selection.service = one_in(world, 3) ? NULL : "shop";
    selection.process = !world->coarse && one_in(world, 8) ? ONE_OF(world, world->names) : NULL;
    selection.host = !world->coarse && one_in(world, 8) ? ONE_OF(world, hosts) : NULL;
    selection.since_ms = one_in(world, 2) ? invent_time(world) : world->coarse ? MADE_EPOCH_MS - DAY_MS : TIME_NONE;
    selection.until_ms = one_in(world, 2) ? invent_time(world) : TIME_NONE;
    if (selection.until_ms != TIME_NONE && selection.until_ms <= selection.since_ms)
        selection.until_ms = selection.since_ms + HOUR_MS;
    while (one_in(world, 3))
        assert_ok(selection_add_where(&selection, ONE_OF(world, filters), &err));
    return selection;
}

static void check_profile(const struct world *world, const struct profile *got, const struct coverage *coverage,
                          const struct oracle_answer *want, field_set fields) {
    uint64_t values[ORACLE_STACKS][FIELD_COUNT];
    assert_int_equal(coverage->profiles, want->profiles);
    assert_int_equal(coverage->fields, want->fields);
    assert_int_equal(coverage->sources, want->sources);
    assert_int_equal(coverage->first_ms, want->first_ms);
    assert_int_equal(coverage->last_ms, want->last_ms);
    assert_true(coverage->standing == want->standing);
    assert_true(coverage->coarse ? world->coarse : coverage->processes == want->processes);
    assert_int_equal(got->fields, want->fields & fields);
    FOR_EACH_FIELD (field, got->fields) {
        for (size_t stack = 0; stack < ORACLE_STACKS; stack++)
            values[stack][field] = field_identity(field);
        for (size_t row = 0; row < got->rows; row++)
            values[made_stack_number(got, row)][field] = got->columns[field][row];
        for (size_t stack = 0; stack < ORACLE_STACKS; stack++)
            assert_int_equal(values[stack][field], want->values[stack][field]);
    }
}

static void check_select(struct world *world) {
    static const field_set field_sets[] = {FIELDS_ALL, FIELDS_CLANG, FIELD_BIT(FIELD_INUSE_BYTES),
                                           FIELDS_ALLOC | FIELDS_GAUGE, FIELD_BIT(FIELD_MAX_DENSITY)};
    SCOPED(selection_deinit) struct selection selection = invent_selection(world);
    field_set fields = ONE_OF(world, field_sets);
    bool for_compiler =
        (!world->coarse || selection.until_ms == TIME_NONE) && one_in(world, 4) && !world->lost_last_totals;
    struct coverage coverage;
    selection.sources = one_in(world, 8) ? SOURCES_MEMPROF : 0;
    SCOPED(profile_deinit) struct profile got = made_store_select(
        &world->made, &selection, for_compiler ? SELECT_FOR_COMPILER : SELECT_FOR_QUERY, fields, &coverage);
    selection.sources = for_compiler ? SOURCES_MEMPROF : selection.sources;
    struct oracle_answer want = oracle_answer(&world->oracle, &selection, for_compiler);
    check_profile(world, &got, &coverage, &want, fields);
}

/* Each service is summed by itself, as on a shard of its own, and sent as bytes. */
static void check_shards(struct world *world) {
    static const char *const services[] = {"shop", "none", "mail"};
    SCOPED(selection_deinit) struct selection selection = invent_selection(world);
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    SCOPED(partial_deinit) struct partial all = {0};
    SCOPED(profile_deinit) struct profile got = {0};
    struct coverage coverage;
    struct err err;
    selection.service = NULL;
    struct oracle_answer want = oracle_answer(&world->oracle, &selection, false);
    assert_ok(store_reader_open(world->made.store, NULL, &reader, &err) &&
              store_cover(reader, &selection, &coverage, NULL, &err));
    selection.moment_ms = MAX(coverage.moment_ms, 0);
    for (size_t i = 0; i < COUNT_OF(services); i++) {
        SCOPED(partial_deinit) struct partial sent = {0}, received = {0};
        SCOPED(buf_deinit) struct buf bytes = {0};
        selection.service = services[i];
        assert_ok(store_sum(reader, &selection, SELECT_FOR_QUERY, FIELDS_ALL, NULL, &sent, &err));
        partial_write(&(struct coder){.out = &bytes}, &sent);
        struct coder c = coder_reading(buf_bytes(&bytes));
        assert_ok(partial_read(&c, &received, &err) && coder_end(&c, &err) && partial_add(&all, &received, &err));
    }
    partial_finish(&all, &got);
    check_profile(world, &got, &all.coverage, &want, FIELDS_ALL);
}

struct chart_check {
    struct world *world;
    struct selection *selection;
    bool by_version;
    int64_t step_ms;
    uint64_t profiles;
    bool has_maximums;
};

static bool check_point(void *context, const struct chart_point *point, struct err *err) {
    struct chart_check *check = context;
    struct selection *whole = check->selection;
    if (check->by_version && !selection_add_match(whole, "version", MATCH_EQUAL, point->group, err))
        return false;
    struct selection step = *whole;
    whole->matches.len -= check->by_version;
    step.since_ms = MAX(whole->since_ms, point->start_ms);
    step.until_ms = time_sooner(whole->until_ms, point->start_ms + check->step_ms);
    struct oracle_answer want = oracle_answer(&check->world->oracle, &step, false);
    uint64_t allocated = 0;
    for (size_t stack = 0; stack < ORACLE_STACKS; stack++)
        allocated = add_saturating(allocated, want.values[stack][FIELD_ALLOC_BYTES]);
    assert_int_equal(point->totals[FIELD_ALLOC_BYTES], allocated);
    assert_int_equal(point->totals[FIELD_INUSE_BYTES], want.mean_inuse_bytes);
    assert_int_equal(point->totals[TOTAL_OF_MEMORY(MEMORY_RESIDENT)], want.mean_resident_bytes);
    if (check->has_maximums && !check->world->peaks_differ)
        assert_int_equal(point->maximums[FIELD_INUSE_BYTES], oracle_maximum(&check->world->oracle, &step));
    check->profiles += want.profiles;
    return true;
}

static void check_chart(struct world *world) {
    SCOPED(selection_deinit) struct selection selection = invent_selection(world);
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    const int64_t steps_ms[] = {1 + (world->span_ms / 5), MAX(world->span_ms / 10, 10 * MINUTE_MS), DAY_MS};
    struct chart_check check = {world, &selection, one_in(world, 2), ONE_OF(world, steps_ms), 0, !one_in(world, 4)};
    struct chart_request request = {check.by_version ? GROUP_BY_LABELS : GROUP_BY_NOTHING, "version", check.step_ms,
                                    .fields = ~0U, .maximums = check.has_maximums ? FIELDS_INUSE : 0};
    struct err err;
    assert_ok(store_reader_open(world->made.store, NULL, &reader, &err) &&
              store_chart(reader, &selection, &request, check_point, &check, &err));
    assert_int_equal(check.profiles, oracle_answer(&world->oracle, &selection, false).profiles);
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
    assert_int_equal(profiles, oracle_answer(&world->oracle, &selection, false).profiles);
}

static void check(struct world *world) {
    for (int i = 0; i < 10; i++)
        check_select(world);
    check_shards(world);
    for (int i = 0; i < 3; i++)
        check_chart(world);
    check_labels(world);
}

static void commit(struct world *world, struct oracle_report *const *reports, size_t count) {
    struct pending_dump *pending[BATCH];
    struct err err;
    for (size_t i = 0; i < count; i++)
        assert_ok(made_dump_prepare(&world->made, &reports[i]->dump, &pending[i], &err));
    if (one_in(world, 4))
        made_store_settle(&world->made, 0); /* a sweep may come between preparing and committing */
    ingest_commit(world->made.store, pending, count);
    for (size_t i = 0; i < count; i++) {
        struct receipt receipt;
        assert_ok(ingest_outcome(pending[i], &receipt, &err));
        assert_true(!reports[i]->dump.fields || receipt.repeat == (reports[i]->state == ORACLE_STORED));
        reports[i]->state = ORACLE_STORED;
        pending_dump_destroy(pending[i]);
    }
}

/* Sends, in random order and with repeats, all that was deleted and about that share of the unsent reports that are not
 * far in the future. A store forgets the end of a process along with its last report, so markers are sent again. */
static void send(struct world *world, unsigned percent) {
    struct oracle_report *chosen[REPORTS] = {0};
    size_t count = 0;
    FOR_EACH_OF (report, world) {
        bool wanted = report->state == ORACLE_UNSENT
                          ? below(world, 100) < percent && report->dump.time_ms < made_now_ms + MINUTE_MS
                          : report->state == ORACLE_REMOVED || one_in(world, 30);
        if (wanted) {
            size_t at = below(world, ++count);
            chosen[count - 1] = chosen[at];
            chosen[at] = report;
        }
    }
    for (size_t first = 0; first < count; first += BATCH)
        commit(world, chosen + first, MIN(count - first, BATCH));
    FOR_EACH_OF (report, world)
        if (!report->dump.fields && report->state == ORACLE_STORED)
            commit(world, &report, 1);
    world->peaks_differ = false;
    oracle_update(&world->oracle);
}

/* Returns how many of them are profiles. */
static uint64_t note_removed(struct world *world, const struct selection *selection) {
    uint64_t profiles = 0;
    FOR_EACH_OF (report, world) {
        if (!oracle_selects(report, selection))
            continue;
        report->state = ORACLE_REMOVED;
        profiles += !report->dump.peak;
        world->lost_last_totals |= world->coarse && report->dump.source == SOURCE_MEMPROF_AGENT &&
                                   report->dump.process &&
                                   (!report->later_reports || report[1].dump.labels[0] != report->dump.labels[0]);
        world->peaks_differ |= report->dump.source == SOURCE_SAMPLER;
    }
    return profiles;
}

/* A lower number with a later time than a deleted report's would count as used again when it comes. The oracle does
 * not have that rule, so such a delete is left out. */
static bool splits_a_clock_step(struct world *world, const struct selection *selection) {
    FOR_EACH_OF (report, world)
        if (report > world->reports && report->dump.has_sequence && report[-1].process == report->process &&
            report[-1].dump.time_ms > report->dump.time_ms && report[-1].state != ORACLE_STORED &&
            oracle_selects(report, selection))
            return true;
    return false;
}

static void delete_some(struct world *world) {
    SCOPED(selection_deinit) struct selection selection = invent_selection(world);
    struct err err;
    uint64_t deleted;
    if (world->coarse || !one_in(world, 4)) {
        selection.since_ms = invent_time(world);
        selection.until_ms = selection.since_ms + (world->coarse ? HOUR_MS : 1 + (int64_t)below(world, 20 * MINUTE_MS));
    }
    if (splits_a_clock_step(world, &selection))
        return;
    assert_ok(store_delete(world->made.store, &selection, &deleted, &err));
    assert_int_equal(deleted, note_removed(world, &selection));
}

/* Answers are right before upkeep, in the midst of it and after it. */
static void settle_and_check(struct world *world) {
    struct err err;
    check(world);
    for (uint64_t steps = below(world, 20); steps-- > 0; made_now_ms += SECOND_MS / 5)
        assert_ok(store_maintain(world->made.store, made_now_ms, &(int64_t){0}, &err));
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
    note_removed(world, &(struct selection){.since_ms = TIME_NONE, .until_ms = cut_ms});
}

/* Returns whether the fleet was one that gets partials. */
static bool run_seed(uint64_t seed) {
    print_message("MEMPROFD_SEED=%llu\n", (unsigned long long)seed);
    static const int64_t spans_ms[] = {10 * MINUTE_MS, 3 * HOUR_MS, DAY_MS, 6 * DAY_MS};
    SCOPED(free_scoped) struct world *world = calloc(1, sizeof *world);
    assert_non_null(world);
    world->random = seed;
    world->oracle.reports = world->reports;
    world->span_ms = spans_ms[seed % COUNT_OF(spans_ms)];
    world->made = made_store_create((struct store_limits){.cache_bytes = one_in(world, 3)});
    for (size_t process = 0; process < PROCESSES; process++)
        invent_process(world, process);

    for (int part = 0; part < 3; part++) {
        made_store_settle(&world->made, world->span_ms / 3);
        send(world, 80);
        settle_and_check(world);
        delete_some(world);
        if (one_in(world, 2))
            settle_and_check(world);
        if (one_in(world, 3))
            made_store_reopen(&world->made);
    }
    made_store_settle(&world->made, (2 * world->span_ms) + DAY_MS);
    send(world, 100);
    settle_and_check(world);
    bool compacted = made_store_count(&world->made).partials > 0;

    expire_before(world, MADE_EPOCH_MS + (world->span_ms / 5));
    settle_and_check(world);
    world->coarse = true;
    set_limits(world, 0, DAY_MS + (int64_t)below(world, (uint64_t)world->span_ms * 5 / 2) - HOUR_MS);
    settle_and_check(world);
    delete_some(world);
    settle_and_check(world);
    expire_before(world, MADE_EPOCH_MS + time_floor(world->span_ms / 2, HOUR_MS));
    settle_and_check(world);
    made_store_close(&world->made);
    return compacted;
}

static void answers_equal_the_oracle(void **state) {
    (void)state;
    const char *chosen = getenv("MEMPROFD_SEED");
    if (chosen) {
        run_seed(strtoull(chosen, NULL, 10));
        return;
    }
    uint64_t count = getenv("MEMPROFD_LONG") ? 400 : 8, compacted = 0;
    for (uint64_t seed = 0; seed < count; seed++)
        compacted += run_seed(seed);
    assert_in_range(compacted, count - (count / 20), count);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(answers_equal_the_oracle)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
