#include "daemon/ingest/budget.h"

#include "lib/base/vec.h"

#include <sys/mman.h>
#include <sys/param.h>

enum {
    CHECK_MS = 250,
    SLOW_BYTES_PER_CHECK = 256 << 10,
    SLOW_CLAIM_STEP_BYTES = 1 << 20,
    CHECKS_BEFORE_EVICTION = 40,
    /* Fresh pages cost more than the copy that fills them, so large buffers are used again. */
    SPARE_MIN_BYTES = 1 << 20,
    SPARES = 16,
    HUGE_PAGE_BYTES = 2 << 20,
};

TAILQ_HEAD(claim_list, claim);

struct budget {
    size_t limit_bytes, shared_bytes; /* shared_bytes leaves out the claim that overflows */
    struct claim *overflowing;
    struct claim_list waiting, filling;
    size_t waiting_count;
    uv_timer_t check;
    struct buf spares[SPARES]; /* the most recently used is last */
    size_t spare_count, spare_bytes;
};

static void set_state(struct budget *budget, struct claim *claim, int state) {
    if (claim->state == CLAIM_WAITING) {
        TAILQ_REMOVE(&budget->waiting, claim, link);
        budget->waiting_count--;
    } else if (claim->state == CLAIM_FILLING) {
        TAILQ_REMOVE(&budget->filling, claim, link);
    }
    claim->state = state;
    claim->checked = false;
    if (state == CLAIM_WAITING) {
        TAILQ_INSERT_TAIL(&budget->waiting, claim, link);
        budget->waiting_count++;
    } else if (state == CLAIM_FILLING) {
        TAILQ_INSERT_TAIL(&budget->filling, claim, link);
    }
}

static void resize(struct budget *budget, struct claim *claim, size_t bytes) {
    if (budget->overflowing != claim)
        budget->shared_bytes += bytes - claim->bytes;
    claim->bytes = bytes;
}

static bool try_grant(struct budget *budget, struct claim *claim) {
    if (budget->overflowing != claim && budget->shared_bytes - claim->bytes + claim->wanted > budget->limit_bytes) {
        if (budget->overflowing)
            return false;
        resize(budget, claim, 0);
        budget->overflowing = claim;
    }
    resize(budget, claim, claim->wanted);
    if (claim->state != CLAIM_FILLING)
        set_state(budget, claim, CLAIM_FILLING);
    return true;
}

static void serve_waiting(struct budget *budget) {
    for (struct claim *claim = TAILQ_FIRST(&budget->waiting), *next; claim; claim = next) {
        next = TAILQ_NEXT(claim, link);
        if (try_grant(budget, claim))
            claim->granted(claim->context);
    }
}

static void demote(struct budget *budget, struct claim *claim) {
    claim->slow_checks++;
    resize(budget, claim, claim->memory.len);
    if (budget->overflowing != claim)
        return;
    if (budget->shared_bytes + claim->bytes <= budget->limit_bytes) {
        budget->overflowing = NULL;
        budget->shared_bytes += claim->bytes;
    } else if (claim->slow_checks >= CHECKS_BEFORE_EVICTION) {
        claim->evicted(claim->context);
    }
}

static void check_progress(uv_timer_t *timer) {
    struct budget *budget = timer->data;
    struct claim *claim;
    TAILQ_FOREACH (claim, &budget->filling, link) {
        if (claim->checked && claim->memory.len - claim->len_at_check < SLOW_BYTES_PER_CHECK)
            demote(budget, claim);
        else if (claim->checked)
            claim->slow_checks = 0;
        claim->checked = true;
        claim->len_at_check = claim->memory.len;
    }
    serve_waiting(budget);
    if (budget->waiting_count == 0)
        uv_timer_stop(timer);
}

static struct buf take_spare(struct budget *budget, size_t index) {
    struct buf spare = budget->spares[index];
    budget->spare_bytes -= spare.cap;
    memmove(&budget->spares[index], &budget->spares[index + 1], (--budget->spare_count - index) * sizeof spare);
    return spare;
}

static void drop_oldest_spare(struct budget *budget) {
    free(take_spare(budget, 0).data);
}

