#include "daemon/ingest/exit_file.h"

#include "lib/base/exit_file.h"
#include "lib/wire/wire.h"

bool exit_file_unwrap(struct decode_input *input, struct buf *memory, struct envelope *own, struct err *err) {
    struct exit_footer footer;
    const struct envelope *sent = input->envelope;
    if (!decode_is_raw_memprof(input->bytes) || !exit_footer_read(input->bytes, &footer))
        return true;
    Memprofd__ClientMessage *message =
        memprofd__client_message__unpack(NULL, footer.message_bytes, memory->data + footer.payload_bytes);
    bool is_read = message && message->kind_case == MEMPROFD__CLIENT_MESSAGE__KIND_UPLOAD
                       ? wire_read_envelope(message->upload->envelope, own, err)
                       : err_at(err, ERR_MALFORMED, footer.payload_bytes, "the agent's note in this dump is damaged");
    if (message)
        memprofd__client_message__free_unpacked(message, NULL);
    if (!is_read || strcmp(own->service, sent->service) != 0)
        return is_read;
    own->file_time_ms = sent->file_time_ms;
    own->via_len = sent->via_len;
    memcpy(own->via, sent->via, sizeof own->via);
    memcpy(memory->data + RAW_SIZE_AT, &(uint64_t){htole64(footer.first_dump_bytes)}, sizeof(uint64_t));
    input->bytes.len = footer.payload_bytes;
    input->envelope = own;
    return true;
}
