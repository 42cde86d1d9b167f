#include "lib/text/bolt.h"

#include "lib/text/bolt_lists.h"
#include "lib/text/compact_version.h"

/* LLVM's layout: two spaces a level, and values aligned as if every key had sixteen letters. */
enum { INDENT = 2, KEY_COLUMNS = 17 };
enum { MAX_DEPTH = 32, KEY_MAX_BYTES = 32 };

struct bolt_conversion {
    struct yaml_reader reader;
    struct line_writer writer;
    struct bolt_lists lists;
    struct bolt_summary summary;
    bool compact;
    size_t depth;
};

static void conversion_deinit(struct bolt_conversion *job) {
    yaml_reader_deinit(&job->reader);
    line_writer_deinit(&job->writer);
    bolt_lists_deinit(&job->lists);
}

static bool fits_one_line(struct bytes text) {
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] == '\n' || (text.data[i] == 0xe2 && text.data[i + 1] == 0x80))
            return false; /* the second may be U+2028 or U+2029, which YAML takes for line breaks */
    return true;
}

/* Whether a plain scalar is one also when a space follows it, as may happen in the new layout. */
static bool stays_plain(struct bytes text) {
    return text.len > 0 && text.data[text.len - 1] != ':' && !(text.len == 1 && strchr("-?", text.data[0]));
}

static bool copy_scalar(struct bolt_conversion *job, struct err *err) {
    struct bytes text;
    if (!yaml_reader_scalar(&job->reader, "a key", &text, err))
        return false;
    yaml_scalar_style_t style = job->reader.event.data.scalar.style;
    struct buf *line = &job->writer.line;
    if (style == YAML_PLAIN_SCALAR_STYLE && stays_plain(text) && fits_one_line(text)) {
        buf_append(line, text.data, text.len);
    } else if (style == YAML_SINGLE_QUOTED_SCALAR_STYLE && fits_one_line(text)) {
        buf_u8(line, '\'');
        for (size_t i = 0; i < text.len; i++)
            buf_append(line, text.data[i] == '\'' ? (const uint8_t *)"''" : text.data + i, 1 + (text.data[i] == '\''));
        buf_u8(line, '\'');
    } else {
        line_writer_quote(&job->writer, text);
    }
    return yaml_reader_next(&job->reader, err);
}

static bool enter(struct bolt_conversion *job, struct err *err) {
    if (++job->depth > MAX_DEPTH)
        return yaml_reader_refuse(&job->reader, err, "nested deeper than %d", MAX_DEPTH);
    return yaml_reader_next(&job->reader, err);
}

static bool leave(struct bolt_conversion *job, struct err *err) {
    job->depth--;
    return yaml_reader_next(&job->reader, err);
}

static bool at_collection_end(const struct bolt_conversion *job) {
    return yaml_reader_at(&job->reader, YAML_MAPPING_END_EVENT) ||
           yaml_reader_at(&job->reader, YAML_SEQUENCE_END_EVENT);
}

static bool at_block(const struct bolt_conversion *job) {
    const yaml_event_t *event = &job->reader.event;
    return (event->type == YAML_MAPPING_START_EVENT && event->data.mapping_start.style == YAML_BLOCK_MAPPING_STYLE) ||
           (event->type == YAML_SEQUENCE_START_EVENT && event->data.sequence_start.style == YAML_BLOCK_SEQUENCE_STYLE);
}

/* A scalar or a flow collection. `indent` is for the lines on which a long compact one continues. */
static bool copy_flow(struct bolt_conversion *job, size_t indent, struct err *err) {
    if (yaml_reader_at(&job->reader, YAML_SCALAR_EVENT))
        return copy_scalar(job, err);
    struct line_writer *writer = &job->writer;
    bool mapping = yaml_reader_at(&job->reader, YAML_MAPPING_START_EVENT);
    const char *margin = job->compact ? "" : " ";
    line_writer_put(writer, mapping ? "{" : "[");
    line_writer_put(writer, margin);
    if (!enter(job, err))
        return false;
    for (bool first = true; !at_collection_end(job); first = false) {
        if (!first && job->compact && writer->line.len >= LINE_WIDTH) {
            line_writer_put(writer, ",");
            line_writer_break(writer, indent);
        } else if (!first) {
            line_writer_put(writer, ", ");
        }
        if (mapping && !copy_scalar(job, err))
            return false;
        line_writer_put(writer, mapping ? ": " : "");
        if (!copy_flow(job, indent, err))
            return false;
    }
    line_writer_put(writer, margin);
    line_writer_put(writer, mapping ? "}" : "]");
    return leave(job, err);
}

static void note_entry(struct bolt_conversion *job, const char *key) {
    struct bolt_summary *summary = &job->summary;
    summary->functions += strcmp(key, "nblocks") == 0;
    summary->blocks += strcmp(key, "bid") == 0;
    char *text = strcmp(key, "binary-name") == 0 ? summary->binary_name : NULL;
    if (strcmp(key, "binary-build-id") == 0)
        text = summary->build_id;
    if (text && yaml_reader_at(&job->reader, YAML_SCALAR_EVENT))
        snprintf(text, BOLT_NAME_MAX_BYTES, "%s", (const char *)job->reader.event.data.scalar.value);
}

