/* The job that gives addresses their frames: from DWARF, unit by unit, and else from the symbol tables. */
#include "lib/symbolizer/chains.h"
#include "lib/symbolizer/jobs.h"
#include "lib/symbolizer/symbol_table.h"
#include "lib/symbols/batch.h"

/* The addresses that lie in one unit. */
struct address_batch {
    size_t unit;
    VEC(uint64_t) addresses;
    VEC(size_t) indexes; /* of each among the job's */
};

struct lookup {
    const struct job *job;
    struct dwarf_findings *findings;
    struct debug_info info;
    struct addresses addresses;
    struct symbol *symbols; /* by address */
    VEC(struct address_batch) shares;
    struct string_set paths[PARALLEL_MAX];
    struct string_set symbol_names;

    pthread_mutex_t lock; /* for the rest */
    struct batch_writer writer;
    bool *has_chain; /* by address */
};

/* clang writes no .debug_aranges, so each unit is asked for its ranges. A function that several units have belongs to
 * the first, whose copy the linker kept. */
static bool share_out(struct lookup *lookup, struct err *err) {
    const struct addresses *addresses = &lookup->addresses;
    SCOPED(free_scoped) uint32_t *owners = reallocarray(NULL, addresses->count + 1, sizeof *owners);
    if (!owners)
        return err_nomem(err);
    for (size_t i = 0; i < addresses->count; i++)
        owners[i] = ID_NONE;
    for (size_t i = 0; i < lookup->info.units.len; i++) {
        Dwarf_Die unit;
        size_t assigned = 0;
        bool ok = debug_info_unit(&lookup->info, 0, i, &unit, err) &&
                  ranges_assign(&unit, addresses, (uint32_t)lookup->shares.len, false, owners, &assigned, err);
        if (!ok && !findings_tolerate(lookup->info.findings, err))
            return false;
        if (assigned && !vec_push(&lookup->shares, (struct address_batch){.unit = i}))
            return err_nomem(err);
    }
    for (size_t i = 0; i < addresses->count; i++) {
        if (owners[i] == ID_NONE)
            continue;
        struct address_batch *share = &lookup->shares.at[owners[i]];
        if (!vec_push(&share->addresses, addresses->at[i]) || !vec_push(&share->indexes, i))
            return err_nomem(err);
    }
    return true;
}

/* Frees the chains. */
static bool write_chains(struct lookup *lookup, const struct address_batch *share, const struct frame_chain *chains,
                         struct err *err) {
    bool ok = true;
    pthread_mutex_lock(&lookup->lock);
    for (size_t i = 0; ok && i < share->addresses.len; i++) {
        lookup->has_chain[share->indexes.at[i]] = chains[i].count > 0;
        ok = !chains[i].count || batch_add(&lookup->writer, share->addresses.at[i], chains[i], err);
        free((void *)chains[i].frames);
    }
    pthread_mutex_unlock(&lookup->lock);
    return ok;
}

static bool resolve_share(struct lookup *lookup, size_t worker, const struct address_batch *share, struct err *err) {
    struct addresses addresses = {share->addresses.at, share->addresses.len, lookup->addresses.lowest_code};
    SCOPED(free_scoped) struct frame_chain *chains = calloc(addresses.count, sizeof *chains);
    Dwarf_Die unit;
    if (!chains)
        return err_nomem(err);
    if (!debug_info_unit(&lookup->info, worker, share->unit, &unit, err) ||
        !chains_find(&lookup->info, &unit, &addresses, &lookup->paths[worker], chains, err))
        return findings_tolerate(lookup->info.findings, err);
    return write_chains(lookup, share, chains, err);
}

static bool read_tables(struct lookup *lookup, struct err *err) {
    const struct job *job = lookup->job;
    const struct addresses addresses = {job->addresses, job->address_count, 1};
    for (size_t i = 0; i < COUNT_OF(job->table_paths); i++)
        if (job->table_paths[i][0] && !symbol_table_find(job->table_paths[i], &addresses, lookup->symbols, err) &&
            !findings_tolerate(lookup->findings, err))
            return false;
    return true;
}

/* The symbol tables, and then each unit. */
static bool run_task(void *context, size_t worker, size_t task, struct err *err) {
    struct lookup *lookup = context;
    return task == 0 ? read_tables(lookup, err) : resolve_share(lookup, worker, &lookup->shares.at[task - 1], err);
}

static bool open_dwarf(struct lookup *lookup, struct err *err) {
    if (!debug_info_open(lookup->job, lookup->findings, &lookup->info, err))
        return false;
    lookup->addresses.lowest_code = lookup->info.lowest_code;
    return share_out(lookup, err);
}

static bool add_symbol(struct lookup *lookup, uint64_t address, const char *name, struct err *err) {
    if (!name)
        return batch_add(&lookup->writer, address, (struct frame_chain){0}, err);
    uint32_t id;
    if (!string_set_add(&lookup->symbol_names, name, strcspn(name, "@"), &id, err))
        return false;
    struct frame frame = {.function = lookup->symbol_names.items.at[id].text, .file = "", .origin = FRAME_SYMBOL};
    return batch_add(&lookup->writer, address, (struct frame_chain){&frame, 1}, err);
}

bool run_resolve(const struct job *job, struct dwarf_findings *findings, struct buf *body, struct err *err) {
    size_t count = job->address_count;
    struct lookup lookup = {.job = job,
                            .findings = findings,
                            .addresses = {job->addresses, count, 1},
                            .symbols = calloc(count + 1, sizeof *lookup.symbols),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .has_chain = calloc(count + 1, sizeof *lookup.has_chain)};
    if (!lookup.has_chain || !lookup.symbols)
        return err_nomem(err);
    if ((job->dwarf_path[0] && !open_dwarf(&lookup, err)) ||
        !parallel_run(1 + lookup.shares.len, run_task, &lookup, err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!lookup.has_chain[i] && !add_symbol(&lookup, job->addresses[i], lookup.symbols[i].name, err))
            return false;
    return batch_write(&lookup.writer, body, err);
}
