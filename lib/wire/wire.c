#include "lib/wire/wire.h"

#include <inttypes.h>

void wire_append(struct buf *out, const ProtobufCMessage *message) {
    size_t size = protobuf_c_message_get_packed_size(message);
    buf_u32le(out, (uint32_t)size);
    uint8_t *room = buf_room(out, size);
    if (room)
        out->len += protobuf_c_message_pack(message, room);
}

bool wire_length(const uint8_t prefix[static WIRE_LENGTH_BYTES], uint32_t *length, struct err *err) {
    uint32_t value = load_u32le(prefix);
    if (value > WIRE_MAX_MESSAGE_BYTES)
        return err_set(err, ERR_LIMIT,
                       "a message of %" PRIu32 " bytes is past the limit of %d; is this memprofd's protocol?", value,
                       WIRE_MAX_MESSAGE_BYTES);
    *length = value;
    return true;
}

static bool fill_lists(struct wire_envelope *out, const struct envelope *envelope, struct err *err) {
    Memprofd__Envelope *message = &out->message;
    message->n_labels = envelope->labels.len;
    message->n_mapped_files = envelope->mapped_files.len;
    out->labels = calloc(message->n_labels + 1, sizeof *out->labels);
    out->mapped_files = calloc(message->n_mapped_files + 1, sizeof *out->mapped_files);
    message->labels = calloc(message->n_labels + 1, sizeof(Memprofd__Label *));
    message->mapped_files = calloc(message->n_mapped_files + 1, sizeof(Memprofd__MappedFile *));
    if (!out->labels || !out->mapped_files || !message->labels || !message->mapped_files)
        return err_nomem(err);
    for (size_t i = 0; i < message->n_labels; i++) {
        Memprofd__Label *label = message->labels[i] = &out->labels[i];
        memprofd__label__init(label);
        label->key = (char *)envelope->labels.at[i].key;
        label->value = (char *)envelope->labels.at[i].value;
    }
    for (size_t i = 0; i < message->n_mapped_files; i++) {
        const struct mapped_file *from = &envelope->mapped_files.at[i];
        Memprofd__MappedFile *file = message->mapped_files[i] = &out->mapped_files[i];
        memprofd__mapped_file__init(file);
        file->path = (ProtobufCBinaryData){strlen(from->path), (uint8_t *)from->path};
        file->build_id = wire_build_id(&from->build_id);
    }
    return true;
}

static bool fill_memory(struct wire_envelope *out, const struct memory_figures *memory, struct err *err) {
    Memprofd__Envelope *message = &out->message;
    out->memory = calloc(MEMORY_FIGURE_COUNT, sizeof *out->memory);
    message->memory = calloc(MEMORY_FIGURE_COUNT, sizeof(Memprofd__MemoryFigure *));
    if (!out->memory || !message->memory)
        return err_nomem(err);
    for (enum memory_figure kind = 0; kind < MEMORY_FIGURE_COUNT; kind++) {
        if (!memory_knows(memory, kind))
            continue;
        Memprofd__MemoryFigure *figure = message->memory[message->n_memory++] = &out->memory[kind];
        memprofd__memory_figure__init(figure);
        figure->kind = (Memprofd__MemoryFigure__Kind)kind;
        figure->bytes = memory->bytes[kind];
    }
    return true;
}

bool wire_envelope_init(struct wire_envelope *out, const struct envelope *envelope, struct err *err) {
    *out = (struct wire_envelope){.message = MEMPROFD__ENVELOPE__INIT};
    Memprofd__Envelope *message = &out->message;
    message->service = (char *)envelope->service;
    message->process = (char *)envelope->process;
    message->inferred = envelope->inferred;
    message->sender = (char *)envelope->sender;
    message->folder = envelope->folder;
    message->file_name = (char *)envelope->file_name;
    if (envelope->has_sequence) {
        message->has_sequence_case = MEMPROFD__ENVELOPE__HAS_SEQUENCE_SEQUENCE;
        message->sequence = envelope->sequence;
    }
    if (envelope->time_ms != TIME_NONE) {
        message->has_time_case = MEMPROFD__ENVELOPE__HAS_TIME_TIME_MS;
        message->time_ms = envelope->time_ms;
    }
    if (envelope->file_time_ms != TIME_NONE) {
        message->has_file_time_case = MEMPROFD__ENVELOPE__HAS_FILE_TIME_FILE_TIME_MS;
        message->file_time_ms = envelope->file_time_ms;
    }
    message->interval_ms = envelope->interval_ms;
    message->position = envelope->position;
    message->exiting = envelope->end == END_EXITED;
    message->vanished = envelope->end == END_VANISHED || envelope->end == END_OUT_OF_MEMORY;
    message->out_of_memory = envelope->end == END_OUT_OF_MEMORY;
    message->peak = envelope->peak;
    message->paired = envelope->paired;
    message->differenced = envelope->differenced;
    message->dropped = envelope->dropped;
    message->inherited_bytes = envelope->inherited_bytes;
    message->via = (uint64_t *)envelope->via;
    message->n_via = envelope->via_len;
    message->resent = envelope->resent;
    message->host = (char *)envelope->facts.host;
    message->command = (ProtobufCBinaryData){strlen(envelope->facts.command), (uint8_t *)envelope->facts.command};
    message->pid = envelope->facts.pid;
    message->parent_pid = envelope->facts.parent_pid;
    message->started_ms = envelope->facts.started_ms;
    return fill_lists(out, envelope, err) && fill_memory(out, &envelope->memory, err);
}

