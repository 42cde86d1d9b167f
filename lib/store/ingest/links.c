#include "lib/store/ingest/links.h"

#include "lib/store/db/growth.h"

static int compare_entries(const void *left, const void *right) {
    return report_compare(&(*(const struct history_entry *const *)left)->report,
                          &(*(const struct history_entry *const *)right)->report);
}

/* The loaded reports with that flag of a chunk, in the process's order. */
static bool list_entries(const struct process_history *history, unsigned flag, entry_list *out, struct err *err) {
    out->len = 0;
    for (size_t i = 0; i < history->entries.len; i++) {
        struct history_entry *entry = history->entries.at[i];
        if (!entry->removed && entry->kind.flags & flag && !vec_push(out, entry))
            return err_nomem(err);
    }
    sort_unless_sorted((void *)out->at, out->len, sizeof *out->at, compare_entries);
    return true;
}

/* Lets relink() tell which reports have got another before them. */
static bool remember_links(const struct process_history *history, entry_list *chain, struct err *err) {
    if (!list_entries(history, CHUNK_CHAINED, chain, err))
        return false;
    int64_t before = 0, counter_before = 0;
    for (size_t i = 0; i < chain->len; i++) {
        struct history_entry *entry = chain->at[i];
        entry->before = before;
        entry->counter_before = counter_before;
        before = entry->report.id;
        counter_before = entry->kind.flags & CHUNK_CUMULATIVE ? before : counter_before;
    }
    return true;
}

static struct period own_time(const struct history_entry *entry) {
    return period_at(entry->report.time_ms);
}

static void set_flag(struct history_entry *entry, unsigned flag, bool value) {
    if (value == !!(entry->report.flags & flag))
        return;
    entry->report.flags ^= flag;
    process_history_touch(entry, SUM_FINAL, flag == REPORT_FINAL ? own_time(entry) : (struct period){0});
}

static void set_time(struct history_entry *entry, int64_t *member, int64_t value) {
    if (*member != value)
        process_history_touch(entry, SUM_WEIGHTED, (struct period){0});
    *member = value;
}

/* A partial cannot give time back, so a report that arrives under a downsampled one begins where that one ends. */
static int64_t stands_from_ms(const struct history_entry *entry, const struct history_entry *before) {
    int64_t from_ms = entry->report.stands.from_ms;
    if (before && before->kind.flags & CHUNK_DOWNSAMPLED && period_ms(before->report.stands))
        return MAX(from_ms, before->report.stands.until_ms);
    return before && before->report.stands.from_ms > before->report.time_ms
               ? MAX(from_ms, before->report.stands.from_ms)
               : from_ms;
}

static void set_standing(const struct process_state *process, struct history_entry *entry,
                         const struct history_entry *before) {
    struct report *report = &entry->report;
    bool ends = report->end && !(report->flags & REPORT_ENDED_LATER), is_last = report->next_ms == TIME_NONE;
    bool marked = !ends && is_last && process->marked_ms >= report->time_ms;
    enum process_end end = ends ? report->end : marked ? (enum process_end)process->ending : END_NONE;
    if (end != report->end) /* which makes a peak of one that stands for no time */
        process_history_touch(entry, SUM_TOTALS, period_ms(report->stands) ? (struct period){0} : own_time(entry));
    report->end = end;
    set_flag(entry, REPORT_ENDED_LATER, marked);
    set_flag(entry, REPORT_FINAL,
             end && is_last && entry->kind.flags & CHUNK_CUMULATIVE && !(report->flags & REPORT_BLOCKLESS) &&
                 SOURCE_BIT(entry->kind.source) & SOURCES_LAST_TOTALS);
    if (!entry_is_live(entry))
        return;
    bool stands = !ends && entry->kind.fields & TOTALS_GAUGE;
    int64_t until_ms = report->time_ms + (stands ? report_stands_ms((int64_t)report->interval_ms, report->gap_ms) : 0);
    struct period was = report->stands, is = {stands_from_ms(entry, before), 0};
    is.until_ms = MAX(is.from_ms, time_sooner(until_ms, marked ? process->marked_ms : report->next_ms));
    report->stands = is;
    if (is.from_ms != was.from_ms)
        process_history_touch(entry, SUM_WEIGHTED, (struct period){was.from_ms, MAX(was.until_ms, is.until_ms)});
    else if (is.until_ms != was.until_ms)
        process_history_touch(entry, SUM_WEIGHTED,
                              (struct period){MIN(was.until_ms, is.until_ms), MAX(was.until_ms, is.until_ms)});
}

