#include "lib/symbolizer/landing_pads.h"

#include "lib/base/intern.h"
#include "lib/symbolizer/forms.h"
#include "lib/symbols/elf_file.h"
#include "lib/symbols/job.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

enum { FORMAT_MASK = 0x0f, BASE_MASK = 0x70 };

struct loaded_section {
    Elf_Data *data;
    uint64_t address;
};

/* Of a function's start and of the address of its table, as a CIE gives them. */
struct encodings {
    uint8_t start, table;
};

struct pad_finder {
    struct loaded_section frames, tables;
    struct key_set commons; /* the offsets of the CIEs, numbered as in `encodings` */
    VEC(struct encodings) encodings;
    code_range_list *out;
};

static struct loaded_section find_section(Elf *elf, const char *name) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (strcmp(elf_section_name(elf, section), name) == 0 && gelf_getshdr(section, &header) &&
            header.sh_type != SHT_NOBITS)
            return (struct loaded_section){elf_rawdata(section, NULL), header.sh_addr};
    }
    return (struct loaded_section){0};
}

static struct cursor cursor_in(const struct loaded_section *section, const uint8_t *from, const uint8_t *until) {
    const uint8_t *base = section->data->d_buf;
    return (struct cursor){base, (size_t)(until - base), (size_t)(from - base)};
}

/* The cursor's base is that of the section at `address`. */
static bool read_encoded(struct cursor *c, uint64_t address, unsigned encoding, uint64_t *out, struct err *err) {
    static const uint8_t sizes[FORMAT_MASK + 1] = {
        [DW_EH_PE_absptr] = 8, [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8,
        [DW_EH_PE_sdata2] = 2, [DW_EH_PE_sdata4] = 4, [DW_EH_PE_sdata8] = 8};
    unsigned format = encoding & FORMAT_MASK, size = sizes[format];
    uint64_t place = address + c->pos;
    if (format != DW_EH_PE_uleb128 && !size)
        return err_set(err, ERR_MALFORMED, "an exception table has the unknown encoding %#x", encoding);
    if (!(size ? cursor_sized(c, "an exception table", size, out, err)
               : cursor_varint(c, "an exception table", out, err)))
        return false;
    if (format & DW_EH_PE_signed && size < sizeof *out && *out >> ((8 * size) - 1))
        *out |= UINT64_MAX << (8 * size);
    if (*out && (encoding & BASE_MASK) == DW_EH_PE_pcrel)
        *out += place;
    return true;
}

static bool read_byte(struct cursor *c, uint8_t *out, struct err *err) {
    const uint8_t *at;
    return cursor_take(c, "an exception table", 1, &at, err) && (*out = *at, true);
}

static bool read_common(struct pad_finder *finder, Dwarf_Off offset, const Dwarf_CIE *common, struct err *err) {
    struct encodings encodings = {DW_EH_PE_absptr, DW_EH_PE_omit};
    if (common->augmentation[0] == 'z' && common->augmentation_data) {
        const uint8_t *data = common->augmentation_data;
        struct cursor c = cursor_in(&finder->frames, data, data + common->augmentation_data_size);
        for (const char *letter = common->augmentation + 1; *letter; letter++) {
            uint8_t encoding;
            uint64_t personality;
            if ((*letter == 'R' && !read_byte(&c, &encodings.start, err)) ||
                (*letter == 'L' && !read_byte(&c, &encodings.table, err)) ||
                (*letter == 'P' &&
                 !(read_byte(&c, &encoding, err) && read_encoded(&c, 0, encoding, &personality, err))))
                return false;
        }
    }
    uint32_t id;
    return key_set_add(&finder->commons, offset, &id, err) &&
           (vec_push(&finder->encodings, encodings) || err_nomem(err));
}

static bool read_table(struct pad_finder *finder, uint64_t function, uint64_t table, struct err *err) {
    struct cursor c = cursor_over((struct bytes){finder->tables.data->d_buf, finder->tables.data->d_size});
    uint8_t encoding;
    uint64_t skipped, size;
    if (!cursor_seek(&c, "an exception table", table - finder->tables.address, err) || !read_byte(&c, &encoding, err) ||
        (encoding != DW_EH_PE_omit && !read_encoded(&c, 0, encoding, &skipped, err)) ||
        !read_byte(&c, &encoding, err) ||
        (encoding != DW_EH_PE_omit && !cursor_varint(&c, "the offset of types", &skipped, err)) ||
        !read_byte(&c, &encoding, err) || !cursor_varint(&c, "the size of a list of calls", &size, err))
        return false;
    for (size_t first = c.pos; c.pos - first < size;) {
        uint64_t start, length, pad;
        if (!read_encoded(&c, 0, encoding, &start, err) || !read_encoded(&c, 0, encoding, &length, err) ||
            !read_encoded(&c, 0, encoding, &pad, err) || !cursor_varint(&c, "an action", &skipped, err))
            return false;
        if (pad && !vec_push(finder->out, (struct instruction_range){function + start, function + start + length}))
            return err_nomem(err);
    }
    return true;
}

static bool read_function(struct pad_finder *finder, const Dwarf_FDE *function, struct err *err) {
    uint32_t id = key_set_find(&finder->commons, function->CIE_pointer);
    if (id == ID_NONE || finder->encodings.at[id].table == DW_EH_PE_omit)
        return true;
    struct encodings encodings = finder->encodings.at[id];
    struct cursor c = cursor_in(&finder->frames, function->start, function->end);
    uint64_t start, skipped, table;
    return read_encoded(&c, finder->frames.address, encodings.start, &start, err) &&
           read_encoded(&c, 0, encodings.start, &skipped, err) && cursor_varint(&c, "a size", &skipped, err) &&
           read_encoded(&c, finder->frames.address, encodings.table, &table, err) &&
           (!table || read_table(finder, start, table, err));
}

bool landing_pads_find(Elf *elf, code_range_list *out, struct err *err) {
    struct pad_finder finder = {find_section(elf, ".eh_frame"), find_section(elf, ".gcc_except_table"), .out = out};
    const unsigned char *ident = (const unsigned char *)elf_getident(elf, NULL);
    if (!finder.frames.data || !finder.tables.data)
        return true;
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off at = 0, next; dwarf_next_cfi(ident, finder.frames.data, true, at, &next, &entry) == 0; at = next)
        if (!(dwarf_cfi_cie_p(&entry) ? read_common(&finder, at, &entry.cie, err)
                                      : read_function(&finder, &entry.fde, err)))
            return false;
    if (out->len)
        qsort(out->at, out->len, sizeof *out->at, compare_addresses);
    return true;
}
