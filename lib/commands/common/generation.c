#include "lib/commands/common/generation.h"

#include <sys/param.h>

/* Processes that end further apart than this do not end in one rollout. */
#define ROLLOUT_GAP_MS HOUR_MS

struct life {
    int64_t started_ms;      /* 0: unknown */
    int64_t first_ms;        /* of its reports */
    int64_t last_ms;         /* when it was last known to run */
    int64_t stands_until_ms; /* exclusive */
};

typedef VEC(struct life) life_list;

static bool note_life(void *context, const struct process_row *row, struct err *err) {
    life_list *lives = context;
    struct life life = {row->facts.started_ms, row->totals.first_ms, MIN(row->totals.last_ms, row->stands_until_ms - 1),
                        row->stands_until_ms};
    return !(row->last.fields & TOTALS_GAUGE) || life.last_ms < life.first_ms || vec_push(lives, life) ||
           err_nomem(err);
}

static int compare_times(const void *left, const void *right, void *offset) {
    int64_t a, b;
    memcpy(&a, (const char *)left + *(size_t *)offset, sizeof a);
    memcpy(&b, (const char *)right + *(size_t *)offset, sizeof b);
    return (a < b) - (a > b);
}

static void sort_latest_first(life_list *lives, size_t offset) {
    qsort_r(lives->at, lives->len, sizeof *lives->at, compare_times, &offset);
}

/* Returns whether there are any. If not, the list stays as it is. */
static bool keep_those_at(life_list *lives, int64_t moment_ms) {
    size_t kept = 0;
    for (size_t i = 0; i < lives->len; i++)
        if (lives->at[i].first_ms <= moment_ms && moment_ms < lives->at[i].stands_until_ms)
            lives->at[kept++] = lives->at[i];
    lives->len = kept ? kept : lives->len;
    return kept;
}

/* Keeps those that ran beside the last to start and ended in the final rollout, and returns when that began. */
static int64_t keep_last_generation(life_list *lives) {
    sort_latest_first(lives, offsetof(struct life, first_ms));
    int64_t last_start_ms = lives->at[0].first_ms;
    (void)keep_those_at(lives, last_start_ms);
    sort_latest_first(lives, offsetof(struct life, last_ms));
    size_t count = 1;
    while (count < lives->len && lives->at[count - 1].last_ms - lives->at[count].last_ms <= ROLLOUT_GAP_MS)
        count++;
    lives->len = count;
    return MAX(lives->at[count - 1].last_ms, last_start_ms);
}

bool generation_find(struct store_reader *reader, const struct selection *selection, int64_t moment_ms,
                     struct generation *out, struct err *err) {
    SCOPED(vec_scoped) life_list lives = {0};
    if (!store_list_processes(reader, selection, (struct process_order){0}, note_life, &lives, err))
        return false;
    *out = (struct generation){.moment_ms = moment_ms, .has_ended = true, .started_ms = TIME_NONE};
    if (!lives.len)
        return true;
    out->has_ended = !keep_those_at(&lives, moment_ms);
    if (out->has_ended)
        out->moment_ms = keep_last_generation(&lives);
    out->count = lives.len;
    sort_latest_first(&lives, offsetof(struct life, first_ms));
    out->complete_ms = lives.at[lives.len / 10].first_ms;
    sort_latest_first(&lives, offsetof(struct life, started_ms));
    if (lives.at[lives.len - 1].started_ms)
        out->started_ms = MIN(lives.at[lives.len / 2].started_ms, out->moment_ms);
    return true;
}

void generation_match_ages(struct generation *a, struct generation *b) {
    if (a->started_ms == TIME_NONE || b->started_ms == TIME_NONE)
        return;
    struct generation *older = generation_age_ms(a) > generation_age_ms(b) ? a : b;
    int64_t age_ms = generation_age_ms(older == a ? b : a);
    if (generation_age_ms(older) > age_ms + (age_ms / 4))
        older->moment_ms = MIN(older->moment_ms, MAX(older->started_ms + age_ms, older->complete_ms));
}
