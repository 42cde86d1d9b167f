#include "lib/text/yaml_reader.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

/* libyaml's time grows with the square of the depth. */
enum { SKIP_MAX_DEPTH = 32 };

static int feed(void *context, unsigned char *buffer, size_t room, size_t *filled) {
    struct yaml_reader *reader = context;
    struct text_input *input = &reader->input;
    *filled = input->head.len < room ? input->head.len : room;
    if (*filled > 0) {
        memcpy(buffer, input->head.data, *filled);
        input->head = (struct bytes){input->head.data + *filled, input->head.len - *filled};
    } else if (input->rest) {
        *filled = fread(buffer, 1, room, input->rest);
        if (ferror(input->rest))
            reader->read_errno = errno ? errno : EIO;
    }
    return reader->read_errno == 0;
}

/* libyaml decodes ahead of its scanner, and gives a bad character only an offset. */
static size_t line_of_bad_character(const yaml_parser_t *parser) {
    size_t line = parser->mark.line + 1;
    for (const yaml_char_t *at = parser->buffer.pointer; at < parser->buffer.last; at++)
        line += *at == '\n';
    return line;
}

static bool explain(const struct yaml_reader *reader, struct err *err) {
    const yaml_parser_t *parser = &reader->parser;
    if (reader->read_errno) {
        errno = reader->read_errno;
        return err_errno(err, "cannot read");
    }
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return err_nomem(err);
    if (parser->error == YAML_READER_ERROR)
        return err_set(err, ERR_MALFORMED, "line %zu: %s", line_of_bad_character(parser), parser->problem);
    if (parser->error == YAML_SCANNER_ERROR && parser->unread > 0 && *parser->buffer.pointer == '\t')
        return err_set(err, ERR_MALFORMED, "line %zu: YAML is indented with spaces, not tabs", parser->mark.line + 1);
    if (!parser->context)
        return err_set(err, ERR_MALFORMED, "line %zu: %s", parser->problem_mark.line + 1, parser->problem);
    return err_set(err, ERR_MALFORMED, "line %zu: %s %s from line %zu", parser->problem_mark.line + 1, parser->problem,
                   parser->context, parser->context_mark.line + 1);
}

bool yaml_reader_next(struct yaml_reader *reader, struct err *err) {
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event))
        return explain(reader, err);
    if (yaml_reader_at(reader, YAML_ALIAS_EVENT))
        return yaml_reader_refuse(reader, err, "YAML aliases are not supported");
    return true;
}

/* Steps to the next root, or to the end of the stream. llvm-profdata starts with a document of comments alone. */
static bool skip_empty_documents(struct yaml_reader *reader, struct err *err) {
    do {
        if (!yaml_reader_next(reader, err))
            return false;
    } while (yaml_reader_at(reader, YAML_STREAM_START_EVENT) || yaml_reader_at(reader, YAML_DOCUMENT_START_EVENT) ||
             yaml_reader_at(reader, YAML_DOCUMENT_END_EVENT) ||
             (yaml_reader_at(reader, YAML_SCALAR_EVENT) && reader->event.data.scalar.length == 0));
    return true;
}

bool yaml_reader_init(struct yaml_reader *reader, struct text_input input, struct err *err) {
    *reader = (struct yaml_reader){.input = input};
    if (!yaml_parser_initialize(&reader->parser))
        return err_nomem(err);
    yaml_parser_set_input(&reader->parser, feed, reader);
    return skip_empty_documents(reader, err) &&
           (!yaml_reader_at(reader, YAML_STREAM_END_EVENT) || yaml_reader_refuse(reader, err, "the file is empty"));
}

void yaml_reader_deinit(struct yaml_reader *reader) {
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
}

bool yaml_reader_finish(struct yaml_reader *reader, bool *marked, struct err *err) {
    *marked = !reader->event.data.document_end.implicit;
    return skip_empty_documents(reader, err) &&
           (yaml_reader_at(reader, YAML_STREAM_END_EVENT) ||
            yaml_reader_refuse(reader, err, "a second document starts here; give each profile a file of its own"));
}

bool yaml_reader_scalar(const struct yaml_reader *reader, const char *what, struct bytes *out, struct err *err) {
    if (!yaml_reader_at(reader, YAML_SCALAR_EVENT))
        return yaml_reader_refuse(reader, err, "%s must be a single value, not a list or mapping", what);
    *out = (struct bytes){reader->event.data.scalar.value, reader->event.data.scalar.length};
    return true;
}

