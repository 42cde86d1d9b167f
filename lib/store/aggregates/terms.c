#include "lib/store/aggregates/terms.h"

#include "lib/base/radix_sort.h"
#include "lib/store/db/growth.h"

enum { SOURCE_AT = FIELD_COUNT, SHORT_AT = SOURCE_AT + 4, KIND_AT = SHORT_AT + 1, CATALOG_AT = KIND_AT + 2 };
_Static_assert(SOURCE_COUNT <= 1 << (SHORT_AT - SOURCE_AT) && CATALOG_AT <= 32, "a group must fit into 64 bits");

uint64_t term_group(enum sum_kind sum, const struct chunk_kind *kind, bool short_lived) {
    return (uint64_t)kind->catalog << CATALOG_AT | (uint64_t)sum << KIND_AT | (uint64_t)short_lived << SHORT_AT |
           (uint64_t)kind->source << SOURCE_AT | (kind->fields & sum_fields(sum));
}

void term_group_describe(uint64_t group, struct partial_row *row) {
    row->catalog = (int64_t)(group >> CATALOG_AT);
    row->kind = (enum sum_kind)(group % (UINT64_C(1) << CATALOG_AT) >> KIND_AT);
    row->short_lived = group >> SHORT_AT & 1;
    row->source = (enum source)(group % (1U << SHORT_AT) >> SOURCE_AT);
    row->fields = group & FIELDS_ALL;
}

/* A chunk's reports come one after the other, so most of their terms cancel at once. */
bool terms_add(term_list *terms, struct term term, struct err *err) {
    size_t last = terms->len - 1;
    if (!terms->len || terms->at[last].id != term.id || terms->at[last].group != term.group ||
        terms->at[last].base != term.base)
        return !term.weight || vec_push(terms, term) || err_nomem(err);
    terms->at[last].weight += term.weight;
    terms->len -= terms->at[last].weight == 0;
    return true;
}

bool terms_add_growth(term_list *terms, const struct chunk_kind *kind, const struct report *report, field_set fields,
                      int64_t weight, struct err *err) {
    uint64_t group = term_group(SUM_COUNTED, kind, report->flags & REPORT_SHORT_LIVED);
    if (!(report->flags & REPORT_MONOTONE) || kind->fields & fields & FIELDS_ALL & ~FIELDS_SUMMED)
        return terms_add(terms,
                         (struct term){group, report->id, weight, report->base, report->remainder, report->flags}, err);
    return terms_add(terms, (struct term){.group = group, .id = report->id, .weight = weight}, err) &&
           terms_add(terms, (struct term){.group = group, .id = report->base, .weight = -weight}, err);
}

bool terms_simplify(term_list *terms, struct err *err) {
    SCOPED(free_scoped) struct keyed *order = malloc((terms->len + 1) * sizeof *order);
    SCOPED(vec_scoped) term_list sorted = {0};
    if (!order || !vec_reserve(&sorted, terms->len))
        return err_nomem(err);
    for (size_t i = 0; i < terms->len; i++)
        order[i] = (struct keyed){(uint64_t)terms->at[i].id << 1 | (terms->at[i].base != 0), (uint32_t)i};
    if (!radix_sort(order, terms->len, err))
        return false;
    for (size_t i = 0; i < terms->len; i++)
        order[i].key = terms->at[order[i].value].group;
    if (!radix_sort(order, terms->len, err))
        return false;
    for (size_t i = 0; i < terms->len; i++)
        if (!terms_add(&sorted, terms->at[order[i].value], err))
            return false;
    term_list unsorted = *terms;
    *terms = sorted;
    sorted = unsorted;
    return true;
}

static bool open_term(struct db *db, const struct term *term, field_set fields, struct block *block, struct err *err) {
    if (!(term->id & TERM_PARTIAL))
        return block_open_report(db, term->id, fields, block, err);
    int64_t id = term->id - TERM_PARTIAL;
    SCOPED(rows_end) struct rows rows = db_rows(db, err, "SELECT data FROM partial WHERE id = ?", DB_INT(id));
    return db_go_on(db, err) && rows_need(&rows, "partial", id) && block_open(block, rows_blob(&rows, 0), fields, err);
}