/* Charts need the totals of a difference, which is not the difference of the totals where a stack has fallen. */
static bool measure_growth(struct db *db, struct history_entry *entry, const struct history_entry *before,
                           struct err *err) {
    SCOPED(block_deinit) struct block block = {0};
    SCOPED(block_deinit) struct block base = {0};
    struct report *report = &entry->report;
    field_set counters = entry->kind.fields & FIELDS_COUNTER;
    bool elsewhere = before->kind.catalog != entry->kind.catalog;
    if (before->report.flags & REPORT_CUT && (!elsewhere || report->flags & REPORT_CUT)) {
        report->flags |= REPORT_BASE_CUT;
        report->remainder = elsewhere ? report->remainder : before->report.remainder;
    }
    bool cut = report->flags & (REPORT_CUT | REPORT_BASE_CUT);
    report->flags |= elsewhere ? REPORT_BASE_ELSEWHERE : 0;
    report->base = before->report.id;
    if (!block_open_report(db, report->id, counters, &block, err) || !block_read(&block, SIZE_MAX, err) ||
        !block_read_base(db, report, &block, counters, &base, err))
        return false;
    struct counter_change change = block_compare(&block, &base, progress_field(counters));
    if (counter_was_reset(&change, entry->kind.source, cut)) {
        report->base = 0;
        return true;
    }
    bool monotone = !cut && !elsewhere && base.columns == block.columns;
    FOR_EACH_FIELD (field, counters)
        monotone &= !block_compare(&block, &base, field).vanished;
    if (!block_subtract(&block, &base, report->flags, report->remainder, err))
        return false;
    FOR_EACH_FIELD (field, counters) {
        report->counted[field] = block_total(&block, field);
        monotone &= report->totals[field] < UINT64_MAX && report->totals[field] >= before->report.totals[field] &&
                    report->counted[field] == report->totals[field] - before->report.totals[field];
    }
    report->flags |= monotone ? REPORT_MONOTONE : 0;
    return true;
}

static void count_nothing(struct history_entry *entry) {
    entry->report.base = entry->report.id;
    FOR_EACH_FIELD (field, FIELDS_COUNTER)
        entry->report.counted[field] = 0;
}

static bool set_base(struct db *db, struct history_entry *entry, const struct history_entry *before, struct err *err) {
    struct report *report = &entry->report;
    enum field progress = progress_field(entry->kind.fields);
    if (!entry_is_live(entry) || report->base == report->id)
        return true;
    process_history_touch(entry, SUM_COUNTED, own_time(entry));
    report->base = 0;
    report->flags &= ~(unsigned)(REPORT_MONOTONE | REPORT_BASE_CUT | REPORT_BASE_ELSEWHERE);
    if (!before || report->totals[progress] < before->report.totals[progress] ||
        (report->flags & before->report.flags & REPORT_HAS_SEQUENCE && report->sequence <= before->report.sequence))
        return true;
    if (!(before->report.flags & REPORT_BLOCKLESS))
        return measure_growth(db, entry, before, err);
    count_nothing(entry);
    return true;
}

