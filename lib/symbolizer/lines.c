#include "lib/symbolizer/lines.h"

#include "lib/symbols/c_string.h"

#include <dwarf.h>

enum { FIRST_VERSION = 2, VLIW_VERSION = 4, DESCRIBED_ENTRIES_VERSION = 5, LAST_OPCODE = 255, MD5_BYTES = 16 };

void line_table_deinit(struct line_table *table) {
    vec_deinit(&table->folders);
    vec_deinit(&table->files);
}

static bool read_name(struct cursor *c, uint64_t form, const struct line_table *table,
                      const struct line_sections *sections, const char **out, struct err *err) {
    if (form == DW_FORM_string)
        return cursor_c_string(c, "a file's name", out, err);
    if (form != DW_FORM_strp && form != DW_FORM_line_strp)
        return form_skip(c, form, &table->sizes, err);
    struct cursor strings = cursor_over(form == DW_FORM_strp ? sections->strings : sections->line_strings);
    uint64_t offset;
    return cursor_sized(c, "a name's offset", table->sizes.offset, &offset, err) &&
           cursor_seek(&strings, "a name's offset", offset, err) &&
           cursor_c_string(&strings, "a file's name", out, err);
}

/* `format` is pairs of a content type and a form. */
static bool read_described_entry(struct cursor *c, struct cursor format, const struct line_table *table,
                                 const struct line_sections *sections, struct source_file *out, struct err *err) {
    while (cursor_left(&format)) {
        uint64_t content, form;
        if (!cursor_varint(&format, "a content type", &content, err) || !cursor_varint(&format, "a form", &form, err))
            return false;
        bool ok;
        if (content == DW_LNCT_path)
            ok = read_name(c, form, table, sections, &out->name, err);
        else if (content == DW_LNCT_MD5 && form == DW_FORM_data16)
            ok = cursor_take(c, "a file's checksum", MD5_BYTES, &out->md5, err);
        else if (content != DW_LNCT_directory_index)
            ok = form_skip(c, form, &table->sizes, err);
        else if (form == DW_FORM_udata)
            ok = cursor_varint(c, "a folder's number", &out->folder, err);
        else
            ok = cursor_sized(c, "a folder's number", (size_t)form_size(form, &table->sizes), &out->folder, err);
        if (!ok)
            return false;
    }
    return true;
}

static bool read_described_list(struct cursor *c, struct line_table *table, const struct line_sections *sections,
                                typeof(table->files) *list, struct err *err) {
    uint64_t pairs, number, count;
    if (!cursor_sized(c, "an entry format's size", 1, &pairs, err))
        return false;
    struct cursor format = *c;
    for (uint64_t i = 0; i < 2 * pairs; i++)
        if (!cursor_varint(c, "an entry format", &number, err))
            return false;
    format.len = c->pos;
    if (!cursor_varint(c, "an entry count", &count, err))
        return false;
    if (count > cursor_left(c))
        return err_at(err, ERR_MALFORMED, c->pos, "a line table lists more files than fit in it");
    for (uint64_t i = 0; i < count; i++) {
        struct source_file entry = {.name = ""};
        if (!read_described_entry(c, format, table, sections, &entry, err))
            return false;
        if (!vec_push(list, entry))
            return err_nomem(err);
    }
    return true;
}

/* Before version 5 a list counts from 1, ends with an empty name, and gives each file three numbers. */
static bool read_plain_list(struct cursor *c, struct line_table *table, typeof(table->files) *list, struct err *err) {
    struct source_file entry = {.name = ""};
    for (;;) {
        if (!vec_push(list, entry))
            return err_nomem(err);
        if (!cursor_c_string(c, "a file's name", &entry.name, err))
            return false;
        if (!entry.name[0])
            return true;
        uint64_t unused;
        if (list == &table->files &&
            (!cursor_varint(c, "a folder's number", &entry.folder, err) ||
             !cursor_varint(c, "a file's time", &unused, err) || !cursor_varint(c, "a file's size", &unused, err)))
            return false;
    }
}

