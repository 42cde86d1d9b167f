#include "client/command.h"
#include "client/file_list.h"
#include "client/sender.h"
#include "lib/base/buf.h"
#include "lib/base/file.h"
#include "lib/decode/decode.h"
#include "lib/decode/heaptrack_report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each connection has one file under way. Several keep the daemon's workers busy, and share its syncs. */
enum { CONNECTIONS = 8, PIPE_HEAD_BYTES = 256 << 20, PIPE_READ_BYTES = 1 << 16 };

struct push_outcome {
    json_t *receipts;
    json_t *error; /* NULL unless the file failed */
    bool out_of_memory, tried;
};

struct push {
    const struct invocation *invocation;
    struct sender sender;
    struct file_list list;
    struct push_outcome *outcomes; /* by file */
    atomic_size_t next_file;
    atomic_bool given_up; /* the daemon cannot take anything now */
};

static void push_deinit(struct push *push) {
    for (size_t i = 0; push->outcomes && i < push->list.files.len; i++) {
        json_decref(push->outcomes[i].receipts);
        json_decref(push->outcomes[i].error);
    }
    free(push->outcomes);
    file_list_deinit(&push->list);
    sender_deinit(&push->sender);
}

static void keep_receipt(void *context, json_t *receipt) {
    struct push_outcome *outcome = context;
    outcome->out_of_memory |= json_array_append_new(outcome->receipts, receipt) != 0;
}

/* Raw dumps are passed on as they come. A text profile is read whole, since its mappings stand at its end. */
static bool read_pipe_head(int fd, struct buf *head, struct err *err) {
    while ((head->len < PIPE_HEAD_BYTES || heaptrack_recognizes(buf_bytes(head))) &&
           !decode_is_raw_memprof(buf_bytes(head)) &&
           (head->len < PIPE_READ_BYTES || sender_needs_whole(buf_bytes(head)))) {
        uint8_t *room = buf_room(head, PIPE_READ_BYTES);
        if (!room)
            return err_nomem(err);
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, PIPE_READ_BYTES));
        if (got <= 0)
            return got == 0 || err_errno(err, "cannot read");
        head->len += (size_t)got;
    }
    return true;
}

static bool send_file(struct push *push, struct connection *connection, size_t index, struct err *err) {
    const struct listed_file *listed = &push->list.files.at[index];
    bool is_stdin = strcmp(listed->path, "-") == 0;
    SCOPED(fd_scoped) int fd = is_stdin ? dup(STDIN_FILENO) : open(listed->path, O_RDONLY | O_CLOEXEC);
    SCOPED(file_content_deinit) struct file_content content = {0};
    SCOPED(buf_deinit) struct buf head = {0};
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return err_errno(err, "cannot open");
    struct dump_file file = {.path = listed->path, .fd = fd, .is_pipe = !S_ISREG(status.st_mode)};
    if (!(file.is_pipe ? read_pipe_head(fd, &head, err) : file_load_fd(fd, "it", &content, err)))
        return false;
    file.content = file.is_pipe ? buf_bytes(&head) : content.bytes;
    file.is_mapped = content.mapped;
    file.to = content.bytes.len;
    file.written_ms = file.is_pipe ? TIME_NONE : time_of_timespec(status.st_mtim);
    if (listed->in_folder && sender_is_program(file.content)) {
        command_say("%s: passed over, as it is a program; --binary sends its symbols", listed->path);
        return true;
    }
    return sender_send(&push->sender, connection, &file, keep_receipt, &push->outcomes[index], err);
}

static void note_failure(struct push *push, size_t index, struct err *err) {
    struct push_outcome *outcome = &push->outcomes[index];
    const char *path = push->list.files.at[index].path;
    outcome->error = json_pack("{so ss so so}", "file", json_of_text(path), "cause", err_cause_name(err->cause),
                               "message", json_of_text(err->msg), "offset",
                               err->offset == ERR_NO_OFFSET ? json_null() : json_of_u64(err->offset));
    outcome->out_of_memory |= !outcome->error;
    if (err->cause == ERR_UNAVAILABLE && atomic_exchange(&push->given_up, true))
        return;
    err_spell_offset(err);
    command_say("%s: %s", strcmp(path, "-") == 0 ? "standard input" : path, err->msg);
}

static void send_files(struct push *push, struct connection *connection) {
    for (size_t index; !push->given_up && (index = push->next_file++) < push->list.files.len;) {
        struct push_outcome *outcome = &push->outcomes[index];
        struct err err;
        outcome->tried = true;
        outcome->receipts = json_array();
        if (!send_file(push, connection, index, &err))
            note_failure(push, index, &err);
    }
}

/* A thread that cannot start leaves its share to the others. */
static void *send_on_own_connection(void *context) {
    struct push *push = context;
    SCOPED(connection_close) struct connection *connection = NULL;
    struct err ignored;
    if (connection_open(&push->invocation->options, &connection, &ignored))
        send_files(push, connection);
    return NULL;
}

static void send_all(struct push *push, struct connection *connection) {
    pthread_t threads[CONNECTIONS - 1];
    size_t started = 0;
    while (started < COUNT_OF(threads) && started + 1 < push->list.files.len &&
           pthread_create(&threads[started], NULL, send_on_own_connection, push) == 0)
        started++;
    send_files(push, connection);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    progress_erase();
}

