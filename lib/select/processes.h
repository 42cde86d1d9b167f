/* The processes of a selection, and their histories. As in listing.h, a row lasts for one visit. */
#pragma once

#include "lib/select/history.h"
#include "lib/select/listing.h"

struct process_order {
    bool by_total; /* the most of the last report's `total` first, instead of the newest */
    unsigned
        total; /* a gauge or a memory figure. Processes that stand at the selection's moment come before the others */
    uint64_t limit; /* 0: none */
    bool standing;  /* only those that stand at selection.moment_ms, or else now_ms; their totals cover just that report
                     */
    int64_t moment_ms; /* 0, unless the moment for `by_total` is that of a wider selection */
};

typedef bool process_row_fn(void *context, const struct process_row *row, struct err *err);
bool store_list_processes(struct store_reader *reader, const struct selection *selection, struct process_order order,
                          process_row_fn *visit, void *context, struct err *err);

/* How the selected processes have sent their dumps. */
struct sender_counts {
    uint64_t repeating;         /* processes with several plain MemProf dumps and nothing else */
    uint64_t dropping, dropped; /* processes whose agent gave dumps up, and those dumps */
};

bool store_count_senders(struct store_reader *reader, const struct selection *selection, struct sender_counts *out,
                         struct err *err);

typedef bool history_fn(void *context, const struct selected_history *history, struct err *err);
/* Visits each process that has at least `least` selected reports. The visitor may use the reader. Histories and blocks
 * are read only in the store that holds them, and never from a peer. */
bool store_list_histories(struct store_reader *reader, const struct selection *selection, size_t least,
                          history_fn *visit, void *context, struct err *err);

/* Adds the catalog's stacks with these ascending numbers to the table. ids[i] becomes the id of numbers[i]. */
bool store_load_stacks(struct store_reader *reader, int64_t catalog, const uint32_t *numbers, size_t count,
                       struct stack_table *table, uint32_t *ids, struct err *err);
