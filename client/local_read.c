#include "client/local_read.h"

#include "client/command.h"
#include "client/progress.h"
#include "client/sender.h"
#include "lib/base/buf.h"
#include "lib/base/file.h"
#include "lib/base/parallel.h"
#include "lib/decode/decode.h"
#include "lib/local/file_origin.h"
#include "lib/local/mapped_files.h"

#include <pthread.h>
#include <sys/stat.h>

struct reading {
    const struct file_list *files;
    const struct local_read_options *options;
    struct mapped_files *mapped_files;
    struct progress progress;

    pthread_mutex_t lock;         /* for the rest */
    struct string_set identities; /* of the plain dumps, which two workers must not both take */
    struct string_set notes;      /* each is shown once */
};

struct worker {
    struct reading *reading;
    struct local_dumps dumps;
};

static void reading_deinit(struct reading *reading) {
    string_set_deinit(&reading->notes);
    mapped_files_destroy(reading->mapped_files);
    string_set_deinit(&reading->identities);
    pthread_mutex_destroy(&reading->lock);
}

static bool add_shared(struct reading *reading, struct string_set *set, const void *key, size_t len, bool *is_new,
                       struct err *err) {
    uint32_t id;
    pthread_mutex_lock(&reading->lock);
    size_t known = set->items.len;
    bool ok = string_set_add(set, key, len, &id, err);
    *is_new = set->items.len > known;
    pthread_mutex_unlock(&reading->lock);
    return ok;
}

static bool read_dump(void *context, const struct decode_input *input, struct err *err) {
    struct worker *worker = context;
    struct reading *reading = worker->reading;
    SCOPED(local_dump_deinit) struct local_dump dump = LOCAL_DUMP_INIT;
    bool is_new = true, is_news = false;
    struct decode_input narrowed = *input;
    narrowed.unwanted = reading->options->unwanted & ~FIELD_BIT(FIELD_MAX_LIFETIME_MS); /* tells how long it ran */
    if (!local_dump_init(&dump, &narrowed, err) ||
        !reading->options->check(reading->options->context, dump.decoded.profile.fields, err) ||
        (local_dump_is_plain(&dump) &&
         !add_shared(reading, &reading->identities, &dump.identity.hash, sizeof dump.identity.hash, &is_new, err)))
        return false;
    const char *note = dump.decoded.dropped;
    if (note && !add_shared(reading, &reading->notes, note, strlen(note), &is_news, err))
        return false;
    if (is_news)
        command_say("%s: %s", input->envelope->file_name, note);
    worker->dumps.repeats += !is_new;
    return !is_new || local_dumps_take_one(&worker->dumps, &dump, err);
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
    SCOPED(buf_deinit) struct buf plain = {0};
    uint64_t max_bytes = worker->reading->options->max_dump_bytes;
    struct bytes bytes;
    if (!local_unpack(&content, max_bytes, worker->reading->options->at_peak, &plain, &bytes, err) ||
        !envelope_set_file_name(&envelope, file->path, err) ||
        !file_origin_read(dated ? file->path : NULL, bytes, &envelope, err) ||
        !mapped_files_read(worker->reading->mapped_files, bytes, dated ? envelope.file_time_ms : TIME_NONE, &envelope,
                           err) ||
        !local_each_dump(bytes, &envelope, max_bytes, read_dump, worker, err))
        return err_prefix(err, "%s", file->path);
    progress_add(&worker->reading->progress, content.bytes.len);
    return true;
}

static bool read_nth_file(void *context, size_t worker, size_t task, struct err *err) {
    struct worker *workers = context;
    return read_file(&workers[worker], &workers->reading->files->files.at[task], err);
}

/* Several files are read side by side, and a single one in parts. Leaves the dumps with the first worker. */
static bool run_workers(struct reading *reading, struct worker workers[static PARALLEL_MAX], struct err *err) {
    for (size_t i = 0; i < PARALLEL_MAX; i++) {
        workers[i] = (struct worker){.reading = reading, .dumps = LOCAL_DUMPS_INIT};
        workers[i].dumps.long_run_ms = reading->options->long_run_ms;
    }
    bool ok = parallel_run(reading->files->files.len, read_nth_file, workers, err);
    progress_erase();
    for (size_t i = 1; i < PARALLEL_MAX; i++) {
        ok = ok && local_dumps_take(&workers->dumps, &workers[i].dumps, err);
        local_dumps_deinit(&workers[i].dumps);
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
    struct worker workers[PARALLEL_MAX];
    SCOPED(reading_deinit) struct reading reading = {
        .files = files,
        .options = options,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    if (!mapped_files_create(options->binaries, say, NULL, &reading.mapped_files, err))
        return false;
    uint64_t total_bytes = 0;
    for (size_t i = 0; i < files->files.len; i++)
        total_bytes += files->files.at[i].size;
    progress_init(&reading.progress, total_bytes);
    out->sum = LOCAL_SUM_INIT;
    bool ok =
        run_workers(&reading, workers, err) && local_dumps_take_sum(&workers->dumps, options->mode, &out->sum, err);
    out->repeats = workers->dumps.repeats;
    local_dumps_deinit(&workers->dumps);
    return ok && use_mapped_files(&reading, &out->sum.profile.stacks, err);
}
