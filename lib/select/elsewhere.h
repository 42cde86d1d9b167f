/* Lets a reader answer for more than its own store. The functions of this folder that have a namesake here hand a
 * selection over to it, unless the store holds all of that selection. lib/fleet has the one implementation. */
#pragma once

#include "lib/base/memory_pool.h"
#include "lib/profile/coverage.h"
#include "lib/store/db/state.h"
#include "lib/store/index/selection.h"

struct chart_sum;
struct fleet;
struct module_row;
struct partial;
struct process_order;
struct process_row;
struct profile_row;
struct sender_counts;
struct series_row;
struct service_row;

#define VISITOR(row) bool (*visit)(void *, const struct row *, struct err *), void *context

struct elsewhere {
    /* Whether other stores may hold some of the selection, or of the catalog. */
    bool (*has)(const struct fleet *, const struct selection *);
    bool (*has_catalog)(int64_t catalog);

    bool (*cover)(struct fleet *, const struct selection *, struct coverage *, struct string_set *, struct err *);
    bool (*sum)(struct fleet *, const struct selection *, enum select_mode, field_set, struct partial *, struct err *);
    bool (*sum_chart)(struct fleet *, const struct selection *, struct chart_sum *, struct err *);
    bool (*list_services)(struct fleet *, const struct selection *, VISITOR(service_row), struct err *);
    bool (*list_series)(struct fleet *, const struct selection *, VISITOR(series_row), struct err *);
    bool (*list_profiles)(struct fleet *, const struct selection *, uint64_t limit, bool peak, VISITOR(profile_row),
                          struct err *);
    bool (*list_processes)(struct fleet *, const struct selection *, const struct process_order *, VISITOR(process_row),
                           struct err *);
    bool (*list_modules)(struct fleet *, VISITOR(module_row), struct err *);
    bool (*list_builds)(struct fleet *, const struct selection *,
                        bool (*visit)(void *, const struct build_id *, int64_t, bool, struct err *), void *context,
                        struct err *);
    bool (*count_senders)(struct fleet *, const struct selection *, struct sender_counts *, struct err *);
    bool (*load_stacks)(struct fleet *, int64_t catalog, const uint32_t *numbers, size_t count, struct stack_table *,
                        uint32_t *ids, struct err *);
};

#undef VISITOR

static inline void reader_extend(struct store_reader *reader, const struct elsewhere *elsewhere, struct fleet *fleet) {
    reader->elsewhere = elsewhere;
    reader->fleet = fleet;
}

static inline bool is_elsewhere(const struct store_reader *reader, const struct selection *selection) {
    return reader->elsewhere && reader->elsewhere->has(reader->fleet, selection);
}
