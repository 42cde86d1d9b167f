#include "lib/text/llvm_yaml.h"

#include "lib/base/text.h"
#include "lib/profile/guid.h"
#include "lib/text/line_writer.h"

#include <ctype.h>
#include <inttypes.h>

struct yaml_writer {
    const struct memprof *memprof;
    bool names;
    struct line_writer writer;
    struct line_writer frames; /* every frame's line, spelled once */
    VEC(size_t) frame_ends;
};

static void writing_deinit(struct yaml_writer *job) {
    line_writer_deinit(&job->writer);
    line_writer_deinit(&job->frames);
    vec_deinit(&job->frame_ends);
}

/* LLVM takes what starts with a digit for a number, quoted or not. */
static bool stands_for(const char *name, uint64_t guid) {
    return *name && !isdigit((uint8_t)*name) && text_is_plain(name) && guid_of_canonical(name) == guid;
}

static bool is_identifier(const char *name) {
    for (const char *at = name; *at; at++)
        if (!isalnum((uint8_t)*at) && *at != '_' && (at == name || (*at != '.' && *at != '$')))
            return false;
    return true;
}

static void put_function(const struct yaml_writer *job, struct line_writer *writer, uint64_t guid) {
    const char *name = job->names ? memprof_name(job->memprof, guid) : NULL;
    if (!name || !stands_for(name, guid))
        buf_printf(&writer->line, "0x%" PRIx64, guid);
    else if (is_identifier(name))
        line_writer_put(writer, name);
    else
        line_writer_quote(writer, (struct bytes){(const uint8_t *)name, strlen(name)});
}

static bool spell_frames(struct yaml_writer *job, struct err *err) {
    for (size_t i = 0; i < job->memprof->frames.len; i++) {
        const struct memprof_frame *frame = &job->memprof->frames.at[i];
        line_writer_put(&job->frames, "          - { Function: ");
        put_function(job, &job->frames, frame->guid);
        buf_printf(&job->frames.line, ", LineOffset: %" PRIu32 ", Column: %" PRIu32 ", IsInlineFrame: %s }\n",
                   frame->line_offset, frame->column, frame->inlined ? "true" : "false");
        if (!vec_push(&job->frame_ends, job->frames.line.len))
            return err_nomem(err);
    }
    return buf_ok(&job->frames.line, err);
}

static void put_line(struct yaml_writer *job, const char *text) {
    line_writer_break(&job->writer, 0);
    line_writer_put(&job->writer, text);
}

static void put_stack(struct yaml_writer *job, struct memprof_stack_id stack) {
    line_writer_break(&job->writer, 0);
    for (; stack.index; stack = memprof_callers(job->memprof, stack)) {
        size_t frame = job->memprof->stacks.at[stack.index].leaf.index;
        size_t start = frame ? job->frame_ends.at[frame - 1] : 0;
        fwrite(job->frames.line.data + start, 1, job->frame_ends.at[frame] - start, job->writer.out);
    }
}

static void put_alloc_site(struct yaml_writer *job, const struct memprof_alloc_site *site) {
    put_line(job, "      - Callstack:");
    put_stack(job, site->stack);
    put_line(job, job->memprof->schema ? "        MemInfoBlock:" : "        MemInfoBlock: {}");
    for (memprof_schema left = job->memprof->schema; left;) {
        enum memprof_tag tag = memprof_schema_pop(&left);
        put_line(job, "          ");
        buf_printf(&job->writer.line, "%s: %" PRIu64, memprof_tags[tag].name,
                   memprof_value(job->memprof, site->info, tag));
    }
}

static void put_call_site(struct yaml_writer *job, const struct memprof_call_site *site) {
    put_line(job, "      - Frames:");
    put_stack(job, site->stack);
    for (size_t i = 0; i < site->callee_count; i++) {
        line_writer_put(&job->writer, i == 0 ? "        CalleeGuids: [ " : ", ");
        put_function(job, &job->writer, job->memprof->callees.at[site->first_callee + i]);
    }
    line_writer_put(&job->writer, site->callee_count ? " ]" : "");
}

static void put_record(struct yaml_writer *job, const struct memprof_record *record) {
    put_line(job, "  - GUID: ");
    put_function(job, &job->writer, record->guid);
    put_line(job, record->alloc_count ? "    AllocSites:" : "");
    for (size_t i = 0; i < record->alloc_count; i++)
        put_alloc_site(job, &job->memprof->allocs.at[record->first_alloc + i]);
    put_line(job, record->call_count ? "    CallSites:" : "");
    for (size_t i = 0; i < record->call_count; i++)
        put_call_site(job, &job->memprof->calls.at[record->first_call + i]);
}

bool llvm_yaml_write(const struct memprof *memprof, bool names, FILE *out, struct err *err) {
    SCOPED(writing_deinit) struct yaml_writer job = {.memprof = memprof, .names = names, .writer.out = out};
    if (!spell_frames(&job, err))
        return false;
    put_line(&job, "---");
    put_line(&job, memprof->records.len ? "HeapProfileRecords:" : "HeapProfileRecords: []");
    for (size_t i = 0; i < memprof->records.len && !ferror(out); i++)
        put_record(&job, &memprof->records.at[i]);
    return line_writer_finish(&job.writer, err);
}
