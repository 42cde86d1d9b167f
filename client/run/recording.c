#include "client/run/recording.h"

#include "client/command.h"

void recording_deinit(struct recording *recording) {
    local_sum_deinit(&recording->all);
    local_sum_deinit(&recording->peak);
    local_sum_deinit(&recording->last_ended);
    binaries_deinit(&recording->binaries);
}

static void empty(struct local_sum *sum) {
    local_sum_deinit(sum);
    *sum = LOCAL_SUM_INIT;
}

/* In-use values never add over time. */
static bool retire_last_ended(struct recording *recording, struct err *err) {
    struct profile *profile = &recording->last_ended.profile;
    FOR_EACH_FIELD (field, profile->fields & FIELDS_GAUGE)
        for (size_t row = 0; row < profile->rows; row++)
            profile->columns[field][row] = 0;
    bool ok = local_sum_take(&recording->all, &recording->last_ended, err);
    empty(&recording->last_ended);
    return ok;
}

bool recording_add(struct recording *recording, const struct scraped *report, bool is_last, struct err *err) {
    const struct envelope *envelope = &report->envelope;
    SCOPED(decoded_deinit) struct decoded decoded = {0};
    SCOPED(local_sum_deinit) struct local_sum sum = LOCAL_SUM_INIT;
    if (!decode(&(struct decode_input){buf_bytes(&report->dump), envelope, UINT64_MAX}, &decoded, err))
        return false;
    uint64_t inuse_bytes = profile_total(&decoded.profile, FIELD_INUSE_BYTES);
    if (!local_sum_take_dump(&sum, &decoded, envelope, err))
        return false;
    if (inuse_bytes > recording->peak_bytes || !recording->peak.coverage.profiles) {
        recording->peak_bytes = inuse_bytes;
        empty(&recording->peak);
        if (!local_sum_add(&recording->peak, &sum, err))
            return false;
    }
    if (envelope->peak || !envelope->end)
        return envelope->peak || !is_last || local_sum_take(&recording->all, &sum, err);
    return retire_last_ended(recording, err) && local_sum_take(&recording->last_ended, &sum, err);
}

bool recording_finish(struct recording *recording, const char *scratch, struct symbols **out, struct err *err) {
    if (!local_sum_take(&recording->all, &recording->last_ended, err) ||
        !symbols_open(&(struct symbols_options){0}, out, err))
        return false;
    const struct stack_table *stacks = &recording->all.profile.stacks;
    for (size_t i = 0; i < stacks->modules.len; i++) {
        struct kept_binary *binary = binaries_find(&recording->binaries, &stacks->modules.at[i].build_id);
        struct symbols_added added;
        if (binary && !(binary_ensure_path(binary, scratch, err) && symbols_use_file(*out, binary->path, &added, err)))
            command_say("warning: %s", err->msg);
    }
    return true;
}