static void set_excess(struct history_entry *peak, const entry_list *chain) {
    const struct history_entry *standing = NULL;
    for (size_t i = chain->len; !standing && i-- > 0;)
        if (chain->at[i]->kind.series && period_has(chain->at[i]->report.stands, peak->report.time_ms))
            standing = chain->at[i];
    FOR_EACH_TOTAL (total, peak->kind.fields & TOTALS_GAUGE) {
        uint64_t stood = standing && standing->kind.fields & FIELD_BIT(total) ? standing->report.totals[total] : 0;
        uint64_t excess = peak->report.totals[total] - MIN(peak->report.totals[total], stood);
        if (excess != peak->report.counted[total])
            process_history_touch(peak, SUM_TOTALS, own_time(peak));
        peak->report.counted[total] = excess;
    }
}

/* Ending at the earliest of all later reports keeps a process from overlapping itself if its clock steps back. */
static bool relink(struct process_history *history, entry_list *chain, bool reordered, struct err *err) {
    if (!list_entries(history, CHUNK_CHAINED, chain, err))
        return false;
    int64_t next_ms = TIME_NONE;
    for (size_t i = chain->len; i-- > 0;) {
        struct report *report = &chain->at[i]->report;
        bool was_peak = report_is_closing_peak(report);
        set_time(chain->at[i], &report->next_ms, reordered ? next_ms : time_sooner(report->next_ms, next_ms));
        if (was_peak != report_is_closing_peak(report))
            process_history_touch(chain->at[i], SUM_TOTALS, own_time(chain->at[i]));
        next_ms = time_sooner(report->next_ms, report->time_ms);
    }
    const struct history_entry *before = NULL, *counter_before = NULL;
    for (size_t i = 0; i < chain->len; i++) {
        struct history_entry *entry = chain->at[i];
        if (entry->before != (before ? before->report.id : 0))
            set_time(entry, &entry->report.gap_ms,
                     before ? MAX(entry->report.time_ms - before->report.time_ms, 0) : TIME_NONE);
        set_standing(&history->process, entry, before);
        before = entry;
        if (!(entry->kind.flags & CHUNK_CUMULATIVE))
            continue;
        if (entry->counter_before != (counter_before ? counter_before->report.id : 0) &&
            !set_base(&history->store->writer, entry, counter_before, err))
            return false;
        counter_before = entry;
    }
    for (size_t i = 0; i < history->entries.len; i++) {
        struct history_entry *entry = history->entries.at[i];
        if (entry->kind.flags & CHUNK_PEAK && !entry->removed && period_has(history->complete, entry->report.time_ms))
            set_excess(entry, chain);
    }
    return true;
}

/* The next report may come to stand for another time, which matters to the peaks after it. Where the two orders differ,
 * the neighbours in one are not to be found by the other. */
static bool load_around(struct process_history *history, struct period period, unsigned neighbours, struct err *err) {
    if (!process_history_load(history, period, neighbours, err))
        return false;
    period.until_ms = history->complete.until_ms;
    if (history->complete.from_ms <= history->process.disorder_ms)
        return process_history_load(history, PERIOD_ALWAYS, 0, err);
    return period.until_ms == INT64_MAX || process_history_load(history, period, CHUNK_CHAINED, err);
}

/* Whether its sequence number fits between those of its neighbours in time. */
static bool is_in_sequence(const entry_list *chain, const struct report *report) {
    for (size_t i = 0; i < chain->len; i++) {
        const struct report *other = &chain->at[i]->report;
        if (ORDER(other->sequence, report->sequence) != report_compare_times(other, report))
            return false;
    }
    return true;
}

/* Sequence numbers start again when a pid or a gperftools prefix is reused, and would then interleave two lives. A
 * number below that of a report that is gone may have been used by one, so it counts as a repeat too. */
static bool repeats_sequence(const struct process_state *process, const entry_list *chain,
                             const struct report *report) {
    bool repeats = !(report->flags & REPORT_HAS_SEQUENCE) ||
                   (process->removed_ms != DB_NONE && report->sequence <= (uint64_t)process->removed_sequence &&
                    report->time_ms > process->removed_ms);
    for (size_t i = 0; i < chain->len; i++)
        repeats |= chain->at[i]->report.sequence == report->sequence;
    return repeats;
}

