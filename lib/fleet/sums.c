#include "lib/fleet/sums.h"

#include "lib/profile/arithmetic.h"
#include "lib/select/processes.h"

/* Without fields it is the cover, and then the services follow the partial. */
struct sum_arguments {
    enum select_mode mode;
    field_set fields;
};

static void code_arguments(struct coder *c, struct sum_arguments *arguments) {
    CODE(c, arguments->mode, SELECT_FOR_COMPILER);
    CODE(c, arguments->fields, FIELDS_ALL);
}

static bool serve_sum(struct serving *serving, struct err *err) {
    SCOPED(partial_deinit) struct partial partial = {0};
    SCOPED(string_set_deinit) struct string_set services = {0};
    struct sum_arguments arguments = {0};
    code_arguments(&serving->arguments, &arguments);
    if (!coder_end(&serving->arguments, err) ||
        !store_sum(serving->reader, serving->selection, arguments.mode, arguments.fields, serving->host->reservation,
                   &partial, err) ||
        (!arguments.fields && !store_cover(serving->reader, serving->selection, &(struct coverage){0}, &services, err)))
        return false;
    partial_write(&serving->answer, &partial);
    for (size_t i = 0; i < services.items.len; i++)
        code_text(&serving->answer, &services.items.at[i].text);
    return true;
}

const struct peer_call call_sum = {"sum", serve_sum};

static bool ask_for_sums(struct fleet *fleet, const struct selection *selection, struct sum_arguments arguments,
                         struct member_answers *answers, struct err *err) {
    SCOPED(buf_deinit) struct buf encoded = {0};
    struct coder c = coder_writing(&encoded);
    code_arguments(&c, &arguments);
    return (arguments.fields ? fleet_call : fleet_call_once)(fleet, &call_sum, selection, &encoded, answers, err);
}

/* Without a range, gauges are taken at one moment, which is that of the newest report of any member. */
static bool agree_on_moment(struct fleet *fleet, struct selection *selection, enum select_mode mode,
                            struct member_answers *answers, struct err *err) {
    int64_t moment_ms = TIME_NONE;
    if (answers->count < 2 || selection->moment_ms || selection_has_range(selection))
        return true;
    if (!ask_for_sums(fleet, selection, (struct sum_arguments){.mode = mode}, answers, err))
        return false;
    FOR_EACH_ANSWER (answer, answers) {
        SCOPED(partial_deinit) struct partial partial = {0};
        if (!partial_read(&answer->c, &partial, err))
            return fleet_blame(fleet, answer->member, err);
        if (partial.coverage.moment_ms != TIME_NONE)
            moment_ms =
                moment_choose(moment_ms, partial.coverage.moment_ms, selection->now_ms ? selection->now_ms : INT64_MAX);
    }
    selection->moment_ms = moment_ms == TIME_NONE ? 0 : moment_ms;
    return true;
}

/* Where a member's detail is gone, the moment's hour takes the moment's place. What stands at the moment in another
 * member must then count for that whole hour. */
static void stretch_moment(struct partial *partial, struct partial *other) {
    if (partial->coverage.moment_ms == TIME_NONE || periods_join(&partial->standing) != 1 ||
        periods_join(&other->standing) <= 1)
        return;
    partial->standing.at[0] = other->standing.at[0];
    uint64_t factor = (uint64_t)period_ms(partial->standing.at[0]);
    partial->stood_ms *= (double)factor;
    FOR_EACH_FIELD (field, partial->profile.fields & FIELDS_GAUGE)
        for (size_t row = 0; row < partial->profile.rows; row++)
            partial->weighted[field].at[row] *= factor;
}

typedef VEC(const char *) name_list;

