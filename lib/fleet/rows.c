#include "lib/fleet/rows.h"

#define ALL_TOTALS (FIELDS_ALL | TOTALS_MEMORY)
#define ALL_SOURCES (SOURCE_BIT(SOURCE_COUNT) - 1)

/* As in the store, a label's value then follows its key's NUL. */
static void code_labels(struct coder *c, const struct label **labels, size_t *count,
                        struct label room[static LABELS_MAX]) {
    CODE(c, *count, LABELS_MAX);
    for (size_t i = 0; i < *count; i++) {
        room[i] = c->out ? (*labels)[i] : (struct label){0};
        code_text(c, &room[i].key);
        code_text(c, &room[i].value);
    }
    *count = c->failed ? 0 : *count;
    *labels = room;
}

void code_service_row(struct coder *c, struct listed_row *row) {
    struct service_row *it = &row->service;
    code_text(c, &it->service);
    CODE(c, it->revision, UINT64_MAX);
    CODE(c, it->vanished, UINT64_MAX);
    CODE(c, it->out_of_memory, UINT64_MAX);
    code_coverage(c, &it->coverage);
}

void code_series_row(struct coder *c, struct listed_row *row) {
    struct series_row *it = &row->series;
    code_text(c, &it->service);
    code_labels(c, &it->labels, &it->label_count, row->labels);
    CODE(c, it->profiles, UINT64_MAX);
    CODE(c, it->fields, ALL_TOTALS);
    CODE(c, it->sources, ALL_SOURCES);
}

void code_module_row(struct coder *c, struct listed_row *row) {
    code_text(c, &row->module.service);
    code_build_id(c, &row->module.build_id);
    code_text(c, &row->module.path);
}

void code_profile_row(struct coder *c, struct listed_row *row) {
    struct profile_row *it = &row->process.last;
    code_text(c, &it->service);
    code_text(c, &it->process);
    code_labels(c, &it->labels, &it->label_count, row->labels);
    CODE(c, it->time_ms, TIME_MAX_MS);
    CODE(c, it->has_sequence, true);
    CODE(c, it->peak, true);
    CODE(c, it->sequence, UINT64_MAX);
    CODE(c, it->position, UINT64_MAX);
    CODE(c, it->source, SOURCE_COUNT - 1);
    CODE(c, it->end, END_OUT_OF_MEMORY);
    CODE(c, it->stacks, UINT64_MAX);
    CODE(c, it->dump_bytes, UINT64_MAX);
    CODE(c, it->stored_bytes, UINT64_MAX);
    CODE(c, it->fields, ALL_TOTALS);
    for (size_t i = 0; i < TOTAL_COUNT; i++)
        CODE(c, it->totals[i], UINT64_MAX);
    for (size_t i = 0; i < SORT_KEY_PARTS; i++)
        CODE(c, it->sort_key[i], UINT64_MAX);
}

void code_process_row(struct coder *c, struct listed_row *row) {
    struct process_row *it = &row->process;
    code_profile_row(c, row);
    CODE(c, it->totals.profiles, UINT64_MAX);
    CODE(c, it->totals.first_ms, TIME_MAX_MS);
    CODE(c, it->totals.last_ms, TIME_MAX_MS);
    CODE(c, it->totals.sources, ALL_SOURCES);
    CODE(c, it->totals.highest_inuse_bytes, UINT64_MAX);
    CODE(c, it->totals.highest_resident_bytes, UINT64_MAX);
    code_text(c, &it->facts.host);
    code_text(c, &it->facts.command);
    CODE(c, it->facts.pid, UINT32_MAX);
    CODE(c, it->facts.parent_pid, UINT32_MAX);
    code_time(c, &it->facts.started_ms);
    CODE(c, it->dropped, UINT64_MAX);
    code_time(c, &it->stands_until_ms);
    CODE(c, it->declares_interval, true);
}

/* A member's first row that has not been visited. */
struct merge_head {
    struct listed_row row;
    bool is_there;
};

static bool advance(struct fleet *fleet, struct member_answer *answer, const struct row_merge *merge,
                    struct merge_head *head, struct err *err) {
    head->is_there = coder_has_more(&answer->c);
    if (head->is_there && merge->has_ids)
        head->row.process.last.id = fleet_read_id(fleet, answer);
    if (head->is_there)
        merge->code(&answer->c, &head->row);
    return !answer->c.failed || fleet_accept(fleet, answer, err);
}

bool rows_merge(struct fleet *fleet, struct member_answers *answers, const struct row_merge *merge, struct err *err) {
    SCOPED(free_scoped) struct merge_head *heads = calloc(answers->count + 1, sizeof *heads);
    if (!heads)
        return err_nomem(err);
    for (size_t i = 0; i < answers->count; i++)
        if (!advance(fleet, &answers->at[i], merge, &heads[i], err))
            return false;
    for (uint64_t visited = 0; !merge->limit || visited < merge->limit; visited++) {
        struct merge_head *first = NULL;
        for (struct merge_head *head = heads; head < heads + answers->count; head++)
            if (head->is_there && (!first || merge->compare(&head->row, &first->row) < 0))
                first = head;
        if (!first)
            break;
        if (!merge->visit(merge->context, &first->row, err) ||
            !advance(fleet, &answers->at[first - heads], merge, first, err))
            return false;
    }
    return true;
}
