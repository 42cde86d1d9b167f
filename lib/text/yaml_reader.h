/* Walks one YAML document as libyaml streams it. The reader always stands on an event; a function that reads a node
 * starts on its first event and leaves the reader after its last. Errors start with the line. After a failure only
 * yaml_reader_deinit() may be called. Thread: one at a time. */
#pragma once

#include "lib/text/text_input.h"

#include <yaml.h>

/* A zeroed one may be ended. It must not move once it is initialized. */
struct yaml_reader {
    yaml_parser_t parser;
    yaml_event_t event;
    struct text_input input;
    int read_errno;
};

/* Leaves the reader on the document's root. */
bool yaml_reader_init(struct yaml_reader *reader, struct text_input input, struct err *err);
void yaml_reader_deinit(struct yaml_reader *reader);
bool yaml_reader_next(struct yaml_reader *reader, struct err *err);
/* After the root: checks that no second document follows. *marked says whether "..." closed the first. */
bool yaml_reader_finish(struct yaml_reader *reader, bool *marked, struct err *err);

static inline bool yaml_reader_at(const struct yaml_reader *reader, yaml_event_type_t type) {
    return reader->event.type == type;
}

static inline size_t yaml_reader_line(const struct yaml_reader *reader) {
    return reader->event.start_mark.line + 1;
}

/* Puts the current line before the message in *err. */
#define yaml_reader_blame(reader, err) err_prefix(err, "line %zu", yaml_reader_line(reader))
#define yaml_reader_refuse(reader, err, ...)                                                                           \
    (err_fill(err, ERR_MALFORMED, ERR_NO_OFFSET, __VA_ARGS__), yaml_reader_blame(reader, err))

/* The scalar that the reader stands on, NUL-terminated and valid until it moves. It does not move here. */
bool yaml_reader_scalar(const struct yaml_reader *reader, const char *what, struct bytes *out, struct err *err);
/* Decimal, hexadecimal after 0x, or octal after 0, as LLVM reads them. */
bool yaml_reader_number(struct yaml_reader *reader, const char *what, uint64_t max, uint64_t *out, struct err *err);
bool yaml_reader_skip(struct yaml_reader *reader, struct err *err);

/* Each reads one node. `key` is an index into the mapping's names. */
typedef bool yaml_item_fn(void *context, struct err *err);
typedef bool yaml_value_fn(void *context, size_t key, struct err *err);

/* A key with no value counts as an empty sequence, as it does for LLVM. */
bool yaml_reader_sequence(struct yaml_reader *reader, const char *what, yaml_item_fn *on_item, void *context,
                          struct err *err);

struct yaml_keys {
    const char *what;
    const char *const *names; /* at most 32 */
    size_t count;
    uint32_t required; /* bit i stands for names[i] */
};

/* Refuses unknown, repeated and missing keys. */
bool yaml_reader_mapping(struct yaml_reader *reader, const struct yaml_keys *keys, yaml_value_fn *on_value,
                         void *context, struct err *err);
