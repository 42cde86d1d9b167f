#include "lib/symbols/units.h"

#include "lib/symbols/c_string.h"
#include "lib/symbols/state.h"
#include "lib/symbols/symbols.h"

static bool ask(struct symbols *symbols, const struct build_id *build_id, const atomic_bool *cancelled,
                struct job_reply *reply, struct err *err) {
    SCOPED(build_lock_release) struct build_lock lock = {0};
    SCOPED(stored_build_deinit) struct stored_build build = {0};
    if (!build_lock_acquire(symbols, build_id, cancelled, &lock, err) || !symbols_load(symbols, build_id, &build, err))
        return false;
    if (!build.has_dwarf)
        return true;
    struct job job = stored_build_job(&build, JOB_UNITS);
    symbols_limit(symbols, &job);
    return job_run(&job, cancelled, reply, err) ||
           err_prefix(err, "cannot list the compile units of %s", stored_build_name(&build));
}

bool symbols_list_units(struct symbols *symbols, const struct build_id *build_id, const atomic_bool *cancelled,
                        compile_unit_fn *visit, void *context, struct err *err) {
    SCOPED(job_reply_deinit) struct job_reply reply = {0};
    SCOPED(vec_scoped) VEC(uint64_t) guids = {0};
    if (build_id->len && !ask(symbols, build_id, cancelled, &reply, err))
        return false;
    for (struct cursor *c = &reply.body; cursor_left(c);) {
        struct compile_unit unit;
        uint64_t count;
        if (!cursor_c_string(c, "unit name", &unit.name, err) || !cursor_c_string(c, "folder", &unit.folder, err) ||
            !cursor_count(c, "GUID count", sizeof *guids.at, &count, err))
            return false;
        if (!vec_reserve(&guids, count))
            return err_nomem(err);
        for (size_t i = 0; i < count; i++)
            if (!cursor_u64le(c, "GUID", &guids.at[i], err))
                return false;
        unit.guids = guids.at;
        unit.guid_count = count;
        if (!visit(context, &unit, err))
            return false;
    }
    return true;
}
