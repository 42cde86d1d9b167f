#include "lib/decode/sampler_records.h"

#include "lib/base/times.h"

static bool is_time(uint64_t ms) {
    return ms <= TIME_MAX_MS / 2;
}

bool sampler_records_open(struct bytes copy, struct table_header *header, struct cursor *records, struct err *err) {
    const uint8_t *head;
    *records = cursor_over(copy);
    if (!cursor_take(records, "the table's header", sizeof *header, &head, err))
        return false;
    memcpy(header, head, sizeof *header);
    if (header->magic != TABLE_MAGIC || header->used_bytes < sizeof *header || !is_time(header->age_ms) ||
        !is_time(header->notes.age_ms) || !is_time(header->peak.age_ms) || !is_time((uint64_t)header->started_ms))
        return err_at(err, ERR_MALFORMED, 0, "the table's header is damaged");
    if (header->used_bytes > copy.len)
        return err_at(err, ERR_TRUNCATED, copy.len, "the table ends before its last record");
    records->len = header->used_bytes;
    return true;
}

static bool read_text(struct sampler_record *record, size_t skipped, struct err *err) {
    if (record->content.len <= skipped || !memchr(record->content.data + skipped, '\0', record->content.len - skipped))
        return err_at(err, ERR_MALFORMED, record->offset, "a text in the table has no end");
    record->text = (const char *)record->content.data + skipped;
    return true;
}

static bool read_module(struct sampler_record *record, struct err *err) {
    struct table_module module;
    if (!read_text(record, sizeof module, err))
        return false;
    memcpy(&module, record->content.data, sizeof module);
    if (module.build_id_bytes > sizeof module.build_id)
        return err_at(err, ERR_MALFORMED, record->offset, "a build id in the table is too long");
    record->build_id = build_id_of(module.build_id, module.build_id_bytes);
    record->is_program = module.is_program;
    return true;
}

static bool check_size(const struct sampler_record *record, size_t least, size_t most, struct err *err) {
    return (record->content.len >= least && record->content.len <= most) ||
           err_at(err, ERR_MALFORMED, record->offset, "a record in the table has the wrong size");
}

bool sampler_records_next(struct cursor *records, struct sampler_record *out, struct err *err) {
    uint32_t kind, bytes;
    *out = (struct sampler_record){.offset = records->pos};
    if (!cursor_u32le(records, "a record's kind", &kind, err) || !cursor_u32le(records, "its size", &bytes, err) ||
        !cursor_take(records, "its content", bytes, &out->content.data, err))
        return false;
    out->kind = kind;
    out->content.len = bytes;
    if (kind < TABLE_SERVICE || kind > TABLE_MAPPING || bytes % sizeof(uint64_t))
        return err_at(err, ERR_MALFORMED, out->offset, "a record in the table is of no known kind");
    switch (out->kind) {
    case TABLE_MODULE:
        return read_module(out, err);
    case TABLE_STACK:
        return check_size(out, sizeof(struct table_stack),
                          sizeof(struct table_stack) + sizeof(uint64_t[TABLE_MAX_DEPTH]), err);
    case TABLE_MAPPING:
        return check_size(out, sizeof(struct table_mapping), sizeof(struct table_mapping), err);
    default:
        return read_text(out, 0, err);
    }
}
