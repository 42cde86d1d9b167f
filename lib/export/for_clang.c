#include "lib/export/for_clang.h"

#include "lib/base/text.h"
#include "lib/export/other_versions.h"
#include "lib/export/tail_calls.h"
#include "lib/memprof/short_runs.h"

void for_clang_deinit(struct for_clang *prepared) {
    profile_deinit(&prepared->copy);
    frames_deinit(&prepared->frames);
}

/* Both sums know a stack by its hash. ids[i] is the copy's id for stack i of `all`. */
static bool find_long_parts(const struct profile *all, const struct profile *long_ones, const uint32_t *ids,
                            struct long_part *out, struct err *err) {
    SCOPED(key_set_deinit) struct key_set hashes = {0};
    SCOPED(vec_scoped) VEC(uint32_t) rows = {0};
    for (uint32_t row = 0, id; row < long_ones->rows; row++)
        if (!key_set_add(&hashes, long_ones->stacks.stack_hashes.at[row].low, &id, err) ||
            !(id < rows.len || vec_push(&rows, row) || err_nomem(err)))
            return false;
    for (size_t i = 0; i < all->rows; i++) {
        uint32_t id = key_set_find(&hashes, all->stacks.stack_hashes.at[i].low);
        if (id < rows.len)
            long_part_add(&out[ids[i]], &(struct long_part){long_ones->columns[FIELD_ALLOC_OBJECTS][rows.at[id]],
                                                            long_ones->columns[FIELD_ALLOC_BYTES][rows.at[id]],
                                                            long_ones->columns[FIELD_LIFETIME_MS][rows.at[id]],
                                                            long_ones->columns[FIELD_LIFETIME_DENSITY][rows.at[id]]});
    }
    return true;
}

static bool make_copy(struct for_clang *out, const struct for_clang_input *input, struct call_tables *tables,
                      struct long_part **long_parts, struct err *err) {
    SCOPED(free_scoped) uint32_t *ids = calloc(input->profile->rows + 1, sizeof *ids);
    if (!ids)
        return err_nomem(err);
    if (!tail_calls_restore(tables, input->profile, &out->frames, &out->copy, ids, err))
        return false;
    if (out->copy.stacks.locations.len > input->profile->stacks.locations.len) {
        frames_deinit(&out->frames);
        out->frames = (struct frames){0};
        if (!symbols_resolve(input->symbols, &out->copy.stacks, input->cancelled, &out->frames, err))
            return false;
    }
    return !long_parts || (((*long_parts = calloc(out->copy.rows + 1, sizeof **long_parts)) || err_nomem(err)) &&
                           find_long_parts(input->profile, &input->runs->long_ones, ids, *long_parts, err));
}

static bool keep_to_lead(struct for_clang *out, const struct for_clang_input *input, const struct profile *profile,
                         struct call_tables *tables, struct err *err) {
    static const struct runs unknown;
    struct lead_choice choice;
    bool ok = lead_build_choose(profile, &out->frames, input->runs ? input->runs : &unknown,
                                params_get(input->params, "build"), &choice, err) &&
              other_versions_map(tables, &profile->stacks, choice.leads, &out->frames, err);
    free(choice.leads);
    if (ok && choice.program != ID_NONE) {
        out->builds.lead = profile->stacks.modules.at[choice.program].build_id;
        out->builds.newest = profile->stacks.modules.at[choice.newest_program].build_id;
    }
    return ok;
}

bool for_clang_init(struct for_clang *out, const struct for_clang_input *input, struct err *err) {
    SCOPED(call_tables_deinit) struct call_tables tables = {.symbols = input->symbols, .cancelled = input->cancelled};
    SCOPED(free_scoped) struct long_part *long_parts = NULL;
    struct hint_thresholds thresholds = HINT_THRESHOLDS_INIT;
    bool has_classes = (input->profile->fields & FIELDS_CLANG) == FIELDS_CLANG;
    bool mixed = has_classes && input->runs && (input->runs->long_ones.fields & FIELDS_CLANG) == FIELDS_CLANG;
    out->copied = mixed || profile_total(input->profile, FIELD_SAMPLES) > 0;
    const struct profile *profile = out->copied ? &out->copy : input->profile;
    return hint_thresholds_read(&thresholds, input->params, err) &&
           symbols_resolve(input->symbols, &input->profile->stacks, input->cancelled, &out->frames, err) &&
           (!out->copied || make_copy(out, input, &tables, mixed ? &long_parts : NULL, err)) &&
           keep_to_lead(out, input, profile, &tables, err) &&
           (!input->wants_calls || call_facts_find(&tables, &profile->stacks, &out->frames, err)) &&
           (!mixed || short_runs_stretch(&out->copy, &out->frames, long_parts, &thresholds, err));
}

bool for_clang_report_other_versions(uint64_t bytes, uint64_t bytes_total, json_t *report, struct err *err) {
    return json_put(report, "bytes_other_versions", json_of_u64(bytes), err) &&
           (!bytes || json_warn(report, err,
                                "%s of %s are left out, as they are from other versions of functions that have changed",
                                text_of_bytes((double)bytes).s, text_of_bytes((double)bytes_total).s));
}