/* With all reports loaded. */
static bool set_order(struct process_history *history, entry_list *chain, struct err *err) {
    struct process_state *process = &history->process;
    for (size_t i = 0; i < history->entries.len; i++)
        if (history->entries.at[i]->kind.flags & CHUNK_CHAINED)
            set_flag(history->entries.at[i], REPORT_BY_SEQUENCE, !process->by_time);
    if (!list_entries(history, CHUNK_CHAINED, chain, err))
        return false;
    int64_t latest_ms = TIME_NONE;
    process->disorder_ms = TIME_NONE;
    for (size_t i = 0; i < chain->len; i++) {
        if (chain->at[i]->report.time_ms < latest_ms)
            process->disorder_ms = latest_ms;
        latest_ms = MAX(latest_ms, chain->at[i]->report.time_ms);
    }
    for (size_t i = 0; process->disorder_ms == TIME_NONE && i < chain->len; i++)
        set_flag(chain->at[i], REPORT_BY_SEQUENCE, false);
    return true;
}

/* The growth of a report that arrives before a downsampled one is in that one's partial already. */
static void check_counted_already(const entry_list *chain, struct history_entry *entry) {
    for (size_t i = 0; entry->kind.flags & CHUNK_CUMULATIVE && i < chain->len; i++) {
        const struct history_entry *after = chain->at[i];
        if (!(after->kind.flags & CHUNK_CUMULATIVE) || report_compare(&after->report, &entry->report) <= 0)
            continue;
        if (after->kind.series && (after->kind.flags & CHUNK_DOWNSAMPLED || after->report.base == after->report.id))
            count_nothing(entry);
        return;
    }
}

bool links_insert(struct process_history *history, const struct chunk_kind *kind, const struct report *report,
                  struct err *err) {
    SCOPED(vec_scoped) entry_list chain = {0};
    struct process_state *process = &history->process;
    struct period own = {report->time_ms, report->time_ms + 1};
    struct history_entry *entry;
    if (!(kind->flags & (CHUNK_CHAINED | CHUNK_PEAK)))
        return process_history_load(history, (struct period){own.from_ms, own.from_ms}, 0, err) &&
               process_history_add(history, kind, report, &entry, err);
    if (!load_around(history, own, CHUNK_CHAINED | (kind->flags & CHUNK_CUMULATIVE), err) ||
        !remember_links(history, &chain, err))
        return false;
    bool reorders = kind->flags & CHUNK_CHAINED && !process->by_time &&
                    (repeats_sequence(process, &chain, report) || !is_in_sequence(&chain, report));
    if (reorders) {
        if (!process_history_load(history, PERIOD_ALWAYS, 0, err) || !remember_links(history, &chain, err))
            return false;
        process->by_time = repeats_sequence(process, &chain, report);
    }
    bool was_disordered = process->disorder_ms != TIME_NONE;
    if (!process_history_add(history, kind, report, &entry, err) || (reorders && !set_order(history, &chain, err)))
        return false;
    set_flag(entry, REPORT_BY_SEQUENCE, kind->flags & CHUNK_CHAINED && process->disorder_ms != TIME_NONE);
    check_counted_already(&chain, entry);
    return relink(history, &chain, reorders && was_disordered && process->by_time, err);
}

bool links_mark_end(struct process_history *history, enum process_end end, int64_t time_ms, struct err *err) {
    SCOPED(vec_scoped) entry_list chain = {0};
    struct process_state *process = &history->process;
    if (time_ms <= process->marked_ms)
        return true;
    process->marked_ms = time_ms;
    process->ending = end;
    if (!load_around(history, (struct period){INT64_MAX, INT64_MAX}, CHUNK_CHAINED, err) ||
        !remember_links(history, &chain, err))
        return false;
    if (!history->slots.len)
        process->drop_ms = history->now_ms + BASELINE_WAITS_MS;
    return relink(history, &chain, false, err);
}

