#include "lib/symbolizer/package.h"

#include "lib/symbolizer/forms.h"
#include "lib/symbols/c_string.h"
#include "lib/symbols/elf_file.h"

#include <dwarf.h>

enum { GNU_VERSION = 2, STANDARD_VERSION = 5, MAX_COLUMNS = 16 };

const char *const unit_section_names[UNIT_SECTIONS] = {
    [UNIT_INFO] = ".debug_info.dwo",
    [UNIT_ABBREVIATIONS] = ".debug_abbrev.dwo",
    [UNIT_STRING_OFFSETS] = ".debug_str_offsets.dwo",
    [UNIT_RANGES] = ".debug_rnglists.dwo",
    [UNIT_STRINGS] = ".debug_str.dwo",
};

void package_deinit(struct package *package) {
    key_set_deinit(&package->ids);
    vec_deinit(&package->rows);
}

void package_unit_deinit(struct package_unit *unit) {
    buf_deinit(&unit->string_offsets);
    buf_deinit(&unit->strings);
}

static uint32_t number_at(const uint8_t *numbers, size_t index) {
    return load_u32le(numbers + (index * sizeof(uint32_t)));
}

static void find_columns(struct package *package, const uint8_t *headings) {
    for (size_t i = 0; i < UNIT_SECTIONS; i++)
        package->columns[i] = ID_NONE;
    for (uint32_t column = 0; column < package->column_count; column++) {
        uint32_t heading = number_at(headings, column);
        if (heading == DW_SECT_INFO)
            package->columns[UNIT_INFO] = column;
        else if (heading == DW_SECT_ABBREV)
            package->columns[UNIT_ABBREVIATIONS] = column;
        else if (heading == DW_SECT_STR_OFFSETS)
            package->columns[UNIT_STRING_OFFSETS] = column;
        else if (heading == DW_SECT_RNGLISTS && package->version == STANDARD_VERSION) /* GNU's has macros there */
            package->columns[UNIT_RANGES] = column;
    }
}

bool package_init(struct package *out, Elf *elf, struct err *err) {
    for (size_t i = 0; i < UNIT_SECTIONS; i++)
        out->sections[i] = elf_section_bytes(elf, unit_section_names[i]);
    struct cursor c = cursor_over(elf_section_bytes(elf, ".debug_cu_index"));
    uint32_t units, slots;
    if (!cursor_u32le(&c, "the package's version", &out->version, err) ||
        !cursor_u32le(&c, "the package's column count", &out->column_count, err) ||
        !cursor_u32le(&c, "the package's unit count", &units, err) ||
        !cursor_u32le(&c, "the package's slot count", &slots, err))
        return false;
    if (out->version != GNU_VERSION && out->version != STANDARD_VERSION)
        return err_set(err, ERR_MALFORMED, "the package's index has the unknown version %u", out->version);
    if (out->column_count > MAX_COLUMNS)
        return err_set(err, ERR_MALFORMED, "the package's index has %u columns", out->column_count);
    const uint8_t *ids, *rows, *headings;
    uint64_t row_bytes = out->column_count * sizeof(uint32_t);
    if (!cursor_take(&c, "the package's list of ids", slots * sizeof(uint64_t), &ids, err) ||
        !cursor_take(&c, "the package's list of rows", slots * sizeof(uint32_t), &rows, err) ||
        !cursor_take(&c, "the package's list of sections", row_bytes, &headings, err) ||
        !cursor_take(&c, "the package's list of offsets", units * row_bytes, &out->offsets, err) ||
        !cursor_take(&c, "the package's list of sizes", units * row_bytes, &out->sizes, err))
        return false;
    find_columns(out, headings);
    for (size_t slot = 0; slot < slots; slot++) {
        uint32_t row = number_at(rows, slot), number; /* from 1; a free slot has 0 */
        if (row > units)
            return err_set(err, ERR_MALFORMED, "the package's index names row %u of %u", row, units);
        if (row && !key_set_add(&out->ids, load_u64le(ids + (slot * sizeof(uint64_t))), &number, err))
            return false;
        if (row && number == out->rows.len && !vec_push(&out->rows, row - 1))
            return err_nomem(err);
    }
    return true;
}

static bool cut_section(const struct package *package, uint32_t row, enum unit_section section, struct bytes *out,
                        struct err *err) {
    if (package->columns[section] == ID_NONE)
        return true;
    size_t cell = ((size_t)row * package->column_count) + package->columns[section];
    uint32_t offset = number_at(package->offsets, cell), size = number_at(package->sizes, cell);
    struct bytes whole = package->sections[section];
    if (offset > whole.len || size > whole.len - offset)
        return err_set(err, ERR_MALFORMED, "a unit of the package lies outside %s", unit_section_names[section]);
    *out = size ? (struct bytes){whole.data + offset, size} : (struct bytes){0};
    return true;
}

/* The size of an offset in a unit or table, which its first bytes tell. */
static size_t offset_bytes(struct bytes start) {
    bool is_long = start.len >= sizeof(uint32_t) && load_u32le(start.data) == DWARF3_LENGTH_64_BIT;
    return is_long ? sizeof(uint64_t) : sizeof(uint32_t);
}

static void put_offset(struct buf *out, size_t bytes, uint64_t value) {
    uint64_t stored = htole64(value);
    buf_append(out, &stored, bytes);
}

/* All units share one string section, which can be most of the package. A unit gets just those that it uses,
 * so that cutting out every unit takes no longer than reading the .dwo files did. */
static bool gather_strings(const struct package *package, struct package_unit *unit, struct err *err) {
    enum { VERSION_AND_PADDING_BYTES = 4 };
    struct cursor table = cursor_over(unit->sections[UNIT_STRING_OFFSETS]);
    size_t unit_width = offset_bytes(unit->sections[UNIT_INFO]), table_width = unit_width;
    if (package->version == STANDARD_VERSION && table.len) {
        const uint8_t *header;
        table_width = offset_bytes(unit->sections[UNIT_STRING_OFFSETS]); /* widened where strings pass 4 GiB */
        if (!cursor_take(&table, "the header of a unit's string offsets", 2 * table_width, &header, err))
            return false;
        if (unit_width == sizeof(uint64_t))
            buf_u32le(&unit->string_offsets, DWARF3_LENGTH_64_BIT);
        put_offset(&unit->string_offsets, unit_width,
                   VERSION_AND_PADDING_BYTES + (cursor_left(&table) / table_width * unit_width));
        buf_u32le(&unit->string_offsets, STANDARD_VERSION);
    }
    struct cursor strings = cursor_over(package->sections[UNIT_STRINGS]);
    while (cursor_left(&table)) {
        uint64_t offset;
        const char *text;
        if (!cursor_sized(&table, "a string's offset", table_width, &offset, err) ||
            !cursor_seek(&strings, "a string's offset", offset, err) ||
            !cursor_c_string(&strings, "a string of the package", &text, err))
            return false;
        put_offset(&unit->string_offsets, unit_width, unit->strings.len);
        buf_c_string(&unit->strings, text);
    }
    unit->sections[UNIT_STRING_OFFSETS] = buf_bytes(&unit->string_offsets);
    unit->sections[UNIT_STRINGS] = buf_bytes(&unit->strings);
    return buf_ok(&unit->string_offsets, err) && buf_ok(&unit->strings, err);
}

bool package_cut_unit(const struct package *package, uint32_t number, struct package_unit *out, struct err *err) {
    for (enum unit_section section = 0; section < UNIT_SECTIONS; section++)
        if (!cut_section(package, package->rows.at[number], section, &out->sections[section], err))
            return false;
    return gather_strings(package, out, err);
}
