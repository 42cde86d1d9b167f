#include "lib/decode/pprof_file.h"

#include "lib/base/scan.h"

#include <inttypes.h>

enum { PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION, PROFILE_STRING };
enum { PROFILE_DROP_FRAMES = 7, PROFILE_TIME = 9, PROFILE_DURATION, PROFILE_PERIOD_TYPE };
enum { PROFILE_COMMENT = 13, PROFILE_DEFAULT_TYPE, PROFILE_FIELDS = 16 };
enum { ID = 1 };
enum { MAPPING_START = 2, MAPPING_LIMIT, MAPPING_OFFSET, MAPPING_PATH, MAPPING_BUILD_ID, MAPPING_FIELDS };
enum { LOCATION_MAPPING = 2, LOCATION_PC, LOCATION_LINE, LOCATION_FIELDS };
enum { LINE_FUNCTION = 1, LINE_NUMBER, LINE_FIELDS };
enum { FUNCTION_NAME = 2, FUNCTION_SYSTEM_NAME, FUNCTION_FILE, FUNCTION_FIELDS };

struct pprof_mapping {
    uint64_t start, limit, offset;
    struct bytes path;
    struct build_id build_id;
};

static bool has_its_type(uint64_t number, enum protobuf_type type) {
    bool is_message = number <= PROFILE_STRING || number == PROFILE_PERIOD_TYPE;
    return number > 0 && (number >= PROFILE_FIELDS || number == PROFILE_COMMENT ||
                          type == (is_message ? PROTOBUF_BYTES : PROTOBUF_VARINT));
}

static bool starts_with_fields(struct cursor input) {
    enum { EXAMINED_FIELDS = 4, TYPE_MASK = (1 << PROTOBUF_TYPE_BITS) - 1 };
    struct protobuf_field field;
    struct err cut;
    for (int i = 0; i < EXAMINED_FIELDS && cursor_left(&input); i++) {
        uint8_t tag = input.base[input.pos], number = tag >> PROTOBUF_TYPE_BITS;
        if (number >= PROFILE_FIELDS || !has_its_type(number, tag & TYPE_MASK))
            return false;
        if (!protobuf_next(&input, &field, &cut))
            return cut.cause == ERR_TRUNCATED;
    }
    return true;
}

/* There is no magic. Text can start like a field, as a blank line does, but holds no bytes as low as a profile's. */
bool pprof_file_recognizes(struct bytes bytes) {
    enum { EXAMINED_BYTES = 32 };
    for (size_t i = 0; i < bytes.len && i < EXAMINED_BYTES; i++)
        if (bytes.data[i] < '\t')
            return starts_with_fields(cursor_over(bytes));
    return false;
}

static bool table_add(struct pprof_table *table, struct cursor message, struct err *err) {
    uint64_t values[ID + 1];
    uint32_t index;
    if (!protobuf_numbers(message, values, COUNT_OF(values), err) || !key_set_add(&table->ids, values[ID], &index, err))
        return false;
    if (!values[ID] || index != table->messages.len)
        return err_at(err, ERR_MALFORMED, message.pos, "the id %" PRIu64 " is 0 or is used twice", values[ID]);
    table->dense = (table->dense || index == 0) && values[ID] == (uint64_t)index + 1;
    return vec_push(&table->messages, message) || err_nomem(err);
}

static inline bool table_find(const struct pprof_table *table, const char *what, uint64_t id, size_t offset,
                              uint32_t *index, struct err *err) {
    *index = table->dense && id - 1 < table->messages.len ? (uint32_t)(id - 1) : key_set_find(&table->ids, id);
    return *index != ID_NONE ||
           err_at(err, ERR_MALFORMED, offset, "there is no %s with the id %" PRIu64 "; is the file cut off?", what, id);
}

static void table_deinit(struct pprof_table *table) {
    vec_deinit(&table->messages);
    key_set_deinit(&table->ids);
}

void pprof_file_deinit(struct pprof_file *file) {
    vec_deinit(&file->sample_types);
    vec_deinit(&file->samples);
    table_deinit(&file->mappings);
    table_deinit(&file->locations);
    table_deinit(&file->functions);
    vec_deinit(&file->strings);
    free(file->chains);
    free(file->modules);
    vec_deinit(&file->location_ids);
}

static bool add_field(struct pprof_file *file, const struct protobuf_field *field, struct err *err) {
    switch (field->number) {
    case PROFILE_SAMPLE_TYPE:
        return vec_push(&file->sample_types, field->body) || err_nomem(err);
    case PROFILE_SAMPLE:
        return vec_push(&file->samples, field->body) || err_nomem(err);
    case PROFILE_MAPPING:
        return table_add(&file->mappings, field->body, err);
    case PROFILE_LOCATION:
        return table_add(&file->locations, field->body, err);
    case PROFILE_FUNCTION:
        return table_add(&file->functions, field->body, err);
    case PROFILE_STRING:
        return vec_push(&file->strings, protobuf_bytes(field)) || err_nomem(err);
    case PROFILE_DROP_FRAMES:
        file->drop_frames = field->value;
        return true;
    case PROFILE_DEFAULT_TYPE:
        file->default_type = field->value;
        return true;
    case PROFILE_TIME:
        file->time_ns = field->value;
        return true;
    case PROFILE_DURATION:
        file->duration_ns = field->value;
        return true;
    default:
        return true;
    }
}

