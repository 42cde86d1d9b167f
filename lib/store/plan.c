#include "lib/store/plan.h"

#include "lib/store/report.h"
#include "lib/store/rollup.h"

static int compare_terms(const void *left, const void *right) {
    const struct term *a = left;
    const struct term *b = right;
    return a->catalog != b->catalog ? ORDER(a->catalog, b->catalog) : ORDER(a->profile, b->profile);
}

void terms_sort(struct term *terms, size_t count) {
    sort_unless_sorted(terms, count, sizeof *terms, compare_terms);
}

void terms_encode(const struct term *terms, size_t count, struct buf *out) {
    for (size_t i = 0; i < count; i++) {
        buf_varint(out, (uint64_t)(terms[i].profile - (i ? terms[i - 1].profile : 0)));
        buf_varint(out, (uint64_t)terms[i].argument);
    }
}

bool terms_decode_next(struct cursor *c, struct term *term, struct err *err) {
    uint64_t step;
    uint64_t argument;
    if (!cursor_varint(c, "step", &step, err) || !cursor_varint(c, "argument", &argument, err) || step == 0 ||
        argument > INT64_MAX || __builtin_add_overflow(term->profile, step, &term->profile))
        return err_damaged(err, "the terms of a roll-up cannot be decoded");
    term->argument = (int64_t)argument;
    return true;
}

static int compare_rollups(const void *left, const void *right) {
    const struct rollup *a = left;
    const struct rollup *b = right;
    return a->count != b->count ? ORDER(b->count, a->count) : ORDER(b->id, a->id);
}

static bool find_at_level(struct db *db, int64_t catalog, enum term_kind kind, struct period period, unsigned level,
                          rollup_list *out, struct err *err) {
    SCOPED(rows_end) struct rows rows =
        db_rows(db, err,
                "SELECT id, first, count FROM rollup"
                " WHERE catalog = ? AND level = ? AND start_ms >= ? AND start_ms < ? AND kind = ?",
                DB_INT(catalog), DB_INT(level), DB_INT(rollup_cell_start(level, period.from_ms)),
                DB_INT(period.until_ms), DB_INT(kind));
    while (rows_next(&rows)) {
        struct rollup rollup = {rows_int(&rows, 0), rows_int(&rows, 1), (size_t)rows_int(&rows, 2)};
        if (!vec_push(out, rollup))
            return err_nomem(err);
    }
    return rows_ok(&rows);
}

bool rollups_find(struct db *db, int64_t catalog, enum term_kind kind, const struct period *periods, size_t count,
                  unsigned top_level, rollup_list *out, struct err *err) {
    out->len = 0;
    for (size_t i = 0; i < count; i++)
        for (unsigned level = 0; level <= top_level; level++)
            if (!find_at_level(db, catalog, kind, periods[i], level, out, err))
                return false;
    sort_unless_sorted(out->at, out->len, sizeof *out->at, compare_rollups);
    return true;
}

void plan_deinit(struct plan *plan) {
    vec_deinit(&plan->parts);
    free(plan->part_of);
    free(plan->rest);
    *plan = (struct plan){0};
}

/* The index, from `low` on, of the profile's term if no part has it yet; else SIZE_MAX. */
static size_t find_open_term(const struct plan *plan, size_t low, int64_t profile) {
    size_t step = 1;
    for (; low + step < plan->count && plan->terms[low + step].profile <= profile; step *= 2)
        low += step;
    while (step /= 2)
        if (low + step < plan->count && plan->terms[low + step].profile <= profile)
            low += step;
    return plan->terms[low].profile == profile && plan->part_of[low] == ID_NONE ? low : SIZE_MAX;
}

/* A roll-up's term, and the plan's term for the same profile. */
struct pairing {
    size_t term;
    int64_t argument;
};

typedef VEC(struct pairing) pairing_list;

/* Leaves *pairs empty unless every term of the roll-up has a partner. */
static bool pair_terms(const struct plan *plan, struct db *db, const struct rollup *rollup, pairing_list *pairs,
                       struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(db, err, "SELECT terms FROM rollup WHERE id = ?", DB_INT(rollup->id));
    if (!rows_need(&rows, "roll-up", rollup->id))
        return false;
    struct cursor c = cursor_over(rows_blob(&rows, 0));
    struct term term = {0};
    pairs->len = 0;
    for (size_t at = 0; cursor_left(&c);) {
        if (!terms_decode_next(&c, &term, err))
            return false;
        at = find_open_term(plan, at, term.profile);
        if (at == SIZE_MAX ||
            (plan->kind == TERM_COUNTED ? plan->terms[at].argument != term.argument : term.argument == 0)) {
            pairs->len = 0;
            break;
        }
        if (!vec_push(pairs, (struct pairing){at, term.argument}))
            return err_nomem(err);
    }
    return true;
}

/* Weighted sums are linear, so a roll-up serves at any scale, and the few terms whose weight is different, at the
 * edge of a range for example, are put right from their own blocks. 0 if too many are. */
