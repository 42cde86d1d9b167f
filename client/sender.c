#include "client/sender.h"

#include "client/command.h"
#include "client/heaptrack_sender.h"
#include "client/symbol_upload.h"
#include "lib/base/file.h"
#include "lib/base/memory_map.h"
#include "lib/decode/decode.h"
#include "lib/decode/decompress.h"
#include "lib/decode/heaptrack_report.h"
#include "lib/decode/raw_memprof.h"
#include "lib/local/file_origin.h"
#include "lib/symbols/elf_file.h"

#include <elf.h>
#include <sys/mman.h>

const struct param_spec sender_params[] = {
    {.name = "service",
     .value = "NAME",
     .help = "the service that the dumps belong to; by default MEMPROFD_SERVICE, else \"default\""},
    {.name = "label", .value = "K=V", .repeats = true, .help = "a label to select by later, such as version=1.4"},
    {.name = "process",
     .value = "ID",
     .help = "the process that made them; by default each dump's content and file name tell"},
    {.name = "time",
     .value = "TIME",
     .help = "when they were taken; by default the profile's own time, else the file's"},
    {.name = "interval",
     .value = "DURATION",
     .help = "how often the process reports; its in-use values stand for twice as long"},
    {.name = "binary",
     .value = "ELF",
     .repeats = true,
     .help = "a program, library or debug file that names the addresses"},
    {0},
};

/* Whatever is wrong with an option's value is wrong usage. */
static bool blame(const char *option, struct err *err) {
    return err_blame_user(err) || err_prefix(err, "%s", option);
}

static bool read_envelope(struct envelope *envelope, const struct params *options, struct err *err) {
    const char *option = params_get(options, "service");
    const char *variable = getenv("MEMPROFD_SERVICE");
    const char *fallback = variable && variable[0] ? variable : "default";
    if (!envelope_set_service(envelope, option ? option : fallback, err))
        return blame(option ? "--service" : "MEMPROFD_SERVICE", err);
    const char *label;
    for (size_t at = 0; (label = params_next(options, "label", &at));)
        if (!envelope_add_label_text(envelope, label, err))
            return blame("--label", err);
    const char *process = params_get(options, "process");
    if (process && !envelope_set_process(envelope, process, err))
        return blame("--process", err);
    return params_time(options, "time", time_now_ms(), &envelope->time_ms, err) &&
           params_duration(options, "interval", &envelope->interval_ms, err);
}

static void warn(void *context, const char *message) {
    (void)context;
    command_say("%s", message);
}

bool sender_init(struct sender *sender, const struct params *options, struct err *err) {
    *sender = (struct sender){.envelope = ENVELOPE_INIT, .lock = PTHREAD_MUTEX_INITIALIZER};
    size_t at = 0;
    const char *binary;
    do {
        binary = params_next(options, "binary", &at);
        if (!vec_push(&sender->binaries, binary))
            return err_nomem(err);
    } while (binary);
    return read_envelope(&sender->envelope, options, err) &&
           mapped_files_create(sender->binaries.at, warn, NULL, &sender->mapped_files, err);
}

void sender_deinit(struct sender *sender) {
    envelope_deinit(&sender->envelope);
    mapped_files_destroy(sender->mapped_files);
    vec_deinit(&sender->binaries);
    vec_deinit(&sender->wanted);
    string_set_deinit(&sender->notes);
}

bool sender_send_binaries(struct sender *sender, struct connection *connection, struct err *err) {
    struct symbol_upload sent;
    for (const char **binary = sender->binaries.at; *binary; binary++)
        if (!symbol_upload(connection, *binary, &sent, err))
            return false;
    return true;
}

struct sending {
    struct sender *sender;
    const struct dump_file *file;
    void (*on_receipt)(void *context, json_t *receipt);
    void *context;
};

/* Symbols are a bonus here: one that cannot be noted is wanted again by the next receipt. */
static void note_wanted(struct sender *sender, struct wanted_symbols wanted) {
    pthread_mutex_lock(&sender->lock);
    size_t at = 0;
    while (at < sender->wanted.len && build_id_compare(&sender->wanted.at[at].build_id, &wanted.build_id) != 0)
        at++;
    if (at == sender->wanted.len)
        (void)vec_push(&sender->wanted, wanted);
    else if (wanted.held < sender->wanted.at[at].held) /* the daemon has dropped what it was sent */
        sender->wanted.at[at] = wanted;
    pthread_mutex_unlock(&sender->lock);
}

static bool is_news(struct sender *sender, const char *note) {
    struct err said_again_then;
    pthread_mutex_lock(&sender->lock);
    size_t known = sender->notes.items.len;
    bool news = !string_set_keep(&sender->notes, &note, &said_again_then) || sender->notes.items.len > known;
    pthread_mutex_unlock(&sender->lock);
    return news;
}

static void take_receipt(void *context, const Memprofd__Receipt *receipt) {
    const struct sending *sending = context;
    struct bytes content = sending->file->content;
    struct build_id main = {0};
    bool is_raw =
        receipt->position < content.len &&
        raw_main_build((struct bytes){content.data + receipt->position, content.len - receipt->position}, &main);
    if (is_raw && !main.len && !atomic_exchange(&sending->sender->told_of_no_build_id, true))
        command_say("%s: its program has no build id, so its frames can get no names; link it with -Wl,--build-id",
                    sending->file->path);
    for (size_t i = 0; i < receipt->n_wanted; i++) {
        const Memprofd__WantedSymbols *module = receipt->wanted[i];
        struct wanted_symbols wanted = {.build_id = build_id_of(module->build_id.data, module->build_id.len),
                                        .held = (enum symbol_quality)module->held};
        wanted.is_main = build_id_compare(&wanted.build_id, &main) == 0;
        note_wanted(sending->sender, wanted);
    }
    if (receipt->note[0] && is_news(sending->sender, receipt->note))
        command_say("%s: %s", sending->file->path, receipt->note);
    sending->on_receipt(sending->context,
                        json_pack("{so so so sI sb so so}", "file", json_of_text(sending->file->path), "position",
                                  json_of_u64(receipt->position), "size", json_of_u64(receipt->size), "profile_id",
                                  (json_int_t)receipt->profile_id, "repeat", receipt->repeat, "format",
                                  json_of_text(receipt->format), "stacks", json_of_u64(receipt->stacks)));
}