static bool list_files(struct push *push, struct err *err) {
    if (push->invocation->operands.len == 0)
        return err_set(err, ERR_USAGE, "name a file or folder to push, or - for standard input");
    for (size_t i = 0; i < push->invocation->operands.len; i++) {
        const char *operand = push->invocation->operands.at[i];
        if (!file_list_add(&push->list, operand, err))
            return false;
    }
    if (push->list.files.len == 0)
        return err_set(err, ERR_NOT_FOUND, "there is no file in %s", push->invocation->operands.at[0]);
    uint64_t total_bytes = 0;
    for (size_t i = 0; i < push->list.files.len; i++)
        total_bytes += push->list.files.at[i].size;
    progress_init(&push->sender.progress, total_bytes);
    push->outcomes = calloc(push->list.files.len, sizeof *push->outcomes);
    return push->outcomes || err_nomem(err);
}

static bool make_answer(const struct push *push, json_t **answer, struct err *err) {
    json_auto_t *receipts = json_array();
    json_auto_t *errors = json_array();
    uint64_t repeats = 0, bytes = 0, untried = 0;
    for (size_t i = 0; i < push->list.files.len; i++) {
        const struct push_outcome *outcome = &push->outcomes[i];
        untried += !outcome->tried;
        if (outcome->out_of_memory || (outcome->tried && json_array_extend(receipts, outcome->receipts) != 0) ||
            (outcome->error && json_array_append(errors, outcome->error) != 0))
            return err_nomem(err);
    }
    size_t i;
    const json_t *receipt;
    json_array_foreach (receipts, i, receipt) {
        repeats += json_is_true(json_object_get(receipt, "repeat"));
        bytes += json_u64_at(receipt, "size");
    }
    *answer = json_pack("{ss so so so so so so sO sO}", "service", push->sender.envelope.service, "files",
                        json_of_u64(push->list.files.len), "failed_files",
                        json_of_u64(json_array_size(errors) + untried), "dumps", json_of_u64(json_array_size(receipts)),
                        "stored", json_of_u64(json_array_size(receipts) - repeats), "repeats", json_of_u64(repeats),
                        "bytes", json_of_u64(bytes), "receipts", receipts, "errors", errors);
    return *answer || err_nomem(err);
}

static bool show_push(const struct invocation *invocation, const json_t *answer, struct err *err) {
    (void)invocation, (void)err;
    uint64_t dumps = json_u64_at(answer, "dumps"), repeats = json_u64_at(answer, "repeats");
    if (dumps == 0)
        return true;
    printf("%s: sent %s (%s), %s new", json_text_at(answer, "service"), text_of_many(dumps, "dump").s,
           text_of_bytes(json_number_at(answer, "bytes")).s, text_of_count(dumps - repeats).s);
    if (repeats > 0)
        printf(", %s already stored", text_of_many(repeats, "repeat").s);
    puts(".");
    return true;
}

static bool run_push(const struct command *command, const struct invocation *invocation, struct err *err) {
    SCOPED(push_deinit) struct push push = {.invocation = invocation};
    SCOPED(connection_close) struct connection *connection = NULL;
    json_auto_t *answer = NULL;
    if (!sender_init(&push.sender, &invocation->options, err) || !list_files(&push, err) ||
        !connection_open(&invocation->options, &connection, err) ||
        !sender_send_binaries(&push.sender, connection, err))
        return false;
    send_all(&push, connection);
    if (!make_answer(&push, &answer, err) || !command_print(command, invocation, answer, err))
        return false;
    if (!push.given_up && !sender_send_wanted(&push.sender, connection, err))
        return err_prefix(err, "cannot send the symbols");
    uint64_t failed = json_u64_at(answer, "failed_files");
    /* A stated time is part of a dump's identity, and `now` or an age is another one each time. */
    int64_t time_ms = push.sender.envelope.time_ms;
    if (failed > 0)
        return err_set(err, ERR_IO, "%s of %s failed; pushing again%s%s stores nothing twice", text_of_count(failed).s,
                       text_of_many(push.list.files.len, "file").s, time_ms == TIME_NONE ? "" : " with --time ",
                       time_ms == TIME_NONE ? "" : text_of_time(time_ms).s);
    return json_u64_at(answer, "dumps") > 0 || err_set(err, ERR_NOT_FOUND, "there was no dump to push");
}

const struct command command_push = {
    .name = "push",
    .group = GROUP_SEND,
    .summary = "send heap profiles, and wait until they are on disk",
    .details = "It takes raw and indexed MemProf profiles, LLVM's YAML, compact text, and jemalloc, gperftools, Go and "
               "pprof profiles, and tells them apart by their content, also under gzip or zstd. A folder stands for "
               "the files in and below it. "
               "A file that is refused does not stop the others, and the exit status is 0 only if every dump was "
               "acknowledged. A dump that is sent again counts once.",
    .operands = "FILE|DIR|-...",
    .example = "memprofctl push --service shop --label version=1.4 --binary ./shop memprof.profraw.*",
    .options = {sender_params},
    .run = run_push,
    .show = show_push,
};