static bool add_term(struct sum *sum, struct db *db, const struct term *term, field_set fields, struct err *err) {
    enum { ROWS_AT_ONCE = 8 * STRIP_ROWS }; /* which stay in the processor's cache */
    struct partial_row of;
    term_group_describe(term->group, &of);
    /* What an imported profile says of a stack is in rows whose values are all 0. */
    bool keeps_zeros = of.source == SOURCE_MEMPROF_IMPORT && of.kind == SUM_COUNTED;
    if (!(fields &= of.fields))
        return true;
    if (term->base) {
        struct report report = {.id = term->id, .base = term->base, .flags = term->flags, .remainder = term->remainder};
        return block_read_growth(db, &report, fields, &sum->block, &sum->scratch, err) &&
               sum_add_rows(sum, term->weight, keeps_zeros, err);
    }
    if (!open_term(db, term, fields, &sum->block, err))
        return false;
    do {
        if (!block_read(&sum->block, ROWS_AT_ONCE, err) || !sum_add_rows(sum, term->weight, keeps_zeros, err))
            return false;
    } while (sum->block.rows_left);
    return true;
}

bool terms_sum(const term_list *terms, struct db *db, field_set fields, bool by_group, struct sum *sum,
               summed_fn *visit, void *context, struct err *err) {
    unsigned shift = by_group ? 0 : CATALOG_AT;
    for (size_t at = 0; at < terms->len;) {
        uint64_t group = terms->at[at].group;
        if (!sum_start(sum, db, (int64_t)(group >> CATALOG_AT), err))
            return false;
        for (; at < terms->len && terms->at[at].group >> shift == group >> shift; at++)
            if (!add_term(sum, db, &terms->at[at], fields, err))
                return false;
        sum_finish(sum);
        if (!visit(context, group, sum, err))
            return false;
    }
    return true;
}

void partial_batch_deinit(struct partial_batch *batch) {
    for (size_t i = 0; i < batch->owned.len; i++)
        free(batch->owned.at[i]);
    vec_deinit(&batch->owned);
    vec_deinit(&batch->rows);
}

bool partial_batch_add(struct partial_batch *batch, struct partial_row row, struct err *err) {
    SCOPED(buf_deinit) struct buf copy = {0};
    buf_append(&copy, row.data.data, row.data.len);
    buf_append(&copy, row.members.data, row.members.len);
    buf_append(&copy, row.scope, strlen(row.scope) + 1);
    if (copy.failed || !vec_reserve(&batch->rows, 1) || !vec_push(&batch->owned, copy.data))
        return err_nomem(err);
    row.data.data = copy.data;
    row.members.data = copy.data + row.data.len;
    row.scope = (const char *)row.members.data + row.members.len;
    batch->rows.at[batch->rows.len++] = row;
    copy = (struct buf){0};
    return true;
}

struct batching {
    struct partial_batch *batch;
    struct partial_row row;
    bool saturated;
};

static bool add_group(void *context, uint64_t group, const struct sum *sum, struct err *err) {
    struct batching *batching = context;
    SCOPED(buf_deinit) struct buf data = {0};
    if (!sum_encode(sum, &data, err))
        return false;
    term_group_describe(group, &batching->row);
    batching->row.data = buf_bytes(&data);
    batching->saturated |= sum_is_saturated(sum);
    return partial_batch_add(batching->batch, batching->row, err);
}

bool partial_batch_sum(struct partial_batch *batch, const struct partial_row *model, const term_list *terms,
                       struct db *db, struct sum *sum, bool *saturated, struct err *err) {
    struct batching batching = {batch, *model, false};
    if (!terms_sum(terms, db, FIELDS_ALL, true, sum, add_group, &batching, err))
        return false;
    *saturated = batching.saturated;
    return true;
}
