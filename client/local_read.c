#include "client/local_read.h"

#include "client/command.h"
#include "client/progress.h"
#include "client/sender.h"
#include "lib/base/buf.h"
#include "lib/base/file.h"
#include "lib/decode/decode.h"
#include "lib/local/file_origin.h"
#include "lib/local/mapped_files.h"

#include <pthread.h>
#include <sys/stat.h>

struct reading {
    const struct file_list *files;
    const struct local_read_options *options;
    bool *superseded; /* by file */
    struct mapped_files *mapped_files;
    struct progress progress;
    atomic_size_t next_file;

    pthread_mutex_t lock; /* for the rest */
    struct string_set identities;
    uint64_t repeats;
    size_t failed_file; /* the first in the list, so that the same input gives the same error */
    struct err failure;
};

struct worker {
    struct reading *reading;
    pthread_t thread;
    struct local_sum sum;
};

static void reading_deinit(struct reading *reading) {
    free(reading->superseded);
    mapped_files_destroy(reading->mapped_files);
    string_set_deinit(&reading->identities);
    pthread_mutex_destroy(&reading->lock);
}

/* The series of a numbered dump is its folder and process. *series is ID_NONE for a file without a number. */
static bool find_series(struct string_set *all, const char *path, uint32_t *series, uint64_t *sequence,
                        struct err *err) {
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    SCOPED(buf_deinit) struct buf key = {0};
    *series = ID_NONE;
    if (!file_origin_read(path, (struct bytes){0}, &envelope, err))
        return false;
    *sequence = envelope.sequence;
    buf_printf(&key, "%.*s%s", (int)(path_base(path) - path), path, envelope.process);
    return !envelope.has_sequence || (buf_ok(&key, err) && string_set_add(all, key.data, key.len, series, err));
}

/* jemalloc and gperftools number their dumps, and each tells all about its process so far. */
static bool find_superseded(struct reading *reading, uint64_t *count, struct err *err) {
    struct latest {
        size_t file;
        uint64_t sequence;
    };
    SCOPED(string_set_deinit) struct string_set all = {0};
    SCOPED(vec_scoped) VEC(struct latest) latest = {0};
    for (size_t file = 0; file < reading->files->files.len; file++) {
        struct latest this = {.file = file};
        uint32_t series;
        if (!find_series(&all, reading->files->files.at[file].path, &series, &this.sequence, err))
            return false;
        if (series == latest.len && !vec_push(&latest, this))
            return err_nomem(err);
        if (series >= latest.len || latest.at[series].sequence == this.sequence)
            continue;
        bool later = this.sequence > latest.at[series].sequence;
        reading->superseded[later ? latest.at[series].file : file] = true;
        if (later)
            latest.at[series] = this;
        ++*count;
    }
    return true;
}

/* As in the daemon, equal bytes count again if they come from another process or another place in their file. */
static bool check_repeat(struct reading *reading, const struct decode_input *input, bool *repeat, struct err *err) {
    *repeat = false;
    if (reading->files->files.len == 1)
        return true;
    const struct envelope *envelope = input->envelope;
    struct hash128 content = hash128(input->bytes.data, input->bytes.len);
    const uint64_t identity[] = {content.low, content.high, envelope->position, envelope->sequence,
                                 hash64(envelope->process, strlen(envelope->process), 0)};
    uint32_t id;
    pthread_mutex_lock(&reading->lock);
    size_t known = reading->identities.items.len;
    bool ok = string_set_add(&reading->identities, identity, sizeof identity, &id, err);
    *repeat = ok && id < known;
    reading->repeats += *repeat;
    pthread_mutex_unlock(&reading->lock);
    return ok;
}

static bool read_dump(void *context, const struct decode_input *input, struct err *err) {
    struct worker *worker = context;
    const struct local_read_options *options = worker->reading->options;
    SCOPED(decoded_deinit) struct decoded decoded = {0};
    bool repeat;
    if (!check_repeat(worker->reading, input, &repeat, err))
        return false;
    if (!repeat && !(decode(input, &decoded, err) && options->check(options->context, decoded.profile.fields, err) &&
                     local_sum_take_dump(&worker->sum, &decoded, input->envelope, err)))
        return false;
    if (decoded.dropped)
        command_say("%s: %s", input->envelope->file_name, decoded.dropped);
    progress_add(&worker->reading->progress, input->bytes.len);
    return true;
}

