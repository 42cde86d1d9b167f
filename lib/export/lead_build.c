#include "lib/export/lead_build.h"

#include "lib/analysis/allocator.h"
#include "lib/base/parallel.h"

#include <stdatomic.h>
#include <strings.h>
#include <sys/param.h>

struct build_candidate {
    uint32_t module;
    const struct build_id *id;
    const char *name;
    int64_t first_ms;
    bool is_program, is_asked, has_long_run, serves_lead;
    struct key_set functions; /* of its own in the profile, by GUID; just one, unless programs are to be compared */
};

struct election {
    const struct profile *profile;
    const struct frames *frames;
    VEC(struct build_candidate) candidates; /* by module until they are ranked */
};

static void election_deinit(struct election *election) {
    for (size_t i = 0; i < election->candidates.len; i++)
        key_set_deinit(&election->candidates.at[i].functions);
    vec_deinit(&election->candidates);
}

/* A stack without objects lies outside the selection. */
static bool counts(const struct profile *profile, size_t stack) {
    return profile->columns[FIELD_ALLOC_OBJECTS] && profile->columns[FIELD_ALLOC_OBJECTS][stack];
}

struct use_search {
    const struct profile *profile;
    atomic_bool *used; /* by location */
};

static bool find_used(void *context, struct range rows, struct err *err) {
    (void)err;
    const struct use_search search = *(struct use_search *)context;
    for (size_t id = rows.first; id < rows.end; id++) {
        struct stack stack = stack_table_stack(&search.profile->stacks, id);
        for (size_t i = counts(search.profile, id) ? stack.depth : 0; i-- > 0;)
            if (!search.used[stack.locations[i]])
                search.used[stack.locations[i]] = true;
    }
    return true;
}

static bool find_functions(struct election *election, struct err *err) {
    const struct stack_table *table = &election->profile->stacks;
    SCOPED(free_scoped) atomic_bool *used = calloc(table->locations.len + 1, sizeof *used);
    if (!used)
        return err_nomem(err);
    if (!parallel_ranges(election->profile->rows, find_used, &(struct use_search){election->profile, used}, err))
        return false;
    size_t programs = 0;
    for (size_t i = 0; i < election->candidates.len; i++)
        programs += election->candidates.at[i].is_program;
    for (uint32_t id = 0, number; id < table->locations.len; id++) {
        struct frame_chain chain = frames_at(election->frames, id);
        for (size_t i = 0; used[id] && i < chain.count && chain.frames[i].origin == FRAME_DWARF; i++) {
            struct build_candidate *owner = &election->candidates.at[table->locations.at[id].module];
            bool is_wanted = !owner->functions.keys.len || (owner->is_program && programs > 1);
            if (is_wanted && allocator_role(&chain.frames[i], "") == ROLE_PROGRAM &&
                !key_set_add(&owner->functions, chain.frames[i].guid, &number, err))
                return false;
        }
    }
    return true;
}

static bool find_long_runs(struct election *election, const struct profile *long_ones, struct err *err) {
    const struct stack_table *table = &long_ones->stacks;
    SCOPED(free_scoped) bool *ran = calloc(table->modules.len + 1, sizeof *ran);
    if (!ran)
        return err_nomem(err);
    for (size_t id = 0; id < long_ones->rows; id++) {
        struct stack stack = stack_table_stack(table, id);
        for (size_t i = counts(long_ones, id) ? stack.depth : 0; i-- > 0;)
            ran[MIN(table->locations.at[stack.locations[i]].module, table->modules.len)] = true;
    }
    for (size_t module = 0; module < table->modules.len; module++)
        for (size_t i = 0; ran[module] && i < election->candidates.len; i++)
            if (build_id_compare(election->candidates.at[i].id, &table->modules.at[module].build_id) == 0)
                election->candidates.at[i].has_long_run = true;
    return true;
}

static int compare_candidates(const void *left, const void *right) {
    const struct build_candidate *a = left, *b = right;
    const int64_t of_a[] = {a->functions.keys.len > 0, a->is_asked, a->is_program, a->serves_lead,
                            a->has_long_run,           a->first_ms};
    const int64_t of_b[] = {b->functions.keys.len > 0, b->is_asked, b->is_program, b->serves_lead,
                            b->has_long_run,           b->first_ms};
    for (size_t i = 0; i < COUNT_OF(of_a); i++)
        if (of_a[i] != of_b[i])
            return of_a[i] > of_b[i] ? -1 : 1;
    return build_id_compare(a->id, b->id);
}

static bool check_asked(const struct election *election, const char *asked, struct err *err) {
    size_t matches = 0;
    for (size_t i = 0; i < election->candidates.len; i++)
        matches += election->candidates.at[i].is_asked;
    return !asked || matches == 1 ||
           err_set(err, matches ? ERR_USAGE : ERR_NOT_FOUND,
                   "--build: %s with DWARF in the selected profiles has an id that starts with %.64s",
                   matches ? "more than one binary" : "no binary", asked);
}

