#include "lib/base/memory_pool.h"
#include "tests/unit/support/check.h"

enum { LIMIT = 100, THREADS = 6, ROUNDS = 300 };

/* A reservation that is already cancelled fails exactly where it would have waited. */
static void only_the_oldest_may_pass_the_limit(void **state) {
    (void)state;
    struct memory_pool pool = MEMORY_POOL_INIT;
    const atomic_bool cancelled = true;
    struct reservation first = {.pool = &pool, .cancelled = &cancelled}, second = first, third = first, unused = first;
    struct err err;
    memory_pool_set_limit(&pool, LIMIT);
    assert_ok(reservation_grow(&first, 5000, &err) && reservation_grow(&second, 60, &err) &&
              reservation_grow(&third, 40, &err));
    assert_refused(reservation_grow(&third, 41, &err), ERR_CANCELLED, "waited for memory");
    assert_ok(reservation_grow(&third, 10, &err) && reservation_grow(&first, 9000, &err));
    assert_int_equal(pool.reserved_bytes, 9100);

    reservation_release(&unused);
    reservation_release(&first);
    assert_ok(reservation_grow(&second, 5000, &err) && reservation_grow(&third, LIMIT, &err));
    assert_refused(reservation_grow(&third, LIMIT + 1, &err), ERR_CANCELLED, "waited for memory");
    memory_pool_set_limit(&pool, LIMIT + 1);
    assert_ok(reservation_grow(&third, LIMIT + 1, &err));
    reservation_release(&third);
    reservation_release(&second);
    assert_int_equal(pool.reserved_bytes, 0);
    assert_null(pool.oldest);
}

struct consumer {
    struct memory_pool *pool;
    uint64_t seed;
    size_t sound_rounds;
};

static bool is_within_limit(struct memory_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    bool within = pool->reserved_bytes - pool->oldest->bytes <= LIMIT;
    pthread_mutex_unlock(&pool->lock);
    return within;
}

static void *borrow(void *context) {
    struct consumer *consumer = context;
    for (int round = 0; round < ROUNDS; round++) {
        SCOPED(reservation_release) struct reservation reservation = {.pool = consumer->pool};
        struct err err;
        uint64_t bytes = 1 + random_below(&consumer->seed, LIMIT);
        consumer->sound_rounds += reservation_grow(&reservation, bytes, &err) && sched_yield() == 0 &&
                                  reservation_grow(&reservation, 2 * bytes, &err) && is_within_limit(reservation.pool);
    }
    return NULL;
}

static void growing_reservations_never_deadlock(void **state) {
    (void)state;
    struct memory_pool pool = MEMORY_POOL_INIT;
    struct consumer consumers[THREADS];
    pthread_t threads[THREADS];
    memory_pool_set_limit(&pool, LIMIT);
    for (size_t i = 0; i < THREADS; i++) {
        consumers[i] = (struct consumer){.pool = &pool, .seed = i + 1};
        assert_int_equal(pthread_create(&threads[i], NULL, borrow, &consumers[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(consumers[i].sound_rounds, ROUNDS);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_oldest_may_pass_the_limit),
        cmocka_unit_test(growing_reservations_never_deadlock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