bool yaml_reader_number(struct yaml_reader *reader, const char *what, uint64_t max, uint64_t *out, struct err *err) {
    struct bytes scalar;
    if (!yaml_reader_scalar(reader, what, &scalar, err))
        return false;
    const char *text = (const char *)scalar.data;
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 0);
    if (!isdigit(scalar.data[0]) || end != text + scalar.len)
        return yaml_reader_refuse(reader, err, "%s must be a whole number, not \"%.40s\"", what, text);
    if (errno == ERANGE || value > max)
        return yaml_reader_refuse(reader, err, "%s is %.40s, and at most %" PRIu64 " fits", what, text, max);
    *out = value;
    return yaml_reader_next(reader, err);
}

bool yaml_reader_skip(struct yaml_reader *reader, struct err *err) {
    size_t depth = 0;
    do {
        depth += yaml_reader_at(reader, YAML_SEQUENCE_START_EVENT) || yaml_reader_at(reader, YAML_MAPPING_START_EVENT);
        depth -= yaml_reader_at(reader, YAML_SEQUENCE_END_EVENT) || yaml_reader_at(reader, YAML_MAPPING_END_EVENT);
        if (depth > SKIP_MAX_DEPTH)
            return yaml_reader_refuse(reader, err, "nested deeper than %d", SKIP_MAX_DEPTH);
        if (!yaml_reader_next(reader, err))
            return false;
    } while (depth > 0);
    return true;
}

static bool at_null(const struct yaml_reader *reader) {
    if (!yaml_reader_at(reader, YAML_SCALAR_EVENT))
        return false;
    const char *text = (const char *)reader->event.data.scalar.value;
    return !*text || strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0;
}

bool yaml_reader_sequence(struct yaml_reader *reader, const char *what, yaml_item_fn *on_item, void *context,
                          struct err *err) {
    if (at_null(reader))
        return yaml_reader_next(reader, err);
    if (!yaml_reader_at(reader, YAML_SEQUENCE_START_EVENT))
        return yaml_reader_refuse(reader, err, "%s must be a list", what);
    if (!yaml_reader_next(reader, err))
        return false;
    while (!yaml_reader_at(reader, YAML_SEQUENCE_END_EVENT))
        if (!on_item(context, err))
            return false;
    return yaml_reader_next(reader, err);
}

/* Keys mostly come in their usual order, so the search starts after the last one, which *key holds. */
static bool take_key(struct yaml_reader *reader, const struct yaml_keys *keys, uint32_t *seen, size_t *key,
                     struct err *err) {
    struct bytes name;
    if (!yaml_reader_scalar(reader, "a key", &name, err))
        return false;
    for (size_t tried = 0; tried < keys->count; tried++) {
        *key = *key + 1 < keys->count ? *key + 1 : 0;
        if (strcmp(keys->names[*key], (const char *)name.data) != 0)
            continue;
        if (*seen & (UINT32_C(1) << *key))
            return yaml_reader_refuse(reader, err, "%s has %s twice", keys->what, keys->names[*key]);
        *seen |= UINT32_C(1) << *key;
        return yaml_reader_next(reader, err);
    }
    return yaml_reader_refuse(reader, err, "unknown key \"%.40s\" in %s", (const char *)name.data, keys->what);
}

bool yaml_reader_mapping(struct yaml_reader *reader, const struct yaml_keys *keys, yaml_value_fn *on_value,
                         void *context, struct err *err) {
    if (yaml_reader_at(reader, YAML_SCALAR_EVENT) && strchr((const char *)reader->event.data.scalar.value, ':'))
        return yaml_reader_refuse(reader, err, "an ordinary space must follow the colon in \"%.40s\"",
                                  (const char *)reader->event.data.scalar.value);
    if (!yaml_reader_at(reader, YAML_MAPPING_START_EVENT))
        return yaml_reader_refuse(reader, err, "%s must be a mapping, with keys such as %s", keys->what,
                                  keys->names[0]);
    size_t first_line = yaml_reader_line(reader), key = keys->count;
    uint32_t seen = 0;
    if (!yaml_reader_next(reader, err))
        return false;
    while (!yaml_reader_at(reader, YAML_MAPPING_END_EVENT))
        if (!take_key(reader, keys, &seen, &key, err) || !on_value(context, key, err))
            return false;
    if (keys->required & ~seen)
        return err_set(err, ERR_MALFORMED, "line %zu: %s has no %s", first_line, keys->what,
                       keys->names[__builtin_ctz(keys->required & ~seen)]);
    return yaml_reader_next(reader, err);
}