static void take_progress(void *context, uint64_t bytes) {
    progress_add(context, bytes);
}

static bool send_plain(struct sender *sender, struct connection *connection, const struct dump_file *file,
                       bool shows_progress, void (*on_receipt)(void *context, json_t *receipt), void *context,
                       struct err *err) {
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    if (!envelope_copy(&envelope, &sender->envelope, err) || !envelope_set_file_name(&envelope, file->path, err) ||
        !file_origin_read(file->written_ms == TIME_NONE ? NULL : file->path, file->content, &envelope, err) ||
        !mapped_files_read(sender->mapped_files, file->content, file->written_ms, &envelope, err))
        return false;
    envelope.position = file->from;
    if (file->written_ms >= 0 && file->written_ms <= TIME_MAX_MS)
        envelope.file_time_ms = file->written_ms;
    struct payload payload = {
        .head = file->is_pipe ? file->content : (struct bytes){0},
        .fd = file->fd,
        .offset = file->from,
        .len = file->is_pipe ? PAYLOAD_TO_THE_END : file->to - file->from,
        .progress = shows_progress ? take_progress : NULL,
        .context = &sender->progress,
    };
    struct sending sending = {sender, file, on_receipt, context};
    return connection->send_dumps(connection, &envelope, &payload, take_receipt, &sending, err);
}

static bool send_heaptrack(struct sending *sending, struct connection *connection, struct err *err) {
    const struct dump_file *file = sending->file;
    const struct file_content content = {.bytes = file->content, .mapped = file->is_mapped};
    SCOPED(envelope_deinit) struct envelope envelope = ENVELOPE_INIT;
    if (!envelope_copy(&envelope, &sending->sender->envelope, err) ||
        !envelope_set_file_name(&envelope, file->path, err))
        return false;
    if (file->written_ms >= 0 && file->written_ms <= TIME_MAX_MS)
        envelope.file_time_ms = file->written_ms;
    bool ok = heaptrack_send(connection, &content, &envelope, take_receipt, sending, err);
    progress_add(&sending->sender->progress, file->content.len);
    return ok;
}

bool sender_send(struct sender *sender, struct connection *connection, const struct dump_file *file,
                 void (*on_receipt)(void *context, json_t *receipt), void *context, struct err *err) {
    SCOPED(buf_deinit) struct buf plain = {0};
    if (heaptrack_recognizes(file->content))
        return send_heaptrack(&(struct sending){sender, file, on_receipt, context}, connection, err);
    if (!decode_unpack(file->content, DECODE_DEFAULT_MAX_BYTES, &plain))
        return send_plain(sender, connection, file, true, on_receipt, context, err);
    SCOPED(fd_scoped) int copy = -1;
    if (!file_in_memory(buf_bytes(&plain), &copy, err))
        return false;
    struct dump_file unpacked = {
        .path = file->path, .fd = copy, .content = buf_bytes(&plain), .to = plain.len, .written_ms = file->written_ms};
    progress_add(&sender->progress, file->content.len);
    return send_plain(sender, connection, &unpacked, false, on_receipt, context, err);
}

bool sender_needs_whole(struct bytes head) {
    return memory_map_belongs_in(head) || decompress_recognizes(head) || heaptrack_recognizes(head);
}

/* A --binary is sent before the dumps, but the daemon may have lost it since, with its store or to the retention. */
static const char *find_binary(const struct sender *sender, const struct build_id *build_id) {
    struct elf_file file;
    struct err gone;
    for (const char **binary = sender->binaries.at; *binary; binary++)
        if (elf_file_read_binary(*binary, &file, &gone) && build_id_compare(&file.build_id, build_id) == 0)
            return *binary;
    return NULL;
}

static bool settle(struct sender *sender, struct connection *connection, struct wanted_symbols *wanted,
                   struct err *err) {
    const char *path = mapped_files_path(sender->mapped_files, &wanted->build_id);
    if (!path && wanted->held == SYMBOLS_NONE)
        path = find_binary(sender, &wanted->build_id);
    struct symbol_upload sent = {.quality = wanted->held};
    if (path && !symbol_upload(connection, path, &sent, err)) {
        if (err_is_retryable(err->cause))
            return false;
        command_say("%s", err->msg);
    }
    if (wanted->is_main && sent.quality < SYMBOLS_PARTIAL)
        command_say("the daemon has no debug information for the program, build id %s; send the binary that ran with "
                    "--binary or `memprofctl symbols add`, now or later",
                    text_of_build_id(&wanted->build_id).s);
    wanted->held = sent.quality;
    wanted->settled = true;
    return true;
}

bool sender_send_wanted(struct sender *sender, struct connection *connection, struct err *err) {
    for (size_t i = 0; i < sender->wanted.len; i++)
        if (!sender->wanted.at[i].settled && !settle(sender, connection, &sender->wanted.at[i], err))
            return false;
    return true;
}

bool sender_is_program(struct bytes content) {
    return content.len >= SELFMAG && memcmp(content.data, ELFMAG, SELFMAG) == 0;
}
