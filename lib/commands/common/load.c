#include "lib/commands/common/load.h"

#include "lib/commands/common/names.h"
#include "lib/memprof/hint.h"
#include "lib/select/listing.h"

void load_release(struct load *load) {
    view_deinit(&load->view);
    measure_deinit(&load->measure);
    frames_deinit(&load->frames);
    profile_deinit(&load->profile);
    runs_deinit(&load->runs);
    load->profile = (struct profile){0};
    load->frames = (struct frames){0};
}

void load_deinit(struct load *load) {
    load_release(load);
    selection_deinit(&load->selection);
    string_set_deinit(&load->services);
    params_deinit(&load->flags);
}

static bool check_one_service(const struct load *load, struct store_reader *reader, struct err *err) {
    if (load->services.items.len < 2)
        return true;
    struct selection memprof = load->selection;
    memprof.sources = SOURCES_COMPILER;
    SCOPED(string_set_deinit) struct string_set services = {0};
    if (!store_cover(reader, &memprof, &(struct coverage){0}, &services, err))
        return false;
    if (services.items.len < 2)
        return true;
    SCOPED(buf_deinit) struct buf names = {0};
    describe_names(&services, &names);
    return buf_ok(&names, err) &&
           err_set(err, ERR_USAGE, "the compiler's profile is for one service; choose with --service: %s", names.data);
}

static bool note_build(void *runs, const struct build_id *id, int64_t first_ms, bool is_program, struct err *err) {
    return runs_add_build(runs, (struct build_seen){*id, first_ms, is_program}, err);
}

/* Where only each process's last report counts, its earlier ones do not make it a short run. */
static bool load_runs(struct load *load, const struct query *query, struct store_reader *reader, struct err *err) {
    const struct coverage *all = &load->coverage;
    struct runs *runs = &load->runs;
    struct selection lasting = load->selection;
    struct coverage long_ones;
    uint64_t lifetime_ms;
    if (!hint_cold_lifetime_read(query->params, &lifetime_ms, err))
        return false;
    lasting.sources = SOURCES_COMPILER & (lasting.sources ? lasting.sources : SOURCES_COMPILER);
    lasting.min_life_ms = (int64_t)lifetime_ms;
    if (!store_list_builds(reader, &load->selection, note_build, runs, err) ||
        !store_cover(reader, &lasting, &long_ones, NULL, err))
        return false;
    runs->has_long = long_ones.profiles > 0;
    runs->has_short =
        all->sources & ~SOURCES_LAST_TOTALS ? long_ones.profiles < all->profiles : long_ones.processes < all->processes;
    return !runs->has_long || !runs->has_short ||
           store_select(reader, &lasting, SELECT_FOR_COMPILER, FIELDS_CLANG, query->reservation, &runs->long_ones, NULL,
                        err);
}

bool load_profile(struct load *load, const struct query *query, struct store_reader *reader, enum select_mode mode,
                  field_set fields, struct err *err) {
    return (mode != SELECT_FOR_COMPILER || check_one_service(load, reader, err)) &&
           store_select(reader, &load->selection, mode, fields, query->reservation, &load->profile, &load->coverage,
                        err) &&
           (mode != SELECT_FOR_COMPILER || load_runs(load, query, reader, err));
}

bool load_stacks(struct load *load, const struct query *query, struct store_reader *reader, enum select_mode mode,
                 field_set fields, struct err *err) {
    return load_profile(load, query, reader, mode, fields, err) &&
           symbols_resolve(query->symbols, &load->profile.stacks, query->cancelled, &load->frames, err);
}

bool load_for_clang(struct load *load, const struct query *query, struct store_reader *reader, field_set fields,
                    bool wants_calls, struct err *err) {
    SCOPED(for_clang_deinit) struct for_clang prepared = {0};
    const struct for_clang_input input = {&load->profile, &load->runs,      query->params,
                                          query->symbols, query->cancelled, wants_calls};
    if (!load_profile(load, query, reader, SELECT_FOR_COMPILER, fields | FIELD_BIT(FIELD_SAMPLES), err) ||
        !for_clang_init(&prepared, &input, err))
        return false;
    if (prepared.copied) {
        profile_deinit(&load->profile);
        load->profile = prepared.copy;
    }
    load->frames = prepared.frames;
    load->builds = prepared.builds;
    prepared = (struct for_clang){0};
    return true;
}

bool load_measure(struct load *load, const struct query *query, struct store_reader *reader,
                  const struct metric *metric, field_set extra, struct err *err) {
    if (metric->sources)
        load->selection.sources = metric->sources;
    field_set fields = metric->fields | metric->variance | extra;
    return metric_check_stacks(metric, err) &&
           (metric->cold_only ? load_for_clang(load, query, reader, fields, false, err)
                              : load_stacks(load, query, reader, metric->mode, fields, err)) &&
           measure_init(&load->measure, metric, &load->profile, &load->frames, query->params, err) &&
           view_init(&load->view, &load->profile.stacks, &load->frames, load->coverage.sources, query->params,
                     query->cancelled, err);
}

bool load_settle_metric(struct load *load, struct query *query, json_t *answer, struct err *err) {
    if (params_get(query->params, "metric") || !load_has_ended(load) ||
        !(load->available & FIELD_BIT(FIELD_ALLOC_BYTES)))
        return true;
    query->params = &load->flags;
    load->shows_allocated = true;
    return params_add(&load->flags, "metric", "alloc_bytes", err) &&
           json_warn(answer, err,
                     "the selected processes have ended, so this is what they allocated; --profile peak shows the heap "
                     "at its highest, and --profile last at the end");
}

bool load_choose_metric(field_set available, const struct query *query, json_t *answer, const struct metric **out,
                        struct err *err) {
    return metric_choose(query->params, available, out, err) &&
           json_put(answer, "metric", json_string((*out)->name), err) &&
           json_put(answer, "unit", json_string((*out)->unit), err);
}
