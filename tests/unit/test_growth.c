/* The leak finder, on plain cases and on generated histories. The rates that it prints are those of docs/leaks.md. */
#include "lib/base/times.h"
#include "lib/base/vec.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/histories.h"

#include <math.h>

enum { SERVICE_STACKS = 30, FEWEST_REPORTS = 30, MOST_REPORTS = 10000 };

static size_t rounds(size_t in_a_long_run) {
    return getenv("MEMPROFD_LONG") ? in_a_long_run : in_a_long_run / 100;
}

/* As the search does it: the first look, and then the whole history. */
static bool examine(const struct history *history, struct growth *out) {
    double probes[GROWTH_PROBES];
    for (size_t i = 0; i < GROWTH_PROBES; i++)
        probes[i] = history->points[growth_probe(history->count, i)].bytes;
    return growth_is_suspect(probes, &history->points[history->count - 1]) &&
           growth_find(history->points, history->count, out);
}

/* One stack of a service. It has the shape in `affected` of the processes, and in the others it does not grow. */
struct stack_case {
    enum shape shape;
    enum profiler profiler;
    double strength;
    size_t affected, processes;
};

static bool is_reported(uint64_t *seed, struct stack_case c) {
    uint64_t kind = random_next(seed);
    size_t reports = (size_t)random_scale(seed, FEWEST_REPORTS, MOST_REPORTS), growing = 0;
    bool alike = random_below(seed, 2);
    for (size_t process = 0; process < c.affected; process++) {
        struct history history;
        struct growth growth;
        history_make(alike ? kind : random_next(seed), seed, c.shape, c.profiler, reports, c.strength, &history);
        if (examine(&history, &growth) && growth_convinces(&growth, ++growing, c.processes))
            return true;
    }
    return false;
}

struct trial {
    double weakest, strongest;
    size_t affected, processes;
};

static double percent_found(uint64_t *seed, enum shape shape, struct trial trial) {
    size_t found = 0, leaks = rounds(6000);
    for (size_t i = 0; i < leaks; i++) {
        double strength = random_scale(seed, trial.weakest, trial.strongest);
        found += is_reported(seed,
                             (struct stack_case){shape, i % PROFILER_COUNT, strength, trial.affected, trial.processes});
    }
    return 100.0 * (double)found / (double)leaks;
}

static void finds_leaks_of_five_times_their_noise_and_more(void **state) {
    (void)state;
    static const struct {
        const char *title;
        struct trial trial;
        double least_percent;
    } columns[] = {
        {"5-100", {5, 100, 1, 1}, 95},       {"5-10", {5, 10, 1, 1}, 80},         {"10-100", {10, 100, 1, 1}, 99},
        {"5-10 in 10", {5, 10, 10, 10}, 90}, {"5-100 1/50", {5, 100, 1, 50}, 75}, {"20-100 1/50", {20, 100, 1, 50}, 97},
    };
    uint64_t seed = 2026;
    double means[COUNT_OF(columns)] = {0};
    print_message("%-22s", "found, by noise");
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        print_message(" %11s", columns[i].title);
    for (enum shape shape = HARMLESS_SHAPES; shape < SHAPE_COUNT; shape++) {
        print_message("\n%-22s", shape_names[shape]);
        for (size_t i = 0; i < COUNT_OF(columns); i++) {
            double found = percent_found(&seed, shape, columns[i].trial);
            print_message(" %10.1f%%", found);
            means[i] += found / (SHAPE_COUNT - HARMLESS_SHAPES);
        }
    }
    print_message("\n%-22s", "all");
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        print_message(" %10.1f%%", means[i]);
    print_message("\n");
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        assert_true(means[i] >= columns[i].least_percent);
}

static void raises_false_alarms_in_few_services(void **state) {
    (void)state;
    static const size_t sizes[] = {1, 2, 10, 50};
    uint64_t seed = 2027;
    size_t all_alarms = 0, all_services = 0;
    for (size_t size = 0; size < COUNT_OF(sizes); size++) {
        size_t processes = sizes[size], alarms = 0, services = rounds(processes > 2 ? 20000 / processes : 8000);
        for (size_t i = 0; i < services; i++) {
            bool alarmed = false;
            for (size_t stack = 0; stack < SERVICE_STACKS; stack++)
                alarmed |= is_reported(&seed, (struct stack_case){random_below(&seed, HARMLESS_SHAPES),
                                                                  i % PROFILER_COUNT, 0, processes, processes});
            alarms += alarmed;
        }
        print_message("false alarms in %zu of %zu services of %zu processes\n", alarms, services, processes);
        all_alarms += alarms;
        all_services += services;
    }
    assert_true(all_alarms * 100 < all_services);
}

static struct history history_of(size_t reports, double (*bytes_at)(size_t minute, size_t parameter),
                                 size_t parameter) {
    struct history history = {.count = reports < GROWTH_MAX_POINTS ? reports : GROWTH_MAX_POINTS};
    for (size_t i = 0; i < history.count; i++) {
        size_t minute = growth_pick(reports, history.count, i);
        double bytes = bytes_at(minute, parameter);
        history.points[i] = (struct growth_point){(int64_t)minute * MINUTE_MS, bytes, bytes / 100, 0, -1};
    }
    return history;
}

static double leak_from(size_t minute, size_t onset) {
    return 5e6 + (minute > onset ? 1e5 * (double)(minute - onset) : 0);
}

static double sawtooth(size_t minute, size_t period) {
    return 1e6 * (double)(minute % period);
}

static void tells_when_a_leak_began_and_how_fast_it_is(void **state) {
    (void)state;
    for (size_t onset = 0; onset <= 90; onset += 15) {
        struct history history = history_of(101, leak_from, onset);
        struct growth growth;
        assert_true(growth_find(history.points, history.count, &growth));
        assert_int_equal(growth.first, onset);
        assert_int_equal(llround(growth.bytes), 100000 * (100 - onset));
        assert_int_equal(llround(growth.bytes_per_hour), 6000000);
        assert_true(growth.steadiness == 1);
    }
}

static void falls_in_step_with_no_sawtooth(void **state) {
    (void)state;
    static const size_t lengths[] = {13, 50, 128, 1281};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        for (size_t period = 2; period < lengths[i]; period++) {
            struct history history = history_of(lengths[i], sawtooth, period);
            if (growth_find(history.points, history.count, &(struct growth){0}))
                fail_msg("a period of %zu in %zu reports is taken for a leak", period, lengths[i]);
        }
    }
}

static void tells_load_from_a_leak_by_the_ages(void **state) {
    (void)state;
    struct history history = history_of(61, leak_from, 0);
    history.points[60].age_ms = 30 * MINUTE_MS;
    assert_true(growth_find(history.points, history.count, &(struct growth){0}));
    history.points[60].age_ms = SECOND_MS;
    assert_false(growth_find(history.points, history.count, &(struct growth){0}));
    for (size_t i = 0; i < history.count; i++)
        history.points[i].objects = 1;
    assert_true(growth_find(history.points, history.count, &(struct growth){0})); /* one buffer, often moved */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tells_when_a_leak_began_and_how_fast_it_is),
        cmocka_unit_test(falls_in_step_with_no_sawtooth),
        cmocka_unit_test(tells_load_from_a_leak_by_the_ages),
        cmocka_unit_test(finds_leaks_of_five_times_their_noise_and_more),
        cmocka_unit_test(raises_false_alarms_in_few_services),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