bool pprof_file_string(const struct pprof_file *file, uint64_t index, size_t offset, struct bytes *out,
                       struct err *err) {
    /* The strings come last in most files, so this is how a cut between two fields shows. */
    if (index >= file->strings.len)
        return err_at(err, ERR_TRUNCATED, offset, "the profile is cut off: it uses string %" PRIu64 " but has only %zu",
                      index, file->strings.len);
    *out = file->strings.at[index];
    return true;
}

bool pprof_file_has_string(const struct pprof_file *file, const char *text) {
    for (size_t i = 0; i < file->strings.len; i++)
        if (bytes_are(file->strings.at[i], text))
            return true;
    return false;
}

static bool read_mapping(const struct pprof_file *file, size_t index, struct pprof_mapping *out, struct err *err) {
    struct cursor message = file->mappings.messages.at[index];
    uint64_t values[MAPPING_FIELDS];
    struct bytes hex;
    if (!protobuf_numbers(message, values, COUNT_OF(values), err))
        return false;
    *out = (struct pprof_mapping){
        .start = values[MAPPING_START], .limit = values[MAPPING_LIMIT], .offset = values[MAPPING_OFFSET]};
    if (!pprof_file_string(file, values[MAPPING_PATH], message.pos, &out->path, err) ||
        !pprof_file_string(file, values[MAPPING_BUILD_ID], message.pos, &hex, err))
        return false;
    /* Go's own kind of build id is not hex, and names no ELF note. */
    struct build_id_text text = {0};
    struct err not_hex;
    memcpy(text.s, hex.data, hex.len < sizeof text.s ? hex.len : sizeof text.s - 1);
    if (!build_id_parse(text.s, &out->build_id, &not_hex))
        out->build_id = (struct build_id){0};
    return true;
}

bool pprof_file_init(struct pprof_file *file, struct bytes bytes, struct err *err) {
    struct protobuf_field field;
    struct pprof_mapping mapping;
    for (struct cursor input = cursor_over(bytes); cursor_left(&input);) {
        size_t offset = input.pos;
        if (!protobuf_next(&input, &field, err))
            return err->cause == ERR_TRUNCATED && err_prefix(err, "the profile is cut off");
        if (!has_its_type(field.number, field.type))
            return err_at(err, ERR_MALFORMED, offset, "field %" PRIu64 " is not that of a pprof profile", field.number);
        if (!add_field(file, &field, err))
            return false;
    }
    /* Unused mappings too, since their paths are often the file's last bytes. */
    for (size_t i = 0; i < file->mappings.messages.len; i++) {
        if (!read_mapping(file, i, &mapping, err))
            return false;
        if (!file->vdso && (bytes_are(mapping.path, "[vdso]") || bytes_are(mapping.path, "linux-vdso.so.1")))
            file->vdso = mapping.start;
    }
    file->chains = calloc(file->locations.messages.len + 1, sizeof *file->chains);
    file->modules = calloc(file->mappings.messages.len + 1, sizeof *file->modules);
    return (file->chains && file->modules) || err_nomem(err);
}

bool pprof_file_build_id(const struct pprof_file *file, struct build_id *out, struct err *err) {
    struct pprof_mapping program = {0};
    if (file->mappings.messages.len && !read_mapping(file, 0, &program, err))
        return false;
    *out = program.build_id;
    return true;
}

static char *copy_text(struct bytes text) {
    return strndup((const char *)text.data, text.len);
}

/* The location without its names: a module, if the mapping names a file, and the place in it. */
static bool read_place(struct pprof_file *file, struct cursor message, struct stack_table *table, struct location *out,
                       struct err *err) {
    uint64_t values[LOCATION_FIELDS];
    uint32_t index;
    struct pprof_mapping mapping;
    if (!protobuf_numbers(message, values, COUNT_OF(values), err))
        return false;
    *out = (struct location){.kind = LOCATION_ADDRESS, .module = ID_NONE, .address = values[LOCATION_PC]};
    if (!values[LOCATION_MAPPING])
        return true;
    if (!table_find(&file->mappings, "mapping", values[LOCATION_MAPPING], message.pos, &index, err) ||
        !read_mapping(file, index, &mapping, err))
        return false;
    if (!mapping.path.len && !mapping.build_id.len)
        return true;
    if (!file->modules[index]) {
        SCOPED(free_scoped) char *path = copy_text(mapping.path);
        if (!path)
            return err_nomem(err);
        if (!stack_table_add_module(table, &mapping.build_id, path, &out->module, err))
            return false;
        file->modules[index] = out->module + 1;
    }
    out->module = file->modules[index] - 1;
    /* A mapping without bounds, or jemalloc_pprof's over all of memory, holds addresses as the file itself has them. */
    bool is_unbounded = mapping.start == 0 && mapping.limit == UINT64_MAX;
    if (!is_unbounded && out->address >= mapping.start && out->address < mapping.limit) {
        out->kind = LOCATION_OFFSET;
        out->address = out->address - mapping.start + mapping.offset;
    }
    return true;
}