/* Leaves the cursor after the version, and ending where the table does. */
static bool read_extent(struct cursor *c, struct form_sizes *sizes, struct err *err) {
    uint64_t length;
    const uint8_t *body;
    if (!cursor_sized(c, "a line table's length", sizeof(uint32_t), &length, err))
        return false;
    sizes->offset = length == DWARF3_LENGTH_64_BIT ? sizeof(uint64_t) : sizeof(uint32_t);
    if ((length == DWARF3_LENGTH_64_BIT && !cursor_u64le(c, "a line table's length", &length, err)) ||
        !cursor_take(c, "a line table", length, &body, err))
        return false;
    *c = (struct cursor){.base = c->base, .len = c->pos, .pos = c->pos - length};
    if (!cursor_u16le(c, "a line table's version", &sizes->version, err))
        return false;
    return (sizes->version >= FIRST_VERSION && sizes->version <= DESCRIBED_ENTRIES_VERSION) ||
           err_at(err, ERR_MALFORMED, c->pos, "a line table has the unknown version %u", sizes->version);
}

static bool read_parameters(struct cursor *c, struct line_table *table, struct err *err) {
    enum { INSTRUCTION_BYTES, DEFAULT_IS_STATEMENT, LINE_BASE, LINE_RANGE, OPCODE_BASE, COUNT };
    size_t vliw = table->sizes.version >= VLIW_VERSION; /* a byte after the first, which no target of ours uses */
    const uint8_t *values;
    if (!cursor_take(c, "a line table's parameters", COUNT + vliw, &values, err))
        return false;
    table->instruction_bytes = values[INSTRUCTION_BYTES];
    table->line_base = values[LINE_BASE + vliw] - (values[LINE_BASE + vliw] > INT8_MAX ? UINT8_MAX + 1 : 0);
    table->line_range = values[LINE_RANGE + vliw];
    table->opcode_base = values[OPCODE_BASE + vliw];
    if (!table->line_range || !table->opcode_base)
        return err_at(err, ERR_MALFORMED, c->pos, "a line table has a line range or opcode base of 0");
    return cursor_take(c, "the operand counts", table->opcode_base - 1U, &table->operand_counts, err);
}

bool line_table_init(struct line_table *out, const struct line_sections *sections, uint64_t offset,
                     const char *compiler_folder, struct err *err) {
    struct cursor c = cursor_over(sections->lines);
    const uint8_t *skipped;
    uint64_t header_bytes;
    out->compiler_folder = compiler_folder;
    if (!cursor_seek(&c, "a line table's offset", offset, err) || !read_extent(&c, &out->sizes, err))
        return false;
    bool described = out->sizes.version >= DESCRIBED_ENTRIES_VERSION;
    if (!cursor_take(&c, "the sizes of addresses and segments", described ? 2 : 0, &skipped, err) ||
        !cursor_sized(&c, "a line table's header length", out->sizes.offset, &header_bytes, err))
        return false;
    struct cursor program = c;
    if (!cursor_take(&program, "a line table's header", header_bytes, &skipped, err) || !read_parameters(&c, out, err))
        return false;
    out->program = program;
    if (!described)
        return read_plain_list(&c, out, &out->folders, err) && read_plain_list(&c, out, &out->files, err);
    return read_described_list(&c, out, sections, &out->folders, err) &&
           read_described_list(&c, out, sections, &out->files, err);
}

struct line_machine {
    const struct line_table *table;
    const struct addresses *addresses;
    struct source_place *places;
    struct cursor program;
    uint64_t address;
    struct source_place place, previous; /* previous.found: the sequence has a row already */
    size_t unplaced;
    size_t next; /* the first address that the sequence has not passed */
};

static void begin_sequence(struct line_machine *m) {
    m->address = 0;
    m->place = (struct source_place){.file = 1, .line = 1, .found = true};
    m->previous.found = false;
}

/* A row ends the one before it, so of several at one address the last counts. */
static inline void add_row(struct line_machine *m) {
    if (!m->previous.found)
        m->next = addresses_from(m->addresses, m->address);
    for (; m->next < m->addresses->count && m->addresses->at[m->next] < m->address; m->next++)
        if (!m->places[m->next].found) { /* of functions that the linker folded, it kept the first */
            m->places[m->next] = m->previous;
            m->unplaced--;
        }
    m->previous = m->place;
}

