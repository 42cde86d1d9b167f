#include "lib/runtime/sampler/spares.h"

#include "lib/runtime/sampler/table.h"

#include <linux/futex.h>

static struct sample_table spares;

bool spares_exist(void) {
    return spares.base;
}

bool spares_init(int fd) {
    struct sample_table made;
    if (!table_init(&made, table_limit_bytes((size_t)SPARE_PLACES * SPARE_BYTES), fd))
        return false;
    if (!table_make_usable(&made, sizeof(struct spare_claim[SPARE_PLACES]))) {
        table_deinit(&made);
        return false;
    }
    spares = made;
    return true;
}

static bool hold(struct spare_claim *claim) {
    pthread_mutexattr_t robust;
    uint32_t expected = SPARE_FREE;
    if (claim->state != SPARE_FREE ||
        !__atomic_compare_exchange_n(&claim->state, &expected, SPARE_TAKEN, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return false;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    return pthread_mutex_init(&claim->holder, &robust) == 0 && pthread_mutex_trylock(&claim->holder) == 0;
}

/* After a bare clone(), libc still has the parent's thread id, and the kernel has no list of robust mutexes. */
static bool libc_knows_of_fork(uint32_t pid) {
    pthread_mutex_t noting_owner = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    return pthread_mutex_trylock(&noting_owner) == 0 && noting_owner.__data.__owner == (int)pid;
}

static struct spare_claim *claim_of(size_t place) {
    return (struct spare_claim *)spares.base + place;
}

bool spares_claim(uint32_t pid) {
    size_t places = libc_knows_of_fork(pid) ? spares.capacity / SPARE_BYTES : 0;
    for (size_t place = 1; place < places; place++)
        if (hold(claim_of(place)))
            return table_share_spare(spares.base + (place * SPARE_BYTES));
    return false;
}

/* As the kernel would. Unlocking would follow pointers that other processes can write. */
void spares_release(const uint8_t *base) {
    int *word = &claim_of((size_t)(base - spares.base) / SPARE_BYTES)->holder.__data.__lock;
    __atomic_store_n(word, FUTEX_OWNER_DIED, __ATOMIC_RELEASE);
}