static bool add_answer(struct fleet *fleet, struct member_answer *answer, struct partial *out, name_list *services,
                       struct err *err) {
    SCOPED(partial_deinit) struct partial partial = {0};
    if (!partial_read(&answer->c, &partial, err))
        return fleet_blame(fleet, answer->member, err);
    for (const char *name = NULL; coder_has_more(&answer->c);) {
        code_text(&answer->c, &name);
        if (!vec_push(services, name))
            return err_nomem(err);
    }
    stretch_moment(&partial, out);
    stretch_moment(out, &partial);
    return fleet_accept(fleet, answer, err) &&
           reservation_grow(fleet->own.reservation, (out->profile.rows + partial.profile.rows) * QUERY_BYTES_PER_STACK,
                            err) &&
           partial_add(out, &partial, err);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool add_up(struct fleet *fleet, struct selection selection, struct sum_arguments arguments, struct partial *out,
                   struct string_set *services, struct err *err) {
    SCOPED(member_answers_deinit) struct member_answers answers = {0};
    SCOPED(vec_scoped) name_list names = {0};
    if (!fleet_find(fleet, &selection, &answers, err) ||
        !agree_on_moment(fleet, &selection, arguments.mode, &answers, err) ||
        !ask_for_sums(fleet, &selection, arguments, &answers, err))
        return false;
    out->coverage = (struct coverage){.first_ms = TIME_NONE, .last_ms = TIME_NONE, .moment_ms = TIME_NONE};
    FOR_EACH_ANSWER (answer, &answers)
        if (!add_answer(fleet, answer, out, &names, err))
            return false;
    sort_unless_sorted((void *)names.at, names.len, sizeof *names.at, compare_names);
    for (size_t i = 0; services && i < names.len; i++)
        if (!string_set_keep(services, &names.at[i], err))
            return false;
    return true;
}

bool fleet_cover(struct fleet *fleet, const struct selection *selection, struct coverage *out,
                 struct string_set *services, struct err *err) {
    SCOPED(partial_deinit) struct partial partial = {0};
    SCOPED(profile_deinit) struct profile nothing = {0};
    if (!add_up(fleet, *selection, (struct sum_arguments){.mode = SELECT_FOR_QUERY}, &partial, services, err))
        return false;
    partial_finish(&partial, &nothing);
    *out = partial.coverage;
    return true;
}

bool fleet_sum(struct fleet *fleet, const struct selection *selection, enum select_mode mode, field_set fields,
               struct partial *out, struct err *err) {
    return add_up(fleet, *selection, (struct sum_arguments){mode, fields & FIELDS_ALL}, out, NULL, err);
}

/* The arguments are a catalog and its stacks' numbers. The answer is a partial without fields, and their ids in it. */
static bool serve_stacks(struct serving *serving, struct err *err) {
    SCOPED(partial_deinit) struct partial partial = {0};
    struct coder *c = &serving->arguments;
    int64_t catalog = (int64_t)code_number(c, 0, INT32_MAX);
    size_t count = code_count(c, 0);
    SCOPED(free_scoped) uint32_t *numbers = calloc((2 * count) + 1, sizeof *numbers);
    if (!numbers)
        return err_nomem(err);
    uint32_t *ids = numbers + count;
    for (size_t i = 0; i < count; i++)
        coder_require(c, CODE(c, numbers[i], UINT32_MAX) > (i ? numbers[i - 1] : 0) || !i);
    if (!coder_end(c, err))
        return false;
    /* Retention may have removed them since they were named. */
    if (!store_load_stacks(serving->reader, catalog, numbers, count, &partial.profile.stacks, ids, err))
        return err->cause == ERR_DAMAGED && err_set(err, ERR_UNAVAILABLE, "it no longer has some stacks");
    if (!partial_extend(&partial, 0, err))
        return false;
    partial_write(&serving->answer, &partial);
    for (size_t i = 0; i < count; i++)
        CODE(&serving->answer, ids[i], UINT32_MAX);
    return true;
}

const struct peer_call call_stacks = {"stacks", serve_stacks};

bool fleet_load_stacks(struct fleet *fleet, int64_t catalog, const uint32_t *numbers, size_t count,
                       struct stack_table *table, uint32_t *ids, struct err *err) {
    SCOPED(member_answers_deinit) struct member_answers answers = {
        {{.member = &fleet->members.at[catalog / FLEET_ID_STEP]}}, 1};
    SCOPED(partial_deinit) struct partial partial = {0};
    SCOPED(buf_deinit) struct buf arguments = {0};
    struct member_answer *answer = answers.at;
    buf_varint(&arguments, (uint64_t)(catalog % FLEET_ID_STEP));
    buf_varint(&arguments, count);
    for (size_t i = 0; i < count; i++)
        buf_varint(&arguments, numbers[i]);
    if (!fleet_call(fleet, &call_stacks, &(struct selection)SELECTION_INIT, &arguments, &answers, err))
        return false;
    if (!partial_read(&answer->c, &partial, err))
        return fleet_blame(fleet, answer->member, err);
    for (size_t i = 0; i < count; i++)
        coder_require(&answer->c, CODE(&answer->c, ids[i], UINT32_MAX) < partial.profile.rows);
    SCOPED(free_scoped) uint32_t *added = calloc(partial.profile.rows + 1, sizeof *added);
    if (!(added || err_nomem(err)) || !fleet_accept(fleet, answer, err) ||
        !stack_table_add_all(table, &partial.profile.stacks, added, err))
        return false;
    for (size_t i = 0; i < count; i++)
        ids[i] = added[ids[i]];
    return true;
}
