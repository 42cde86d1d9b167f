#include "lib/text/compact_version.h"

#include <inttypes.h>

#define END_VALUE "complete"

void compact_put_version(struct line_writer *writer, const char *key) {
    line_writer_break(writer, 0);
    buf_printf(&writer->line, "%s: %d", key, COMPACT_VERSION);
}

void compact_put_end(struct line_writer *writer) {
    line_writer_break(writer, 0);
    line_writer_put(writer, COMPACT_END_KEY ": " END_VALUE);
}

bool compact_take_version(struct yaml_reader *reader, struct err *err) {
    size_t line = yaml_reader_line(reader);
    uint64_t version;
    return yaml_reader_number(reader, "the version", UINT64_MAX, &version, err) &&
           (version == COMPACT_VERSION ||
            err_set(err, ERR_UNSUPPORTED, "line %zu: this is compact text version %" PRIu64 "; only %d can be read",
                    line, version, COMPACT_VERSION));
}

bool compact_cut_off(const struct yaml_reader *reader, struct err *err) {
    return err_set(err, ERR_TRUNCATED,
                   "line %zu: the file is cut off: \"" COMPACT_END_KEY ": " END_VALUE "\" is missing",
                   yaml_reader_line(reader));
}

bool compact_take_end(struct yaml_reader *reader, struct err *err) {
    struct bytes value;
    if (!yaml_reader_scalar(reader, COMPACT_END_KEY, &value, err))
        return false;
    if (strncmp((const char *)value.data, END_VALUE, value.len) != 0)
        return yaml_reader_refuse(reader, err, COMPACT_END_KEY " must be \"" END_VALUE "\"");
    if (value.len < strlen(END_VALUE))
        return compact_cut_off(reader, err);
    return yaml_reader_next(reader, err) &&
           (yaml_reader_at(reader, YAML_MAPPING_END_EVENT) ||
            yaml_reader_refuse(reader, err, "nothing may follow \"" COMPACT_END_KEY "\""));
}