/* Libraries go by their names up to the version. A program may be named after its version in any way. */
static bool are_versions(const struct build_candidate *a, const struct build_candidate *b) {
    const char *version = strstr(a->name, ".so.");
    if (a->is_program != b->is_program)
        return false;
    if (version ? strncmp(a->name, b->name, (size_t)(version - a->name) + strlen(".so")) == 0
                : strcmp(a->name, b->name) == 0)
        return true;
    size_t shared = 0;
    for (size_t i = 0; a->is_program && i < a->functions.keys.len; i++)
        shared += key_set_find(&b->functions, a->functions.keys.at[i]) != ID_NONE;
    return 2 * shared > MIN(a->functions.keys.len, b->functions.keys.len);
}

/* The libraries that ran with the lead build come before newer ones. */
static void find_programs(struct election *election, struct lead_choice *out) {
    struct build_candidate *all = election->candidates.at, *lead = NULL;
    for (struct build_candidate *one = all; one < all + election->candidates.len; one++) {
        if (!one->is_program || !one->functions.keys.len)
            continue;
        lead = !lead || compare_candidates(one, lead) < 0 ? one : lead;
    }
    if (!lead)
        return;
    out->program = lead->module;
    const struct build_candidate *newest = lead;
    size_t others = 0; /* it takes two to be rivals */
    for (struct build_candidate *one = all; one < all + election->candidates.len; one++) {
        others += one != lead && one->functions.keys.len;
        if (!lead->is_asked && one->functions.keys.len && one->first_ms > newest->first_ms && are_versions(one, lead))
            newest = one;
    }
    out->newest_program = newest->module;
    const struct stack_table *table = &election->profile->stacks;
    for (size_t id = 0; others > 1 && id < election->profile->rows; id++) {
        struct stack stack = stack_table_stack(table, id);
        bool is_leads = false;
        for (size_t i = stack.depth; i-- > 0 && !is_leads;)
            is_leads = table->locations.at[stack.locations[i]].module == lead->module;
        for (size_t i = 0; is_leads && i < stack.depth; i++)
            if (table->locations.at[stack.locations[i]].module != ID_NONE)
                all[table->locations.at[stack.locations[i]].module].serves_lead = true;
    }
}

static bool list_candidates(struct election *election, const struct runs *runs, struct err *err) {
    const struct stack_table *table = &election->profile->stacks;
    for (uint32_t module = 0; module < table->modules.len; module++) {
        const struct build_id *id = &table->modules.at[module].build_id;
        const struct build_seen *seen = runs_find_build(runs, id);
        struct build_candidate candidate = {module, id, election->frames->modules.at[module].name,
                                            .first_ms = seen ? seen->first_ms : 0,
                                            .is_program = seen && seen->is_program};
        if (!vec_push(&election->candidates, candidate))
            return err_nomem(err);
    }
    return find_functions(election, err) && find_long_runs(election, &runs->long_ones, err);
}

bool lead_build_choose(const struct profile *profile, const struct frames *frames, const struct runs *runs,
                       const char *asked, struct lead_choice *out, struct err *err) {
    SCOPED(election_deinit) struct election election = {.profile = profile, .frames = frames};
    *out = (struct lead_choice){calloc(profile->stacks.modules.len + 1, sizeof *out->leads), ID_NONE, ID_NONE};
    if (!out->leads)
        return err_nomem(err);
    if (!list_candidates(&election, runs, err))
        return false;
    struct build_candidate *all = election.candidates.at;
    size_t count = election.candidates.len;
    for (size_t i = 0; asked && *asked && i < count; i++)
        all[i].is_asked =
            all[i].functions.keys.len && strncasecmp(text_of_build_id(all[i].id).s, asked, strlen(asked)) == 0;
    if (!check_asked(&election, asked, err))
        return false;
    if (!count)
        return true;
    find_programs(&election, out);
    qsort(all, count, sizeof *all, compare_candidates);
    for (size_t i = 0; i < count; i++) {
        size_t lead = all[i].functions.keys.len ? 0 : i;
        while (lead < i && !(out->leads[all[lead].module] == all[lead].module && are_versions(&all[i], &all[lead])))
            lead++;
        out->leads[all[i].module] = all[lead].module;
    }
    return true;
}

bool lead_build_report(const struct lead_builds *builds, json_t *report, struct err *err) {
    struct build_id_text lead = text_of_build_id(&builds->lead);
    return json_put(report, "lead_build", json_of_text(builds->lead.len ? lead.s : NULL), err) &&
           (build_id_compare(&builds->lead, &builds->newest) == 0 ||
            json_warn(report, err,
                      "this describes build %.12s, as no run of the newer %.12s has lasted for the cold lifetime yet; "
                      "--build chooses",
                      lead.s, text_of_build_id(&builds->newest).s));
}