static bool read_file(struct worker *worker, const struct listed_file *file, struct err *err) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    struct stat status;
    if (!file_load(file->path, &content, err))
        return false;
    bool dated = content.mapped && stat(file->path, &status) == 0;
    envelope.file_time_ms = dated ? time_of_timespec(status.st_mtim) : time_now_ms();
    if (file->in_folder && sender_is_program(content.bytes)) {
        command_say("%s: passed over, as it is a program; --binary uses its symbols", file->path);
        return true;
    }
    return (envelope_set_file_name(&envelope, file->path, err) &&
            file_origin_read(file->path, content.bytes, &envelope, err) &&
            mapped_files_read(worker->reading->mapped_files, content.bytes, dated ? envelope.file_time_ms : TIME_NONE,
                              &envelope, err) &&
            local_each_dump(content.bytes, &envelope, worker->reading->options->max_dump_bytes, read_dump, worker,
                            err)) ||
           err_prefix(err, "%s", file->path);
}

static void *work(void *context) {
    struct worker *worker = context;
    struct reading *reading = worker->reading;
    for (size_t file; (file = reading->next_file++) < reading->files->files.len;) {
        struct err err;
        if (reading->superseded[file] || read_file(worker, &reading->files->files.at[file], &err))
            continue;
        reading->next_file = reading->files->files.len;
        pthread_mutex_lock(&reading->lock);
        if (file < reading->failed_file) {
            reading->failed_file = file;
            reading->failure = err;
        }
        pthread_mutex_unlock(&reading->lock);
    }
    return NULL;
}

/* Leaves the sum with the first worker, which is this thread. Threads that cannot be started are done without. */
static bool run_workers(struct reading *reading, struct worker *workers, size_t count, struct err *err) {
    for (size_t i = 0; i < count; i++)
        workers[i] = (struct worker){.reading = reading, .sum = LOCAL_SUM_INIT};
    size_t started = 1;
    while (started < count && pthread_create(&workers[started].thread, NULL, work, &workers[started]) == 0)
        started++;
    work(workers);
    for (size_t i = 1; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    progress_erase();
    bool ok = reading->failed_file == SIZE_MAX;
    if (!ok)
        *err = reading->failure;
    for (size_t i = 1; i < started; i++) {
        ok = ok && local_sum_take(&workers->sum, &workers[i].sum, err);
        local_sum_deinit(&workers[i].sum);
    }
    return ok;
}

static bool use_mapped_files(struct reading *reading, const struct stack_table *stacks, struct err *err) {
    for (size_t i = 0; i < stacks->modules.len; i++) {
        const char *path = mapped_files_path(reading->mapped_files, &stacks->modules.at[i].build_id);
        struct symbols_added added;
        if (!path || symbols_use_file(reading->options->symbols, path, &added, err))
            continue;
        if (err->cause == ERR_NOMEM)
            return false;
        command_say("%s", err->msg);
    }
    return true;
}

static void say(void *context, const char *message) {
    (void)context;
    command_say("%s", message);
}

bool local_read(const struct file_list *files, const struct local_read_options *options, struct local_read_result *out,
                struct err *err) {
    size_t count = options->threads < files->files.len ? options->threads : files->files.len;
    SCOPED(free_scoped) struct worker *workers = calloc(count, sizeof *workers);
    SCOPED(reading_deinit) struct reading reading = {
        .files = files,
        .options = options,
        .superseded = calloc(files->files.len, sizeof *reading.superseded),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .failed_file = SIZE_MAX,
    };
    if (!workers || !reading.superseded)
        return err_nomem(err);
    if (!find_superseded(&reading, &out->superseded, err) ||
        !mapped_files_create(options->binaries, say, NULL, &reading.mapped_files, err))
        return false;
    uint64_t total_bytes = 0;
    for (size_t i = 0; i < files->files.len; i++)
        total_bytes += reading.superseded[i] ? 0 : files->files.at[i].size;
    progress_init(&reading.progress, total_bytes);
    bool ok = run_workers(&reading, workers, count, err);
    out->sum = workers->sum;
    out->repeats = reading.repeats;
    return ok && use_mapped_files(&reading, &out->sum.profile.stacks, err);
}