static bool run_extended(struct line_machine *m, struct err *err) {
    uint64_t size;
    const uint8_t *body;
    if (!cursor_varint(&m->program, "an opcode's size", &size, err) ||
        !cursor_take(&m->program, "an opcode", size, &body, err))
        return false;
    if (size && body[0] == DW_LNE_end_sequence) {
        add_row(m);
        begin_sequence(m);
    } else if (size && body[0] == DW_LNE_set_address) {
        struct cursor operand = cursor_over((struct bytes){body + 1, size - 1});
        return cursor_sized(&operand, "an address", operand.len, &m->address, err);
    }
    return true;
}

static bool read_operand(struct line_machine *m, uint8_t opcode, uint64_t *out, struct err *err) {
    if (opcode == DW_LNS_advance_line)
        return cursor_signed_varint(&m->program, "an operand", out, err);
    if (opcode == DW_LNS_fixed_advance_pc)
        return cursor_sized(&m->program, "an operand", sizeof(uint16_t), out, err);
    for (unsigned i = 0; i < m->table->operand_counts[opcode - 1]; i++)
        if (!cursor_varint(&m->program, "an operand", out, err))
            return false;
    return true;
}

static uint64_t special_advance(const struct line_table *table, unsigned opcode) {
    return (uint64_t)((opcode - table->opcode_base) / table->line_range) * table->instruction_bytes;
}

static bool run_standard(struct line_machine *m, uint8_t opcode, struct err *err) {
    uint64_t operand = 0;
    if (!read_operand(m, opcode, &operand, err))
        return false;
    switch (opcode) {
    case DW_LNS_copy:
        add_row(m);
        break;
    case DW_LNS_advance_pc:
        m->address += operand * m->table->instruction_bytes;
        break;
    case DW_LNS_fixed_advance_pc:
        m->address += operand;
        break;
    case DW_LNS_const_add_pc:
        m->address += special_advance(m->table, LAST_OPCODE);
        break;
    case DW_LNS_advance_line:
        m->place.line += (uint32_t)operand;
        break;
    case DW_LNS_set_file:
        m->place.file = operand;
        break;
    case DW_LNS_set_column:
        m->place.column = (uint32_t)operand;
        break;
    default:
        break;
    }
    return true;
}

/* What an opcode does, unless it is a rare one. A mask is -1 for yes and 0 for no. */
struct line_op {
    uint32_t address, line; /* are added */
    bool is_rare, has_operand;
    int8_t adds_row, advances_line, sets_file, sets_column; /* masks */
};

static struct line_op describe_op(const struct line_table *table, unsigned opcode) {
    if (opcode >= table->opcode_base)
        return (struct line_op){
            .address = (uint32_t)special_advance(table, opcode),
            .line = (uint32_t)(table->line_base + (int)((opcode - table->opcode_base) % table->line_range)),
            .adds_row = -1};
    bool has_operand = opcode == DW_LNS_advance_line || opcode == DW_LNS_set_file || opcode == DW_LNS_set_column;
    return (struct line_op){
        .address = opcode == DW_LNS_const_add_pc ? (uint32_t)special_advance(table, LAST_OPCODE) : 0,
        .is_rare = !(has_operand || opcode == DW_LNS_negate_stmt || opcode == DW_LNS_const_add_pc) ||
                   table->operand_counts[opcode - 1] != has_operand,
        .has_operand = has_operand,
        .advances_line = opcode == DW_LNS_advance_line ? -1 : 0,
        .sets_file = opcode == DW_LNS_set_file ? -1 : 0,
        .sets_column = opcode == DW_LNS_set_column ? -1 : 0};
}

static inline uint64_t choose(int64_t mask, uint64_t yes, uint64_t no) {
    return no ^ ((yes ^ no) & (uint64_t)mask);
}

/* Runs the common opcodes up to the next address that is wanted. Their order cannot be predicted, so it does the work
 * of all and masks out what does not apply instead of branching. */
