#include "lib/symbols/batch.h"

#include "lib/base/file.h"
#include "lib/base/parallel.h"
#include "lib/profile/guid.h"
#include "lib/symbols/c_string.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

static bool add_text(struct batch_writer *writer, const char *text, uint32_t *number, struct err *err) {
    struct string_entry new = {text, strlen(text)};
    uint64_t hash = hash64(text, new.len, 0);
    struct id_probe probe = id_index_probe(&writer->index, hash);
    while (id_index_next(&writer->index, &probe, number))
        if (strcmp(writer->texts.at[*number].text, text) == 0)
            return true;
    *number = (uint32_t)writer->texts.len;
    return (vec_push(&writer->texts, new) && id_index_add(&writer->index, hash, *number)) || err_nomem(err);
}

static bool number_text(struct batch_writer *writer, const char *text, uint32_t *number, struct err *err) {
    uint32_t id;
    if (!key_set_add(&writer->pointers, (uintptr_t)text, &id, err))
        return false;
    if (id < writer->numbers.len) {
        *number = writer->numbers.at[id];
        return true;
    }
    return add_text(writer, text, number, err) && (vec_push(&writer->numbers, *number) || err_nomem(err));
}

bool batch_add(struct batch_writer *writer, uint64_t address, struct frame_chain chain, struct err *err) {
    buf_varint(&writer->chains, address);
    buf_varint(&writer->chains, chain.count ? chain.frames[0].origin : FRAME_UNKNOWN);
    buf_varint(&writer->chains, chain.count);
    for (size_t i = 0; i < chain.count; i++) {
        const struct frame *frame = &chain.frames[i];
        const char *md5_text = frame->file_md5 ? frame->file_md5 : "";
        uint32_t function, file, md5;
        if (!number_text(writer, frame->function, &function, err) || !number_text(writer, frame->file, &file, err) ||
            !number_text(writer, md5_text, &md5, err))
            return false;
        const uint32_t numbers[] = {function, file, md5, frame->line, frame->line_offset, frame->column};
        for (size_t n = 0; n < COUNT_OF(numbers); n++)
            buf_varint(&writer->chains, numbers[n]);
    }
    return buf_ok(&writer->chains, err);
}

struct text_job {
    const struct batch_writer *writer;
    uint8_t *out;
    const size_t *offsets; /* by text: where it goes */
};

enum { TEXTS_PER_TASK = 1024 };

static bool put_texts(void *context, size_t worker, size_t task, struct err *err) {
    (void)worker, (void)err;
    const struct text_job *job = context;
    for (size_t i = task * TEXTS_PER_TASK; i < MIN((task + 1) * TEXTS_PER_TASK, job->writer->texts.len); i++) {
        struct string_entry entry = job->writer->texts.at[i];
        uint64_t guid = htole64(guid_of_source(entry.text));
        memcpy(mempcpy(job->out + job->offsets[i], &guid, sizeof guid), entry.text, entry.len + 1);
    }
    return true;
}

bool batch_write(const struct batch_writer *writer, struct buf *out, struct err *err) {
    size_t count = writer->texts.len;
    SCOPED(free_scoped) size_t *offsets = calloc(count + 1, sizeof *offsets);
    if (!offsets)
        return err_nomem(err);
    for (size_t i = 0; i < count; i++)
        offsets[i + 1] = offsets[i] + sizeof(uint64_t) + writer->texts.at[i].len + 1;
    buf_u64le(out, count);
    struct text_job job = {writer, buf_room(out, offsets[count] + writer->chains.len), offsets};
    if (!buf_ok(out, err) || !parallel_run(howmany(count, TEXTS_PER_TASK), put_texts, &job, err))
        return false;
    out->len += offsets[count];
    buf_append(out, writer->chains.data, writer->chains.len);
    return buf_ok(out, err);
}

void batch_writer_deinit(struct batch_writer *writer) {
    vec_deinit(&writer->texts);
    id_index_deinit(&writer->index);
    key_set_deinit(&writer->pointers);
    vec_deinit(&writer->numbers);
    buf_deinit(&writer->chains);
}

void answers_deinit(struct answers *answers) {
    key_set_deinit(&answers->addresses);
    vec_deinit(&answers->items);
    vec_deinit(&answers->frames);
}

bool answers_want(struct answers *answers, uint64_t address, uint32_t *id, struct err *err) {
    if (!vec_reserve(&answers->items, 1))
        return err_nomem(err);
    if (!key_set_add(&answers->addresses, address, id, err))
        return false;
    if (*id == answers->items.len)
        answers->items.at[answers->items.len++] = (struct batch_answer){0};
    return true;
}

struct batch_string {
    const char *text;
    uint64_t guid;
    bool kept; /* text is the string set's copy; only those that a wanted address uses are copied */
};

struct batch_reader {
    struct cursor input;
    VEC(struct batch_string) strings;
    struct string_set *keep_in;
};

static void batch_reader_deinit(struct batch_reader *reader) {
    vec_deinit(&reader->strings);
}

