#include "lib/local/dumps.h"

bool local_dump_init(struct local_dump *dump, const struct decode_input *input, struct err *err) {
    return envelope_copy(&dump->envelope, input->envelope, err) && decode(input, &dump->decoded, err) &&
           profile_extend(&dump->decoded.profile, 0, err) &&
           dump_identify(&dump->envelope, input->bytes, &dump->decoded, &dump->identity, err);
}

void local_dump_deinit(struct local_dump *dump) {
    decoded_deinit(&dump->decoded);
    envelope_deinit(&dump->envelope);
}

bool local_dump_is_plain(const struct local_dump *dump) {
    return !dump->decoded.cumulative && !(dump->decoded.profile.fields & FIELDS_GAUGE) && !dump->envelope.end;
}

void local_dumps_deinit(struct local_dumps *dumps) {
    local_sum_deinit(&dumps->plain);
    string_set_deinit(&dumps->plain_identities);
    local_reports_deinit(&dumps->reports);
    string_set_deinit(&dumps->processes);
}

bool local_dumps_has_plain(const struct local_dumps *dumps, const struct local_dump *dump) {
    return string_set_find(&dumps->plain_identities, &dump->identity.hash, sizeof dump->identity.hash) != ID_NONE;
}

bool local_dumps_take_one(struct local_dumps *dumps, struct local_dump *dump, struct err *err) {
    const char *process = dump->envelope.process;
    size_t known = dumps->plain_identities.items.len;
    uint32_t id;
    if (!string_set_keep(&dumps->processes, &process, err))
        return false;
    if (!local_dump_is_plain(dump))
        return local_reports_add_one(&dumps->reports, &dump->decoded, &dump->envelope, dump->identity.hash,
                                     &dumps->repeats, err);
    if (!string_set_add(&dumps->plain_identities, &dump->identity.hash, sizeof dump->identity.hash, &id, err))
        return false;
    dumps->repeats += id < known;
    return id < known || local_sum_take_dump(&dumps->plain, &dump->decoded, &dump->envelope, dumps->long_run_ms, err);
}

static bool add_strings(struct string_set *set, const struct string_set *from, struct err *err) {
    uint32_t id;
    for (size_t i = 0; i < from->items.len; i++)
        if (!string_set_add(set, from->items.at[i].text, from->items.at[i].len, &id, err))
            return false;
    return true;
}

/* Adds all but the sum of the plain dumps, and tells whether that is new. */
static bool add_rest(struct local_dumps *dumps, const struct local_dumps *from, bool *is_new, struct err *err) {
    const struct string_set *identities = &from->plain_identities;
    size_t known = 0;
    for (size_t i = 0; i < identities->items.len; i++)
        known +=
            string_set_find(&dumps->plain_identities, identities->items.at[i].text, sizeof(struct hash128)) != ID_NONE;
    if (known && known < identities->items.len)
        return err_set(err, ERR_USAGE, "%zu of its %zu MemProf dumps have been read before, and would count twice",
                       known, identities->items.len);
    *is_new = !known;
    dumps->repeats += from->repeats + known;
    return add_strings(&dumps->plain_identities, identities, err) &&
           add_strings(&dumps->processes, &from->processes, err) &&
           local_reports_add(&dumps->reports, &from->reports, &dumps->repeats, err);
}

bool local_dumps_add(struct local_dumps *dumps, const struct local_dumps *from, struct err *err) {
    bool is_new;
    return add_rest(dumps, from, &is_new, err) && (!is_new || local_sum_add(&dumps->plain, &from->plain, err));
}

bool local_dumps_take(struct local_dumps *dumps, struct local_dumps *from, struct err *err) {
    bool is_new;
    return add_rest(dumps, from, &is_new, err) && (!is_new || local_sum_take(&dumps->plain, &from->plain, err));
}

/* *reported has the reports' stacks. */
static bool finish_sum(const struct local_dumps *dumps, enum select_mode mode, struct local_sum *reported,
                       struct local_sum *out, struct err *err) {
    if (!local_reports_sum(&dumps->reports, mode, dumps->long_run_ms, reported, err) ||
        !local_sum_take(out, reported, err))
        return false;
    out->coverage.processes = dumps->processes.items.len;
    return true;
}

bool local_dumps_sum(const struct local_dumps *dumps, enum select_mode mode, struct local_sum *out, struct err *err) {
    SCOPED(local_sum_deinit) struct local_sum reported = LOCAL_SUM_INIT;
    return stack_table_copy(&reported.profile.stacks, &dumps->reports.stacks, err) &&
           local_sum_add(out, &dumps->plain, err) && finish_sum(dumps, mode, &reported, out, err);
}

bool local_dumps_take_sum(struct local_dumps *dumps, enum select_mode mode, struct local_sum *out, struct err *err) {
    SCOPED(local_sum_deinit) struct local_sum reported = LOCAL_SUM_INIT;
    reported.profile.stacks = dumps->reports.stacks;
    dumps->reports.stacks = (struct stack_table){0};
    return local_sum_take(out, &dumps->plain, err) && finish_sum(dumps, mode, &reported, out, err);
}
