/* Dumps into a profile. */
#include "lib/api/handle.h"
#include "lib/base/file.h"
#include "lib/local/mapped_files.h"

#include <sys/stat.h>

/* A file is summed on its own first, so that a bad dump in it leaves the profile as it was. */
struct reading {
    struct memprofd_profile *profile;
    struct envelope envelope;
    struct local_sum sum;
    VEC(const char *) binaries;
    struct mapped_files *mapped_files;
};

static void reading_deinit(struct reading *reading) {
    envelope_deinit(&reading->envelope);
    local_sum_deinit(&reading->sum);
    mapped_files_destroy(reading->mapped_files);
    vec_deinit(&reading->binaries);
}

static void warn(void *profile, const char *message) {
    handle_warn(profile, message);
}

static bool identify_mapped_files(struct reading *reading, struct bytes file, int64_t written_ms, struct err *err) {
    const struct string_set *binaries = &reading->profile->binaries;
    for (size_t i = 0; i <= binaries->items.len; i++)
        if (!vec_push(&reading->binaries, i < binaries->items.len ? binaries->items.at[i].text : NULL))
            return err_nomem(err);
    return mapped_files_create(reading->binaries.at, warn, reading->profile, &reading->mapped_files, err) &&
           mapped_files_read(reading->mapped_files, file, written_ms, &reading->envelope, err);
}

static bool keep_mapped_files(struct reading *reading, struct err *err) {
    const struct stack_table *stacks = &reading->sum.profile.stacks;
    for (size_t i = 0; i < stacks->modules.len; i++) {
        const char *path = mapped_files_path(reading->mapped_files, &stacks->modules.at[i].build_id);
        if (path && !string_set_keep(&reading->profile->mapped, &path, err))
            return false;
    }
    return true;
}

static bool read_dump(void *context, const struct decode_input *dump, struct err *err) {
    struct reading *reading = context;
    SCOPED(decoded_deinit) struct decoded decoded = {0};
    if (!decode(dump, &decoded, err))
        return false;
    if (decoded.dropped)
        handle_warn(reading->profile, decoded.dropped);
    return local_sum_take_dump(&reading->sum, &decoded, dump->envelope, err);
}

/* `written_ms` is TIME_NONE for what is not a file. */
static bool read_bytes(struct memprofd_profile *profile, struct bytes file, int64_t written_ms, struct err *err) {
    SCOPED(reading_deinit) struct reading reading = {profile, ENVELOPE_INIT, .sum = LOCAL_SUM_INIT};
    reading.envelope.file_time_ms = written_ms == TIME_NONE ? time_now_ms() : written_ms;
    return identify_mapped_files(&reading, file, written_ms, err) &&
           local_each_dump(file, &reading.envelope, DECODE_DEFAULT_MAX_BYTES, read_dump, &reading, err) &&
           keep_mapped_files(&reading, err) && local_sum_take(&profile->sum, &reading.sum, err);
}

static bool read_file(struct memprofd_profile *profile, const char *path, struct err *err) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    struct stat status;
    if (!file_load(path, &content, err))
        return false;
    bool dated = content.mapped && stat(path, &status) == 0;
    return read_bytes(profile, content.bytes, dated ? time_of_timespec(status.st_mtim) : TIME_NONE, err) ||
           err_prefix(err, "%s", path);
}

bool memprofd_read_file(struct memprofd_profile *profile, const char *path, struct memprofd_error *error) {
    struct err err;
    return handle_result(read_file(profile, path, &err), &err, error);
}

bool memprofd_read(struct memprofd_profile *profile, const void *data, size_t size, struct memprofd_error *error) {
    struct err err;
    return handle_result(read_bytes(profile, (struct bytes){size ? data : "", size}, TIME_NONE, &err), &err, error);
}