static bool make_room(struct budget *budget, struct buf *memory, size_t bytes, struct err *err) {
    for (size_t i = budget->spare_count; !memory->data && i-- > 0;)
        if (budget->spares[i].cap >= bytes && budget->spares[i].cap / 2 <= bytes)
            *memory = take_spare(budget, i);
    if (memory->cap >= bytes)
        return true;
    while (budget->spare_count > 0 && budget->shared_bytes + budget->spare_bytes > budget->limit_bytes)
        drop_oldest_spare(budget);
    /* A little more than asked for, so that it also fits the next dump of the same program. */
    size_t cap = bytes < SPARE_MIN_BYTES ? bytes : bytes + bytes / 8;
    uint8_t *data = realloc(memory->data, cap);
    if (!data)
        return err_nomem(err);
    size_t unaligned = -(uintptr_t)data % HUGE_PAGE_BYTES;
    if (!memory->data && cap >= unaligned + HUGE_PAGE_BYTES)
        madvise(data + unaligned, (cap - unaligned) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    memory->data = data;
    memory->cap = cap;
    return true;
}

static void keep_spare(struct budget *budget, struct buf *memory) {
    if (memory->cap < SPARE_MIN_BYTES || memory->cap > budget->limit_bytes) {
        free(memory->data);
    } else {
        while (budget->spare_count == SPARES || budget->spare_bytes + memory->cap > budget->limit_bytes)
            drop_oldest_spare(budget);
        budget->spares[budget->spare_count++] = (struct buf){.data = memory->data, .cap = memory->cap};
        budget->spare_bytes += memory->cap;
    }
    *memory = (struct buf){0};
}

bool budget_create(uv_loop_t *loop, size_t limit_bytes, struct budget **out, struct err *err) {
    struct budget *budget = calloc(1, sizeof *budget);
    if (!budget)
        return err_nomem(err);
    budget->limit_bytes = limit_bytes;
    TAILQ_INIT(&budget->waiting);
    TAILQ_INIT(&budget->filling);
    uv_timer_init(loop, &budget->check);
    budget->check.data = budget;
    *out = budget;
    return true;
}

void budget_destroy(struct budget *budget) {
    if (budget)
        budget_release_memory(budget);
    free(budget);
}

void budget_set_limit(struct budget *budget, size_t limit_bytes) {
    budget->limit_bytes = limit_bytes;
    serve_waiting(budget);
}

bool budget_claim(struct budget *budget, struct claim *claim, size_t bytes, struct err *err) {
    if (claim->state == CLAIM_WAITING)
        return true;
    if (claim->bytes == claim->memory.len) {
        claim->wanted = claim->slow_checks ? MIN(bytes, claim->memory.len + SLOW_CLAIM_STEP_BYTES) : bytes;
        if (!try_grant(budget, claim)) {
            set_state(budget, claim, CLAIM_WAITING);
            if (!uv_is_active((uv_handle_t *)&budget->check))
                uv_timer_start(&budget->check, check_progress, CHECK_MS, CHECK_MS);
            return true;
        }
    }
    return make_room(budget, &claim->memory, claim->bytes, err);
}

void budget_seal(struct budget *budget, struct claim *claim) {
    set_state(budget, claim, CLAIM_UNLISTED);
    if (claim->bytes > claim->memory.len) {
        resize(budget, claim, claim->memory.len);
        serve_waiting(budget);
    }
}

void budget_return(struct budget *budget, struct claim *claim) {
    set_state(budget, claim, CLAIM_UNLISTED);
    resize(budget, claim, 0);
    if (budget->overflowing == claim)
        budget->overflowing = NULL;
    keep_spare(budget, &claim->memory);
    serve_waiting(budget);
}

void budget_release_memory(struct budget *budget) {
    while (budget->spare_count > 0)
        drop_oldest_spare(budget);
}

size_t budget_used_bytes(const struct budget *budget) {
    return budget->shared_bytes + (budget->overflowing ? budget->overflowing->bytes : 0);
}

size_t budget_waiting(const struct budget *budget) {
    return budget->waiting_count;
}
