#include "lib/symbolizer/forms.h"

#include "lib/symbols/c_string.h"

#include <dwarf.h>
#include <inttypes.h>

int form_size(uint64_t form, const struct form_sizes *sizes) {
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_flag:
    case DW_FORM_strx1:
    case DW_FORM_addrx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
        return 2;
    case DW_FORM_strx3:
    case DW_FORM_addrx3:
        return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sig8:
    case DW_FORM_ref_sup8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_addr:
        return sizes->address;
    case DW_FORM_ref_addr:
        return sizes->version == 2 ? sizes->address : sizes->offset;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return sizes->offset;
    default:
        return FORM_VARIABLE;
    }
}

bool cursor_sized(struct cursor *c, const char *field, size_t bytes, uint64_t *out, struct err *err) {
    const uint8_t *at;
    uint8_t padded[sizeof *out] = {0};
    if (bytes > sizeof padded)
        return err_at(err, ERR_MALFORMED, c->pos, "%s has %zu bytes", field, bytes);
    if (!cursor_take(c, field, bytes, &at, err))
        return false;
    memcpy(padded, at, bytes);
    *out = load_u64le(padded);
    return true;
}

bool cursor_signed_varint(struct cursor *c, const char *field, uint64_t *out, struct err *err) {
    enum { DIGIT_BITS = 7, DIGIT = 0x7f, SIGN = 0x40, MORE = 0x80, BITS = 64 };
    uint64_t value = 0, shift = 0;
    const uint8_t *byte;
    do {
        if (!cursor_take(c, field, 1, &byte, err))
            return false;
        value |= shift < BITS ? (uint64_t)(*byte & DIGIT) << shift : 0;
        shift += DIGIT_BITS;
    } while (*byte & MORE);
    *out = shift < BITS && (*byte & SIGN) ? value | UINT64_MAX << shift : value;
    return true;
}

/* Reads up to where the value's remaining bytes can be counted. */
static bool measure(struct cursor *c, uint64_t form, const struct form_sizes *sizes, uint64_t *rest, struct err *err) {
    uint64_t number;
    const char *text;
    switch (form) {
    case DW_FORM_udata:
    case DW_FORM_sdata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        return cursor_signed_varint(c, "an attribute", &number, err);
    case DW_FORM_string:
        return cursor_c_string(c, "a string", &text, err);
    case DW_FORM_exprloc:
    case DW_FORM_block:
        return cursor_varint(c, "a block's size", rest, err);
    case DW_FORM_block1:
        return cursor_sized(c, "a block's size", 1, rest, err);
    case DW_FORM_block2:
        return cursor_sized(c, "a block's size", 2, rest, err);
    case DW_FORM_block4:
        return cursor_sized(c, "a block's size", 4, rest, err);
    default:
        *rest = (uint64_t)form_size(form, sizes);
        return form_size(form, sizes) != FORM_VARIABLE ||
               err_at(err, ERR_MALFORMED, c->pos, "an attribute has the unknown form 0x%" PRIx64, form);
    }
}

bool form_skip(struct cursor *c, uint64_t form, const struct form_sizes *sizes, struct err *err) {
    uint64_t rest = 0;
    const uint8_t *skipped;
    return (form != DW_FORM_indirect || cursor_varint(c, "a form", &form, err)) &&
           measure(c, form, sizes, &rest, err) && cursor_take(c, "an attribute", rest, &skipped, err);
}
