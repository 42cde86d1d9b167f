/* Dumps into a profile. */
#include "lib/api/handle.h"
#include "lib/base/file.h"
#include "lib/local/file_origin.h"
#include "lib/local/mapped_files.h"

#include <sys/stat.h>

/* A file is summed on its own first, so that a bad dump in it leaves the profile as it was. */
struct api_reading {
    struct memprofd_profile *profile;
    struct envelope envelope;
    struct local_dumps dumps;
    VEC(const char *) binaries;
    struct mapped_files *mapped_files;
};

static void reading_deinit(struct api_reading *reading) {
    envelope_deinit(&reading->envelope);
    local_dumps_deinit(&reading->dumps);
    mapped_files_destroy(reading->mapped_files);
    vec_deinit(&reading->binaries);
}

static void warn(void *profile, const char *message) {
    handle_warn(profile, message);
}

static bool identify_mapped_files(struct api_reading *reading, struct bytes file, int64_t written_ms, struct err *err) {
    const struct string_set *binaries = &reading->profile->binaries;
    for (size_t i = 0; i <= binaries->items.len; i++)
        if (!vec_push(&reading->binaries, i < binaries->items.len ? binaries->items.at[i].text : NULL))
            return err_nomem(err);
    return mapped_files_create(reading->binaries.at, warn, reading->profile, &reading->mapped_files, err) &&
           mapped_files_read(reading->mapped_files, file, written_ms, &reading->envelope, err);
}

static bool keep_mapped_files(struct api_reading *reading, const struct stack_table *stacks, struct err *err) {
    for (size_t i = 0; i < stacks->modules.len; i++) {
        const char *path = mapped_files_path(reading->mapped_files, &stacks->modules.at[i].build_id);
        if (path && !string_set_keep(&reading->profile->mapped, &path, err))
            return false;
    }
    return true;
}

static bool read_dump(void *context, const struct decode_input *input, struct err *err) {
    struct api_reading *reading = context;
    SCOPED(local_dump_deinit) struct local_dump dump = LOCAL_DUMP_INIT;
    if (!local_dump_init(&dump, input, err) || !keep_mapped_files(reading, &dump.decoded.profile.stacks, err))
        return false;
    if (local_dumps_has_plain(&reading->profile->dumps, &dump))
        return true;
    if (dump.decoded.dropped)
        handle_warn(reading->profile, dump.decoded.dropped);
    return local_dumps_take_one(&reading->dumps, &dump, err);
}

/* For what is not a file, `path` is NULL and `written_ms` is TIME_NONE. */
static bool read_bytes(struct memprofd_profile *profile, const struct file_content *content, const char *path,
                       int64_t written_ms, struct err *err) {
    SCOPED(reading_deinit) struct api_reading reading = {profile, ENVELOPE_INIT, .dumps = LOCAL_DUMPS_INIT};
    SCOPED(buf_deinit) struct buf plain = {0};
    struct bytes file;
    reading.dumps.long_run_ms = profile->dumps.long_run_ms;
    if (!local_unpack(content, DECODE_DEFAULT_MAX_BYTES, false, &plain, &file, err))
        return false;
    reading.envelope.file_time_ms = written_ms == TIME_NONE ? time_now_ms() : written_ms;
    return file_origin_read(path, file, &reading.envelope, err) &&
           identify_mapped_files(&reading, file, written_ms, err) &&
           local_each_dump(file, &reading.envelope, DECODE_DEFAULT_MAX_BYTES, read_dump, &reading, err) &&
           local_dumps_take(&profile->dumps, &reading.dumps, err);
}

static bool read_file(struct memprofd_profile *profile, const char *path, struct err *err) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    struct stat status;
    if (!file_load(path, &content, err))
        return false;
    bool dated = content.mapped && stat(path, &status) == 0;
    return read_bytes(profile, &content, dated ? path : NULL, dated ? time_of_timespec(status.st_mtim) : TIME_NONE,
                      err) ||
           err_prefix(err, "%s", path);
}

bool memprofd_read_file(struct memprofd_profile *profile, const char *path, struct memprofd_error *error) {
    struct err err;
    return handle_result(read_file(profile, path, &err), &err, error);
}

bool memprofd_read(struct memprofd_profile *profile, const void *data, size_t size, struct memprofd_error *error) {
    struct err err;
    return handle_result(
        read_bytes(profile, &(struct file_content){.bytes = {size ? data : "", size}}, NULL, TIME_NONE, &err), &err,
        error);
}