static bool respell(struct bolt_conversion *job, const char *key, const struct bolt_list *list, size_t indent,
                    struct err *err) {
    if (!bolt_lists_respell(&job->lists, list, &job->reader, job->compact, err))
        return false;
    job->summary.probe_groups += strcmp(key, "probes") == 0 ? job->lists.items : 0;
    job->summary.inline_nodes += strcmp(key, "inline_tree") == 0 ? job->lists.items : 0;
    job->summary.descriptors += strcmp(key, "gs") == 0 ? job->lists.items : 0;
    if (job->compact)
        line_writer_fold(&job->writer, buf_bytes(&job->lists.text), indent);
    else
        buf_append(&job->writer.line, job->lists.text.data, job->lists.text.len);
    return true;
}

static bool copy_block(struct bolt_conversion *job, size_t indent, struct err *err);

/* A key of a block mapping and its value. The line is indented already. */
static bool copy_entry(struct bolt_conversion *job, size_t indent, struct err *err) {
    struct bytes scalar;
    if (!yaml_reader_scalar(&job->reader, "a key", &scalar, err))
        return false;
    char key[KEY_MAX_BYTES + 1] = "";
    memcpy(key, scalar.data, scalar.len < KEY_MAX_BYTES ? scalar.len : KEY_MAX_BYTES);
    if (!copy_scalar(job, err))
        return false;
    note_entry(job, key);
    const struct bolt_list *list = bolt_list_find(key);
    if (!list && at_block(job)) {
        line_writer_put(&job->writer, ":");
        line_writer_break(&job->writer, indent + INDENT);
        return copy_block(job, indent + INDENT, err);
    }
    line_writer_put(&job->writer, ": ");
    line_writer_pad(&job->writer, job->compact ? 0 : indent + KEY_COLUMNS);
    return list ? respell(job, key, list, indent + INDENT, err) : copy_flow(job, indent + INDENT, err);
}

static bool copy_item(struct bolt_conversion *job, size_t indent, struct err *err) {
    line_writer_put(&job->writer, "- ");
    return (at_block(job) ? copy_block : copy_flow)(job, indent + INDENT, err);
}

static bool copy_block(struct bolt_conversion *job, size_t indent, struct err *err) {
    bool mapping = yaml_reader_at(&job->reader, YAML_MAPPING_START_EVENT);
    if (!enter(job, err))
        return false;
    for (bool first = true; !at_collection_end(job); first = false) {
        if (!first)
            line_writer_break(&job->writer, indent);
        if (!(mapping ? copy_entry : copy_item)(job, indent, err))
            return false;
    }
    return leave(job, err);
}

static bool at_key(const struct bolt_conversion *job, const char *key) {
    return yaml_reader_at(&job->reader, YAML_SCALAR_EVENT) &&
           strcmp((const char *)job->reader.event.data.scalar.value, key) == 0;
}

static bool copy_root(struct bolt_conversion *job, bool *was_compact, struct err *err) {
    struct yaml_reader *reader = &job->reader;
    if (!yaml_reader_at(reader, YAML_MAPPING_START_EVENT))
        return yaml_reader_refuse(reader, err, "a BOLT profile must be a mapping, with keys such as header");
    if (!enter(job, err))
        return false;
    *was_compact = at_key(job, BOLT_COMPACT_KEY);
    if (*was_compact && !(yaml_reader_next(reader, err) && compact_take_version(reader, err)))
        return false;
    while (!at_collection_end(job)) {
        if (!*was_compact && at_key(job, COMPACT_END_KEY))
            return yaml_reader_refuse(reader, err,
                                      "this ends the compact form, whose first key must be " BOLT_COMPACT_KEY);
        if (at_key(job, COMPACT_END_KEY))
            return yaml_reader_next(reader, err) && compact_take_end(reader, err) && leave(job, err);
        line_writer_break(&job->writer, 0);
        if (!copy_entry(job, 0, err))
            return false;
    }
    return *was_compact ? compact_cut_off(reader, err) : leave(job, err);
}

bool bolt_convert(struct text_input input, bool compact, FILE *out, struct bolt_summary *summary, struct err *err) {
    SCOPED(conversion_deinit) struct bolt_conversion job = {.writer.out = out, .compact = compact};
    line_writer_put(&job.writer, "---");
    if (compact)
        compact_put_version(&job.writer, BOLT_COMPACT_KEY);
    bool was_compact, closed;
    if (!yaml_reader_init(&job.reader, input, err) || !copy_root(&job, &was_compact, err) ||
        !yaml_reader_finish(&job.reader, &closed, err))
        return false;
    if (compact)
        compact_put_end(&job.writer);
    if (!line_writer_finish(&job.writer, err))
        return false;
    *summary = job.summary;
    summary->may_be_cut = !was_compact && !closed;
    return true;
}
