#include "lib/base/memory_pool.h"

#include "lib/base/times.h"

enum { CANCEL_CHECK_MS = 50 };

void memory_pool_set_limit(struct memory_pool *pool, uint64_t limit_bytes) {
    pthread_mutex_lock(&pool->lock);
    pool->limit_bytes = limit_bytes;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

/* What points at the reservation, or else the end of the list. */
static struct reservation **find_link(const struct reservation *reservation) {
    struct reservation **link = &reservation->pool->oldest;
    while (*link && *link != reservation)
        link = &(*link)->younger;
    return link;
}

static bool can_grow(const struct reservation *reservation, uint64_t more_bytes) {
    const struct memory_pool *pool = reservation->pool;
    return pool->oldest == reservation || pool->reserved_bytes - pool->oldest->bytes + more_bytes <= pool->limit_bytes;
}

bool reservation_grow(struct reservation *reservation, uint64_t bytes, struct err *err) {
    if (!reservation || bytes <= reservation->bytes)
        return true;
    struct memory_pool *pool = reservation->pool;
    uint64_t more_bytes = bytes - reservation->bytes;
    bool granted;
    pthread_mutex_lock(&pool->lock);
    *find_link(reservation) = reservation;
    while (!(granted = can_grow(reservation, more_bytes)) && !(reservation->cancelled && *reservation->cancelled))
        time_wait(&pool->changed, &pool->lock, time_monotonic_ms() + CANCEL_CHECK_MS);
    if (granted) {
        pool->reserved_bytes += more_bytes;
        reservation->bytes = bytes;
    }
    pthread_mutex_unlock(&pool->lock);
    return granted || err_set(err, ERR_CANCELLED, "cancelled while it waited for memory");
}

void reservation_release(struct reservation *reservation) {
    struct memory_pool *pool = reservation->pool;
    pthread_mutex_lock(&pool->lock);
    *find_link(reservation) = reservation->younger;
    pool->reserved_bytes -= reservation->bytes;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}