void wire_envelope_deinit(struct wire_envelope *wire) {
    free(wire->labels);
    free(wire->mapped_files);
    free(wire->memory);
    free(wire->message.memory);
    free(wire->message.labels);
    free(wire->message.mapped_files);
    *wire = (struct wire_envelope){0};
}

static bool read_ms(const char *name, bool present, int64_t value, int64_t *out, struct err *err) {
    if (!present)
        return true;
    if (value < 0 || value > TIME_MAX_MS)
        return err_set(err, ERR_USAGE, "the envelope's %s, %" PRId64 ", is out of range", name, value);
    *out = value;
    return true;
}

static char *copy_text(ProtobufCBinaryData bytes) {
    return strndup(bytes.len ? (const char *)bytes.data : "", bytes.len);
}

static bool read_process(const Memprofd__Envelope *message, struct envelope *out, struct err *err) {
    if (message->vanished)
        out->end = message->out_of_memory ? END_OUT_OF_MEMORY : END_VANISHED;
    else
        out->end = message->exiting ? END_EXITED : END_NONE;
    out->inferred = message->inferred;
    out->folder = message->folder;
    out->facts.pid = message->pid;
    out->facts.parent_pid = message->parent_pid;
    for (size_t i = 0; i < message->n_memory; i++)
        if ((unsigned)message->memory[i]->kind < MEMORY_FIGURE_COUNT)
            memory_set(&out->memory, (enum memory_figure)message->memory[i]->kind, message->memory[i]->bytes);
    SCOPED(free_scoped) char *command = copy_text(message->command);
    if (!command)
        return err_nomem(err);
    return envelope_set_sender(out, message->sender, err) && envelope_set_host(out, message->host, err) &&
           envelope_set_command(out, command, err) &&
           read_ms("started_ms", true, message->started_ms, &out->facts.started_ms, err);
}

static bool read_mapped_file(const Memprofd__MappedFile *file, struct envelope *out, struct err *err) {
    SCOPED(free_scoped) char *path = copy_text(file->path);
    struct build_id build_id = build_id_of(file->build_id.data, file->build_id.len);
    return path ? envelope_add_mapped_file(out, path, &build_id, err) : err_nomem(err);
}

bool wire_read_envelope(const Memprofd__Envelope *message, struct envelope *out, struct err *err) {
    if (!message)
        return err_set(err, ERR_USAGE, "the upload has no envelope");
    if (message->position > INT64_MAX / 2)
        return err_set(err, ERR_USAGE, "the envelope's position, %" PRIu64 ", is out of range", message->position);
    out->has_sequence = message->has_sequence_case;
    out->sequence = out->has_sequence ? message->sequence : 0;
    out->position = message->position;
    out->peak = message->peak;
    out->paired = message->paired;
    out->differenced = message->differenced;
    out->resent = message->resent;
    out->dropped = message->dropped;
    out->inherited_bytes = message->inherited_bytes;
    for (out->via_len = 0; out->via_len < message->n_via && out->via_len < VIA_MAX; out->via_len++)
        out->via[out->via_len] = message->via[out->via_len];
    bool ok = envelope_set_service(out, message->service, err) && envelope_set_process(out, message->process, err) &&
              envelope_set_file_name(out, message->file_name, err) &&
              read_ms("time_ms", message->has_time_case, message->time_ms, &out->time_ms, err) &&
              read_ms("file_time_ms", message->has_file_time_case, message->file_time_ms, &out->file_time_ms, err) &&
              read_ms("interval_ms", true, message->interval_ms, &out->interval_ms, err) &&
              read_process(message, out, err);
    for (size_t i = 0; ok && i < message->n_labels; i++)
        ok = envelope_add_label(out, message->labels[i]->key, message->labels[i]->value, err);
    for (size_t i = 0; ok && i < message->n_mapped_files; i++)
        ok = read_mapped_file(message->mapped_files[i], out, err);
    return ok;
}

Memprofd__Error wire_error(const struct err *err) {
    Memprofd__Error message = MEMPROFD__ERROR__INIT;
    message.cause = (Memprofd__Error__Cause)err->cause;
    message.message = (char *)err->msg;
    message.retry = err_is_retryable(err->cause);
    if (err->offset != ERR_NO_OFFSET) {
        message.has_offset_case = MEMPROFD__ERROR__HAS_OFFSET_OFFSET;
        message.offset = err->offset;
    }
    return message;
}

bool wire_read_error(const Memprofd__Error *message, struct err *err) {
    enum err_cause cause = (enum err_cause)message->cause;
    if (cause < ERR_TRUNCATED || cause > ERR_CANCELLED)
        cause = message->retry ? ERR_UNAVAILABLE : ERR_UNSUPPORTED;
    return err_at(err, cause, message->has_offset_case ? message->offset : ERR_NO_OFFSET, "%s", message->message);
}
