#include "client/profile_file.h"

#include "lib/decode/decode.h"
#include "lib/text/compact.h"
#include "lib/text/llvm_yaml.h"

#include <sys/stat.h>

enum { CHUNK_BYTES = 1 << 16 };

const struct param_spec profile_file_params[] = {
    {.name = "max-dump-size", .value = "SIZE", .help = "the most that one profile may take once it is unpacked (1GiB)"},
    {0},
};

bool profile_file_limit(const struct params *options, uint64_t *max_bytes, struct err *err) {
    const char *text = params_get(options, "max-dump-size");
    *max_bytes = DECODE_DEFAULT_MAX_BYTES;
    return !text || text_to_size(text, max_bytes, err) || err_prefix(err, "--max-dump-size");
}

static bool read_chunk(struct profile_file *file, struct err *err) {
    uint8_t *room = buf_room(&file->buffer, CHUNK_BYTES);
    if (!room)
        return err_nomem(err);
    file->buffer.len += fread(room, 1, CHUNK_BYTES, file->stream);
    file->input.head = buf_bytes(&file->buffer);
    return !ferror(file->stream) || err_errno(err, "cannot read %s", file->name);
}

static bool read_whole(struct profile_file *file, struct err *err) {
    struct stat status;
    if (file->stream != stdin && fstat(fileno(file->stream), &status) == 0 && S_ISREG(status.st_mode)) {
        bool ok = file_load(file->name, &file->content, err);
        file->input.head = file->content.bytes;
        return ok;
    }
    while (!feof(file->stream))
        if (!read_chunk(file, err))
            return false;
    return true;
}

static enum profile_file_kind find_kind(struct profile_file *file) {
    file->text_format = text_format_of(file->input.head);
    if (file->text_format == TEXT_BOLT_YAML || file->text_format == TEXT_BOLT_COMPACT)
        return PROFILE_FILE_BOLT;
    if (file->text_format == TEXT_LLVM_YAML || file->text_format == TEXT_COMPACT)
        return PROFILE_FILE_MEMPROF;
    return PROFILE_FILE_OTHER;
}

bool profile_file_open(struct profile_file *file, const char *path, struct err *err) {
    bool piped = strcmp(path, "-") == 0;
    *file = (struct profile_file){.name = piped ? "standard input" : path, .stream = piped ? stdin : fopen(path, "re")};
    if (!file->stream)
        return err_errno(err, "cannot read %s", path);
    if (!read_chunk(file, err))
        return false;
    file->kind = find_kind(file);
    if (file->kind != PROFILE_FILE_OTHER) {
        file->input.rest = file->stream;
        return true;
    }
    if (!read_whole(file, err))
        return false;
    SCOPED(buf_deinit) struct buf plain = {0};
    if (decode_unpack(file->input.head, DECODE_DEFAULT_MAX_BYTES, &plain)) {
        buf_deinit(&file->buffer);
        file->buffer = plain;
        file->input.head = buf_bytes(&plain);
        plain = (struct buf){0};
    }
    /* Long comments can push a first key past the first chunk. */
    file->kind = indexed_recognizes(file->input.head) ? PROFILE_FILE_MEMPROF : find_kind(file);
    return true;
}

void profile_file_deinit(struct profile_file *file) {
    if (file->stream != stdin)
        stream_scoped(&file->stream);
    buf_deinit(&file->buffer);
    file_content_deinit(&file->content);
}

const char *profile_file_format(const struct profile_file *file) {
    static const char *const names[] = {
        [TEXT_NONE] = "memprof",
        [TEXT_LLVM_YAML] = "yaml",
        [TEXT_COMPACT] = "compact",
        [TEXT_BOLT_YAML] = "bolt-yaml",
        [TEXT_BOLT_COMPACT] = "bolt-compact",
    };
    return names[file->text_format];
}

bool profile_file_blame(const struct profile_file *file, struct err *err) {
    err_spell_offset(err);
    return err_prefix(err, "%s", file->name);
}

bool profile_file_read_memprof(struct profile_file *file, uint64_t max_bytes, struct memprof *out,
                               struct profile_file_facts *facts, struct err *err) {
    *facts = (struct profile_file_facts){0};
    if (file->text_format == TEXT_NONE)
        return indexed_read(file->input.head, out, &facts->indexed, err) || profile_file_blame(file, err);
    if (file->text_format == TEXT_COMPACT)
        return compact_read(file->input, max_bytes, out, err) || profile_file_blame(file, err);
    struct llvm_yaml_facts yaml;
    if (!llvm_yaml_read(file->input, out, &yaml, err))
        return profile_file_blame(file, err);
    facts->indexed.has_data_access = yaml.has_data_access;
    facts->may_be_cut = yaml.may_be_cut;
    return true;
}

bool profile_file_convert_bolt(struct profile_file *file, bool compact, FILE *out, struct bolt_summary *summary,
                               struct err *err) {
    return bolt_convert(file->input, compact, out, summary, err) || profile_file_blame(file, err);
}
