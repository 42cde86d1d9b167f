#include "lib/base/allowance.h"

#include "lib/base/times.h"

enum { CANCEL_CHECK_MS = 50 };

void allowance_set_limit(struct allowance *allowance, uint64_t limit_bytes) {
    pthread_mutex_lock(&allowance->lock);
    allowance->limit_bytes = limit_bytes;
    pthread_cond_broadcast(&allowance->changed);
    pthread_mutex_unlock(&allowance->lock);
}

/* What points at the loan, or else the end of the list. */
static struct loan **find_link(const struct loan *loan) {
    struct loan **link = &loan->from->oldest;
    while (*link && *link != loan)
        link = &(*link)->younger;
    return link;
}

static bool can_grow(const struct loan *loan, uint64_t more_bytes) {
    const struct allowance *allowance = loan->from;
    return allowance->oldest == loan ||
           allowance->lent_bytes - allowance->oldest->bytes + more_bytes <= allowance->limit_bytes;
}

bool loan_raise(struct loan *loan, uint64_t bytes, struct err *err) {
    if (!loan || bytes <= loan->bytes)
        return true;
    struct allowance *allowance = loan->from;
    uint64_t more_bytes = bytes - loan->bytes;
    bool granted;
    pthread_mutex_lock(&allowance->lock);
    *find_link(loan) = loan;
    while (!(granted = can_grow(loan, more_bytes)) && !(loan->cancelled && *loan->cancelled))
        time_wait(&allowance->changed, &allowance->lock, time_monotonic_ms() + CANCEL_CHECK_MS);
    if (granted) {
        allowance->lent_bytes += more_bytes;
        loan->bytes = bytes;
    }
    pthread_mutex_unlock(&allowance->lock);
    return granted || err_set(err, ERR_CANCELLED, "cancelled while it waited for memory");
}

void loan_end(struct loan *loan) {
    struct allowance *allowance = loan->from;
    pthread_mutex_lock(&allowance->lock);
    *find_link(loan) = loan->younger;
    allowance->lent_bytes -= loan->bytes;
    pthread_cond_broadcast(&allowance->changed);
    pthread_mutex_unlock(&allowance->lock);
}
