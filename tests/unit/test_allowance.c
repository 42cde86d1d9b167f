#include "lib/base/allowance.h"
#include "tests/unit/support/check.h"

enum { LIMIT = 100, THREADS = 6, ROUNDS = 300 };

/* A loan that is already cancelled fails exactly where it would have waited. */
static void only_the_oldest_may_pass_the_limit(void **state) {
    (void)state;
    struct allowance allowance = ALLOWANCE_INIT;
    const atomic_bool cancelled = true;
    struct loan first = {.from = &allowance, .cancelled = &cancelled}, second = first, third = first, unused = first;
    struct err err;
    allowance_set_limit(&allowance, LIMIT);
    assert_ok(loan_raise(&first, 5000, &err) && loan_raise(&second, 60, &err) && loan_raise(&third, 40, &err));
    assert_refused(loan_raise(&third, 41, &err), ERR_CANCELLED, "waited for memory");
    assert_ok(loan_raise(&third, 10, &err) && loan_raise(&first, 9000, &err));
    assert_int_equal(allowance.lent_bytes, 9100);

    loan_end(&unused);
    loan_end(&first);
    assert_ok(loan_raise(&second, 5000, &err) && loan_raise(&third, LIMIT, &err));
    assert_refused(loan_raise(&third, LIMIT + 1, &err), ERR_CANCELLED, "waited for memory");
    allowance_set_limit(&allowance, LIMIT + 1);
    assert_ok(loan_raise(&third, LIMIT + 1, &err));
    loan_end(&third);
    loan_end(&second);
    assert_int_equal(allowance.lent_bytes, 0);
    assert_null(allowance.oldest);
}

struct borrower {
    struct allowance *allowance;
    uint64_t seed;
    size_t sound_rounds;
};

static bool is_within_limit(struct allowance *allowance) {
    pthread_mutex_lock(&allowance->lock);
    bool within = allowance->lent_bytes - allowance->oldest->bytes <= LIMIT;
    pthread_mutex_unlock(&allowance->lock);
    return within;
}

static void *borrow(void *context) {
    struct borrower *borrower = context;
    for (int round = 0; round < ROUNDS; round++) {
        SCOPED(loan_end) struct loan loan = {.from = borrower->allowance};
        struct err err;
        uint64_t bytes = 1 + random_below(&borrower->seed, LIMIT);
        borrower->sound_rounds += loan_raise(&loan, bytes, &err) && sched_yield() == 0 &&
                                  loan_raise(&loan, 2 * bytes, &err) && is_within_limit(loan.from);
    }
    return NULL;
}

static void growing_loans_never_deadlock(void **state) {
    (void)state;
    struct allowance allowance = ALLOWANCE_INIT;
    struct borrower borrowers[THREADS];
    pthread_t threads[THREADS];
    allowance_set_limit(&allowance, LIMIT);
    for (size_t i = 0; i < THREADS; i++) {
        borrowers[i] = (struct borrower){.allowance = &allowance, .seed = i + 1};
        assert_int_equal(pthread_create(&threads[i], NULL, borrow, &borrowers[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(borrowers[i].sound_rounds, ROUNDS);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_oldest_may_pass_the_limit),
        cmocka_unit_test(growing_loans_never_deadlock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