static int64_t choose_scale(const struct plan *plan, const pairing_list *pairs) {
    const struct pairing *middle = &pairs->at[pairs->len / 2];
    int64_t scale = plan->terms[middle->term].argument / middle->argument;
    size_t different = 0;
    for (size_t i = 0; i < pairs->len; i++) {
        int64_t weight;
        if (__builtin_mul_overflow(scale, pairs->at[i].argument, &weight))
            return 0;
        different += weight != plan->terms[pairs->at[i].term].argument;
    }
    return 2 * different < pairs->len ? scale : 0;
}

static bool add_part(struct plan *plan, struct plan_part part, const pairing_list *pairs, struct err *err) {
    if (!vec_push(&plan->parts, part))
        return err_nomem(err);
    plan->blocks++;
    for (size_t i = 0; i < pairs->len; i++) {
        size_t at = pairs->at[i].term;
        plan->part_of[at] = (uint32_t)plan->parts.len - 1;
        plan->rest[at] = plan->terms[at].argument - (part.scale * pairs->at[i].argument);
        plan->blocks -= plan->rest[at] == 0;
    }
    return true;
}

bool plan_init(struct plan *plan, struct db *db, enum term_kind kind, const struct term *terms, size_t count,
               const rollup_list *rollups, struct err *err) {
    *plan = (struct plan){.kind = kind, .terms = terms, .count = count, .blocks = count};
    if (!(plan->part_of = malloc((count + 1) * sizeof *plan->part_of)) ||
        !(plan->rest = calloc(count + 1, sizeof *plan->rest)))
        return err_nomem(err);
    memset(plan->part_of, UINT8_MAX, count * sizeof *plan->part_of);
    SCOPED(vec_scoped) pairing_list pairs = {0};
    for (size_t i = 0, open = count; i < rollups->len && open; i++) {
        const struct rollup *rollup = &rollups->at[i];
        if (rollup->count > open || find_open_term(plan, 0, rollup->first) == SIZE_MAX)
            continue;
        if (!pair_terms(plan, db, rollup, &pairs, err))
            return false;
        int64_t scale = pairs.len && kind == TERM_WEIGHTED ? choose_scale(plan, &pairs) : pairs.len > 0;
        if (scale && !add_part(plan, (struct plan_part){rollup->id, scale, pairs.len}, &pairs, err))
            return false;
        open -= scale ? pairs.len : 0;
    }
    return true;
}

bool plan_list_addends(const struct plan *plan, addend_list *out, struct err *err) {
    for (size_t i = 0; i < plan->parts.len; i++)
        if (!vec_push(out, (struct addend){plan->kind, plan->parts.at[i].id, 0, plan->parts.at[i].scale}))
            return err_nomem(err);
    for (size_t i = 0; i < plan->count; i++) {
        bool covered = plan->part_of[i] != ID_NONE;
        struct addend addend = {plan->kind, 0, plan->terms[i].profile,
                                covered ? plan->rest[i] : plan->terms[i].argument};
        if ((!covered || addend.argument) && !vec_push(out, addend))
            return err_nomem(err);
    }
    return true;
}

static bool add_rollup(struct db *db, const struct addend *addend, field_set fields, struct sum *sum, struct err *err) {
    SCOPED(rows_end) struct rows rows =
        db_rows(db, err, "SELECT data FROM rollup WHERE id = ?", DB_INT(addend->rollup));
    return db_go_on(db, err) && rows_need(&rows, "roll-up", addend->rollup) &&
           block_open(&sum->block, rows_blob(&rows, 0), fields, err) && sum_add_block(sum, NULL, addend->argument, err);
}

static bool add_profile(struct db *db, const struct addend *addend, field_set fields, struct sum *sum,
                        struct err *err) {
    int64_t base = addend->kind == TERM_COUNTED ? addend->argument : 0;
    return report_open_counted(db, addend->profile, base, fields, &sum->block, &sum->scratch, err) &&
           sum_add_block(sum, base ? &sum->scratch : NULL, addend->argument, err);
}

bool addends_sum(const addend_list *addends, struct db *db, field_set fields, struct sum *sum, struct err *err) {
    for (size_t i = 0; i < addends->len; i++) {
        const struct addend *addend = &addends->at[i];
        if (!(addend->rollup ? add_rollup : add_profile)(db, addend, fields & term_fields(addend->kind), sum, err))
            return false;
    }
    return true;
}

bool plan_merge(struct db *db, enum term_kind kind, const struct term *terms, size_t count, const rollup_list *rollups,
                struct buf *out, uint64_t *rows_read, struct err *err) {
    SCOPED(plan_deinit) struct plan plan = {0};
    SCOPED(vec_scoped) addend_list addends = {0};
    SCOPED(sum_deinit) struct sum sum = {0};
    if (!plan_init(&plan, db, kind, terms, count, rollups, err) || !plan_list_addends(&plan, &addends, err) ||
        !sum_init(&sum, db, terms[0].catalog, err) || !addends_sum(&addends, db, FIELDS_STORED, &sum, err))
        return false;
    *rows_read += sum.rows_added;
    return sum_encode(&sum, out, err);
}
