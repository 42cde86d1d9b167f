#include "client/run/recording.h"

#include "client/command.h"
#include "lib/profile/module_path.h"

void recording_deinit(struct recording *recording) {
    local_dumps_deinit(&recording->last_reports);
    local_dump_deinit(&recording->last_ended);
    local_sum_deinit(&recording->all);
    local_sum_deinit(&recording->peak);
    binaries_deinit(&recording->binaries);
}

static bool note_peak(struct recording *recording, const struct local_dump *dump, struct err *err) {
    uint64_t inuse_bytes = profile_total(&dump->decoded.profile, FIELD_INUSE_BYTES);
    if (inuse_bytes <= recording->peak_bytes && recording->peak.coverage.profiles)
        return true;
    SCOPED(decoded_deinit) struct decoded copy = dump->decoded;
    copy.profile = (struct profile){0};
    recording->peak_bytes = inuse_bytes;
    local_sum_deinit(&recording->peak);
    recording->peak = LOCAL_SUM_INIT;
    return profile_merge(&copy.profile, &dump->decoded.profile, err) &&
           local_sum_take_dump(&recording->peak, &copy, &dump->envelope, 0, err);
}

bool recording_add(struct recording *recording, const struct scraped *report, bool is_last, struct err *err) {
    SCOPED(local_dump_deinit) struct local_dump dump = LOCAL_DUMP_INIT;
    if (!local_dump_init(
            &dump, &(struct decode_input){buf_bytes(&report->dump), &report->envelope, .max_bytes = UINT64_MAX}, err) ||
        !note_peak(recording, &dump, err))
        return false;
    if (!dump.envelope.end)
        return dump.envelope.peak || !is_last || local_dumps_take_one(&recording->last_reports, &dump, err);
    struct local_dump earlier = recording->last_ended;
    recording->last_ended = dump;
    dump = earlier;
    return !dump.envelope.end || local_dumps_take_one(&recording->last_reports, &dump, err);
}

/* A process that has ended has nothing in use, so the last one is taken as it was just before. */
static bool sum_all(struct recording *recording, struct err *err) {
    struct local_dump *last = &recording->last_ended;
    bool has_last = last->envelope.end;
    last->envelope.end = END_NONE;
    return (!has_last || local_dumps_take_one(&recording->last_reports, last, err)) &&
           local_dumps_take_sum(&recording->last_reports, SELECT_FOR_QUERY, &recording->all, err);
}

bool recording_finish(struct recording *recording, const char *scratch, struct symbols **out, struct err *err) {
    if (!sum_all(recording, err) || !symbols_open(&(struct symbols_options){0}, out, err))
        return false;
    const struct stack_table *stacks = &recording->all.profile.stacks;
    for (size_t i = 0; i < stacks->modules.len; i++) {
        struct kept_binary *binary = binaries_find(&recording->binaries, &stacks->modules.at[i].build_id);
        struct symbols_added added;
        if (!stacks->modules.at[i].build_id.len)
            command_say("warning: %s has no build id, so its frames get no names; link it with -Wl,--build-id",
                        module_path_without_note(stacks->modules.at[i].path));
        if (binary && !(binary_ensure_path(binary, scratch, err) && symbols_use_file(*out, binary->path, &added, err)))
            command_say("warning: %s", err->msg);
    }
    return true;
}