static void run_common(struct line_machine *m, const struct line_op *ops) {
    enum { LONGEST = 3, DIGIT_BITS = 7, DIGIT = 0x7f, SIGN = 0x40 };
    const uint64_t wanted = m->next < m->addresses->count ? m->addresses->at[m->next] : UINT64_MAX;
    const uint8_t *at = m->program.base + m->program.pos, *end = m->program.base + m->program.len;
    struct source_place place = m->place, previous = m->previous;
    uint64_t address = m->address;
    while (end - at >= LONGEST) {
        const struct line_op *op = &ops[at[0]];
        unsigned more = op->has_operand & (at[1] >> DIGIT_BITS);
        if (op->is_rare | (more & (at[2] >> DIGIT_BITS)) | (address + op->address > wanted))
            break;
        uint32_t operand = (at[1] & DIGIT) | (more * at[2] << DIGIT_BITS), sign = SIGN << (more * DIGIT_BITS);
        at += 1 + op->has_operand + more;
        address += op->address;
        place.line += op->line + (uint32_t)choose(op->advances_line, (operand ^ sign) - sign, 0);
        place.file = choose(op->sets_file, operand, place.file);
        place.column = (uint32_t)choose(op->sets_column, operand, place.column);
        previous.line = (uint32_t)choose(op->adds_row, place.line, previous.line);
        previous.file = choose(op->adds_row, place.file, previous.file);
        previous.column = (uint32_t)choose(op->adds_row, place.column, previous.column);
    }
    m->program.pos = (size_t)(at - m->program.base);
    m->address = address;
    m->place = place;
    m->previous = previous;
}

bool line_table_find(const struct line_table *table, const struct addresses *addresses, struct source_place *places,
                     struct err *err) {
    struct line_machine m = {.table = table, .addresses = addresses, .places = places, .program = table->program};
    m.unplaced = addresses->count;
    begin_sequence(&m);
    struct line_op ops[LAST_OPCODE + 1];
    for (unsigned opcode = 0; opcode <= LAST_OPCODE; opcode++)
        ops[opcode] = describe_op(table, opcode);
    for (const uint8_t *opcode; m.unplaced && cursor_left(&m.program);) {
        if (!cursor_take(&m.program, "an opcode", 1, &opcode, err))
            return false;
        if (*opcode >= table->opcode_base) {
            m.address += ops[*opcode].address;
            m.place.line += ops[*opcode].line;
            add_row(&m);
        } else if (!(*opcode ? run_standard(&m, *opcode, err) : run_extended(&m, err))) {
            return false;
        }
        if (m.previous.found)
            run_common(&m, ops);
    }
    return true;
}

static void join(struct buf *path, const char *piece) {
    if (piece[0] == '/')
        path->len = 0;
    bool needs_slash = piece[0] && path->len && path->data[path->len - 1] != '/';
    buf_printf(path, "%s%s", needs_slash ? "/" : "", piece);
}

static bool keep_md5(struct source_file *entry, struct string_set *strings, struct err *err) {
    struct build_id as_id = build_id_of(entry->md5, MD5_BYTES);
    struct build_id_text hex = text_of_build_id(&as_id);
    const char *text = hex.s;
    if (!string_set_keep(strings, &text, err))
        return false;
    entry->md5_hex = text;
    return true;
}

bool line_table_file(struct line_table *table, uint64_t file, struct string_set *strings, struct frame *out,
                     struct err *err) {
    if (file >= table->files.len || !table->files.at[file].name[0])
        return true;
    struct source_file *entry = &table->files.at[file];
    if (!entry->path) {
        SCOPED(buf_deinit) struct buf path = {0};
        if (table->sizes.version < DESCRIBED_ENTRIES_VERSION || entry->folder != 0) /* else it is that folder */
            join(&path, table->compiler_folder);
        join(&path, entry->folder < table->folders.len ? table->folders.at[entry->folder].name : "");
        join(&path, entry->name);
        const char *text = (const char *)path.data;
        if (!buf_ok(&path, err) || !string_set_keep(strings, &text, err) ||
            (entry->md5 && !keep_md5(entry, strings, err)))
            return false;
        entry->path = text;
    }
    out->file = entry->path;
    out->file_md5 = entry->md5_hex;
    return true;
}