static bool read_strings(struct batch_reader *reader, struct err *err) {
    uint64_t count;
    if (!cursor_count(&reader->input, "string count", sizeof(uint64_t) + 1, &count, err))
        return false;
    if (!vec_reserve(&reader->strings, count))
        return err_nomem(err);
    for (; reader->strings.len < count; reader->strings.len++) {
        struct batch_string *string = &reader->strings.at[reader->strings.len];
        string->kept = false;
        if (!cursor_u64le(&reader->input, "GUID", &string->guid, err) ||
            !cursor_c_string(&reader->input, "string", &string->text, err))
            return false;
    }
    return true;
}

static bool keep_string(struct batch_reader *reader, uint64_t number, const char **text, struct err *err) {
    if (number >= reader->strings.len)
        return err_at(err, ERR_MALFORMED, reader->input.pos, "a frame names a string that does not exist");
    struct batch_string *string = &reader->strings.at[number];
    if (!string->kept && !string_set_keep(reader->keep_in, &string->text, err))
        return false;
    string->kept = true;
    *text = string->text;
    return true;
}

/* Steps over the frame if `out` is NULL. */
static bool read_frame(struct batch_reader *reader, struct frame *out, struct err *err) {
    enum { FUNCTION, SOURCE_FILE, MD5, LINE, LINE_OFFSET, COLUMN, NUMBERS };
    uint64_t numbers[NUMBERS];
    for (size_t i = 0; i < NUMBERS; i++)
        if (!cursor_varint(&reader->input, "frame", &numbers[i], err))
            return false;
    if (!out)
        return true;
    if (!keep_string(reader, numbers[FUNCTION], &out->function, err) ||
        !keep_string(reader, numbers[SOURCE_FILE], &out->file, err) ||
        !keep_string(reader, numbers[MD5], &out->file_md5, err))
        return false;
    out->file_md5 = out->file_md5[0] ? out->file_md5 : NULL;
    out->guid = out->origin == FRAME_DWARF ? reader->strings.at[numbers[FUNCTION]].guid : 0;
    out->line = (uint32_t)numbers[LINE];
    out->line_offset = (uint32_t)numbers[LINE_OFFSET];
    out->column = (uint32_t)numbers[COLUMN];
    return true;
}

static bool read_chain(struct batch_reader *reader, struct answers *answers, struct err *err) {
    uint64_t address, origin, count;
    if (!cursor_varint(&reader->input, "address", &address, err) ||
        !cursor_varint(&reader->input, "origin", &origin, err) ||
        !cursor_varint(&reader->input, "frame count", &count, err))
        return false;
    uint32_t id = key_set_find(&answers->addresses, address), first = (uint32_t)answers->frames.len;
    bool wanted = id != ID_NONE && !answers->items.at[id].known;
    for (uint64_t i = 0; i < count; i++) {
        struct frame frame = {.origin = origin == FRAME_DWARF ? FRAME_DWARF : FRAME_SYMBOL, .inlined = i + 1 < count};
        if (!read_frame(reader, wanted ? &frame : NULL, err))
            return false;
        if (wanted && !vec_push(&answers->frames, frame))
            return err_nomem(err);
    }
    if (wanted)
        answers->items.at[id] = (struct batch_answer){.known = true, .first = first, .count = (uint32_t)count};
    return true;
}

bool answers_read(struct answers *answers, struct bytes batch, struct string_set *strings, struct err *err) {
    SCOPED(batch_reader_deinit) struct batch_reader reader = {.input = cursor_over(batch), .keep_in = strings};
    if (!read_strings(&reader, err))
        return false;
    while (cursor_left(&reader.input))
        if (!read_chain(&reader, answers, err))
            return false;
    return true;
}

/* A cache in another layout fails its checksums, and is made again. */
static uint64_t checksum_of(struct bytes batch, uint64_t stamp) {
    enum { LAYOUT_VERSION = 2 };
    return hash64(batch.data, batch.len, stamp + LAYOUT_VERSION);
}

bool batch_cache_read(const char *path, uint64_t stamp, struct answers *answers, struct string_set *strings,
                      uint64_t *end, struct err *err) {
    *end = 0;
    SCOPED(file_content_deinit) struct file_content content = {0};
    if (!file_load(path, &content, err))
        return err->cause == ERR_NOT_FOUND;
    struct cursor c = cursor_over(content.bytes);
    struct err torn;
    uint64_t size, checksum;
    const uint8_t *batch;
    while (cursor_u64le(&c, "size", &size, &torn) && cursor_u64le(&c, "checksum", &checksum, &torn) &&
           cursor_take(&c, "batch", size, &batch, &torn) &&
           checksum_of((struct bytes){batch, size}, stamp) == checksum) {
        if (!answers_read(answers, (struct bytes){batch, size}, strings, err))
            return false;
        *end = c.pos;
    }
    return true;
}

void batch_cache_append(const char *path, uint64_t stamp, uint64_t end, struct bytes batch) {
    SCOPED(fd_scoped) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    uint64_t header[] = {htole64(batch.len), htole64(checksum_of(batch, stamp))};
    struct iovec pieces[] = {{header, sizeof header}, {(void *)batch.data, batch.len}};
    if (fd >= 0 && ftruncate(fd, (off_t)end) == 0)
        TEMP_FAILURE_RETRY(pwritev(fd, pieces, COUNT_OF(pieces), (off_t)end));
}
