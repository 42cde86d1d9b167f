#include "lib/symbols/job.h"

#include "lib/symbols/c_string.h"
#include "lib/symbols/child.h"

static void job_write(const struct job *job, uint64_t memory_bytes, struct buf *out) {
    buf_u64le(out, job->address_count); /* first, so that the addresses can be used where they lie */
    buf_append(out, job->addresses, job->address_count * sizeof *job->addresses);
    buf_c_string(out, MEMPROFD_VERSION);
    buf_varint(out, job->kind);
    buf_varint(out, memory_bytes);
    const char *const paths[] = {job->dwarf_path, job->table_paths[0], job->table_paths[1], job->parts_folder,
                                 job->own_binary_path};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        buf_c_string(out, paths[i]);
    part_list_write(&job->parts, out);
}

bool job_read(struct bytes bytes, struct job *out, struct err *err) {
    struct cursor c = cursor_over(bytes);
    uint64_t count, kind;
    const uint8_t *addresses;
    const char *version;
    if (!cursor_count(&c, "address count", sizeof *out->addresses, &count, err) ||
        !cursor_take(&c, "addresses", count * sizeof *out->addresses, &addresses, err) ||
        !cursor_c_string(&c, "version", &version, err))
        return false;
    if (strcmp(version, MEMPROFD_VERSION) != 0)
        return err_set(err, ERR_UNAVAILABLE, "the symbolizer is of release " MEMPROFD_VERSION ": restart its caller");
    if (!cursor_varint(&c, "kind", &kind, err) || !cursor_varint(&c, "memory limit", &out->memory_bytes, err))
        return false;
    out->kind = (enum job_kind)kind;
    out->addresses = (const void *)addresses;
    out->address_count = count;
    const char **const paths[] = {&out->dwarf_path, &out->table_paths[0], &out->table_paths[1], &out->parts_folder,
                                  &out->own_binary_path};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (!cursor_c_string(&c, "path", paths[i], err))
            return false;
    return part_list_read(&c, &out->parts, err);
}

bool job_run(const struct job *job, const atomic_bool *cancelled, struct job_reply *reply, struct err *err) {
    uint64_t memory_bytes = job->memory_bytes ? job->memory_bytes : SYMBOLS_DEFAULT_MEMORY_BYTES, verdict;
    SCOPED(buf_deinit) struct buf input = {0};
    job_write(job, memory_bytes, &input);
    struct child child = {
        .argv = (const char *const[]){"memprofd-symbolizer", NULL},
        .input = buf_bytes(&input),
        .timeout_ms = job->timeout_ms ? job->timeout_ms : SYMBOLS_DEFAULT_TIMEOUT_MS,
        .max_output_bytes = memory_bytes,
        .cancelled = cancelled,
    };
    if (!buf_ok(&input, err) || !child_run(&child, &reply->bytes, err))
        return false;
    reply->body = cursor_over(buf_bytes(&reply->bytes));
    if (!cursor_varint(&reply->body, "the symbolizer's verdict", &verdict, err))
        return false;
    reply->verdict = verdict < VERDICT_DAMAGED ? (enum verdict)verdict : VERDICT_DAMAGED;
    return cursor_c_string(&reply->body, "the symbolizer's problem", &reply->problem, err);
}

void job_reply_deinit(struct job_reply *reply) {
    buf_deinit(&reply->bytes);
    *reply = (struct job_reply){0};
}

bool job_inspect(const struct job *job, struct inspection *out, struct err *err) {
    struct job_reply *reply = &out->reply;
    uint64_t units;
    if (job_run(job, NULL, reply, err)) {
        if (!cursor_varint(&reply->body, "unit count", &units, err))
            return false;
        out->has_dwarf = units > 0;
        return part_list_read(&reply->body, &out->parts, err);
    }
    if (err->cause != ERR_MALFORMED)
        return false;
    reply->bytes.len = 0;
    buf_printf(&reply->bytes, "its DWARF is damaged: %s", err->msg);
    reply->verdict = VERDICT_DAMAGED;
    reply->problem = (const char *)reply->bytes.data;
    return buf_ok(&reply->bytes, err);
}

enum symbol_quality inspection_quality(const struct inspection *inspection, const struct elf_file *file) {
    if (inspection->has_dwarf && inspection->reply.verdict != VERDICT_DAMAGED)
        return SYMBOLS_DWARF;
    return file->has_table ? SYMBOLS_TABLE : SYMBOLS_DYNAMIC;
}

void inspection_deinit(struct inspection *inspection) {
    job_reply_deinit(&inspection->reply);
    vec_deinit(&inspection->parts.items);
}