static bool push_location(struct pprof_file *file, struct stack_table *table, const struct location *location,
                          struct err *err) {
    uint32_t id;
    return stack_table_add_location(table, location, &id, err) && (vec_push(&file->location_ids, id) || err_nomem(err));
}

static bool push_line(struct pprof_file *file, struct cursor message, bool inlined, const struct location *place,
                      struct stack_table *table, struct err *err) {
    uint64_t line[LINE_FIELDS], function[FUNCTION_FIELDS];
    uint32_t index;
    struct bytes name, system_name, source;
    if (!protobuf_numbers(message, line, COUNT_OF(line), err))
        return false;
    if (!line[LINE_FUNCTION])
        return inlined || push_location(file, table, place, err);
    if (!table_find(&file->functions, "function", line[LINE_FUNCTION], message.pos, &index, err))
        return false;
    message = file->functions.messages.at[index];
    if (!protobuf_numbers(message, function, COUNT_OF(function), err) ||
        !pprof_file_string(file, function[FUNCTION_NAME], message.pos, &name, err) ||
        !pprof_file_string(file, function[FUNCTION_SYSTEM_NAME], message.pos, &system_name, err) ||
        !pprof_file_string(file, function[FUNCTION_FILE], message.pos, &source, err))
        return false;
    /* A mangled name keeps the overloads apart, and is shown like one from DWARF. */
    bool mangled = system_name.len > 2 && system_name.data[0] == '_' && strchr("ZR", system_name.data[1]);
    SCOPED(free_scoped) char *name_text = copy_text(mangled || !name.len ? system_name : name);
    SCOPED(free_scoped) char *source_text = copy_text(source);
    if (!name_text || !source_text)
        return err_nomem(err);
    struct location named = {.kind = LOCATION_NAMED,
                             .module = place->module,
                             .function = name_text,
                             .file = source_text,
                             .line = line[LINE_NUMBER] <= UINT32_MAX ? (uint32_t)line[LINE_NUMBER] : 0,
                             .inlined = inlined};
    return push_location(file, table, name_text[0] ? &named : place, err);
}

static bool make_chain(struct pprof_file *file, uint32_t index, struct stack_table *table, struct err *err) {
    struct cursor message = file->locations.messages.at[index], line = {0};
    struct location place;
    size_t start = file->location_ids.len;
    if (!read_place(file, message, table, &place, err))
        return false;
    /* A line is known to be inlined only when another follows. */
    for (struct protobuf_field field; cursor_left(&message);) {
        if (!protobuf_next(&message, &field, err))
            return false;
        if (field.number != LOCATION_LINE)
            continue;
        if (line.base && !push_line(file, line, true, &place, table, err))
            return false;
        line = field.body;
    }
    if (!push_line(file, line, false, &place, table, err))
        return false;
    file->chains[index] =
        (struct pprof_chain){(uint32_t)start, (uint32_t)(file->location_ids.len - start), file->location_ids.at[start]};
    return true;
}

/* Nearly every id is short and stands for one location that was seen before. This takes a run of those, and gives the
 * new depth. */
static size_t read_known_ids(const struct pprof_file *file, struct cursor *ids, uint32_t stack[static STACK_MAX_DEPTH],
                             size_t depth) {
    enum { MORE = 0x80, DIGIT_BITS = 7 };
    const struct pprof_chain *chains = file->chains;
    const uint8_t *at = ids->base + ids->pos, *end = ids->base + ids->len;
    size_t known = file->locations.dense ? file->locations.messages.len : 0;
    while (at < end && depth < STACK_MAX_DEPTH) {
        size_t id = at[0], len = 1;
        if (id >= MORE) {
            if (end - at < 2 || at[1] >= MORE)
                break;
            id = id - MORE + ((size_t)at[len++] << DIGIT_BITS);
        }
        if (id - 1 >= known || chains[id - 1].count != 1)
            break;
        stack[depth++] = chains[id - 1].first;
        at += len;
    }
    ids->pos = (size_t)(at - ids->base);
    return depth;
}

bool pprof_file_read_stack(struct pprof_file *file, struct cursor ids, struct stack_table *table,
                           uint32_t stack[static STACK_MAX_DEPTH], size_t *depth, struct err *err) {
    for (;;) {
        *depth = read_known_ids(file, &ids, stack, *depth);
        if (!cursor_left(&ids))
            return true;
        size_t offset = ids.pos;
        uint64_t id;
        uint32_t index;
        if (!cursor_varint(&ids, "a location id", &id, err) ||
            !table_find(&file->locations, "location", id, offset, &index, err) ||
            (!file->chains[index].count && !make_chain(file, index, table, err)))
            return false;
        struct pprof_chain chain = file->chains[index];
        for (uint32_t i = 0; i < chain.count && i <= STACK_MAX_DEPTH; i++)
            if (!stack_table_push(table, stack, depth, file->location_ids.at[chain.start + i], err))
                return false;
    }
}