bool links_forget(struct process_history *history, struct history_entry *entry, struct err *err) {
    SCOPED(vec_scoped) entry_list chain = {0};
    return load_around(history, own_time(entry), CHUNK_CHAINED | CHUNK_CUMULATIVE, err) &&
           remember_links(history, &chain, err) && process_history_remove(history, entry, err) &&
           relink(history, &chain, false, err);
}

bool links_retire(struct process_history *history, struct history_entry *entry, struct err *err) {
    struct process_state *process = &history->process;
    const struct report *report = &entry->report;
    struct chunk_kind baseline = entry->kind;
    if (entry->kind.flags & CHUNK_CHAINED) {
        process->removed_sequence = MAX(process->removed_sequence, (int64_t)MIN(report->sequence, INT64_MAX));
        process->removed_ms = MAX(process->removed_ms, report->time_ms);
    }
    if (!(entry->kind.flags & CHUNK_CUMULATIVE))
        return process_history_remove(history, entry, err);
    if (entry->kind.flags & CHUNK_DOWNSAMPLED &&
        !partials_remove_downsampled(&history->store->writer, &entry->kind, report->time_ms, err))
        return false;
    baseline.series = 0;
    baseline.flags &= ~(unsigned)(CHUNK_COARSE | CHUNK_DOWNSAMPLED);
    process_history_move(history, entry, baseline);
    return true;
}

static bool drop_block(struct process_history *history, struct history_entry *entry, struct err *err) {
    struct db *db = &history->store->writer;
    if (entry->report.flags & REPORT_BLOCKLESS)
        return true;
    set_flag(entry, REPORT_BLOCKLESS, true);
    return db_run(db, err, "DELETE FROM block WHERE id = ?", DB_INT(entry->report.id));
}

/* `after` is the next report with counters, or NULL. */
static bool prune(struct process_history *history, struct history_entry *entry, const struct history_entry *after,
                  bool *waits, struct err *err) {
    const struct process_state *process = &history->process;
    bool counts = entry->kind.flags & CHUNK_CUMULATIVE;
    bool is_waiting = counts && !after && process->drop_ms != DB_NONE && !entry->report.end && !process->anonymous;
    bool is_needed = is_waiting || (counts && after && entry_is_live(after));
    *waits |= is_waiting;
    if (!entry->kind.series)
        return is_needed || process_history_remove(history, entry, err);
    /* The compiler gets the last totals that a selection by labels can have. */
    is_needed |= counts && SOURCE_BIT(entry->kind.source) & SOURCES_LAST_TOTALS &&
                 (!after || after->kind.series != entry->kind.series);
    return is_needed || drop_block(history, entry, err);
}

bool links_prune(struct process_history *history, int64_t until_ms, struct err *err) {
    SCOPED(vec_scoped) entry_list counters = {0};
    struct process_state *process = &history->process;
    bool waits = false, is_whole = history->complete.from_ms <= process->disorder_ms;
    if ((is_whole && !process_history_load(history, PERIOD_ALWAYS, 0, err)) ||
        !list_entries(history, CHUNK_CUMULATIVE, &counters, err))
        return false;
    struct period known = is_whole ? PERIOD_ALWAYS : (struct period){history->complete.from_ms, until_ms};
    for (size_t i = 0; i < counters.len; i++) {
        struct history_entry *entry = counters.at[i];
        if (!entry_is_live(entry) && period_has(known, entry->report.time_ms) &&
            !prune(history, entry, i + 1 < counters.len ? counters.at[i + 1] : NULL, &waits, err))
            return false;
    }
    for (size_t i = 0; i < history->entries.len; i++) {
        struct history_entry *entry = history->entries.at[i];
        if (!entry->removed && (entry->kind.flags & (CHUNK_DOWNSAMPLED | CHUNK_CUMULATIVE)) == CHUNK_DOWNSAMPLED &&
            !drop_block(history, entry, err))
            return false;
    }
    if (!waits && process->drop_ms != DB_NONE)
        process->drop_ms = history->stored.drop_ms;
    return true;
}
