#include "lib/symbolizer/functions.h"

#include "lib/base/vec.h"
#include "lib/symbolizer/forms.h"

#include <dwarf.h>
#include <errno.h>

/* Compilers count abbreviations from 1, and need some thousands at most. */
enum { ABBREVIATION_MAX = 1 << 20 };

/* Bytes to step over and then, unless the form is 0, a value that tells its own size. */
struct function_step {
    uint32_t bytes, form;
};

/* What all entries of one abbreviation have in common. */
struct shape {
    Dwarf_Abbrev *abbreviation; /* NULL until it is first met */
    uint32_t first_step;
    bool has_children, is_code, inlined, is_call;
};

struct entry_walk {
    Dwarf_CU *unit;
    struct cursor entries;
    struct form_sizes sizes;
    VEC(struct shape) shapes; /* by abbreviation code */
    VEC(struct function_step) steps;
};

static void walk_deinit(struct entry_walk *walk) {
    vec_deinit(&walk->shapes);
    vec_deinit(&walk->steps);
}

bool err_libdw(struct err *err, const char *doing) {
    return errno == ENOMEM ? err_nomem(err)
                           : err_set(err, ERR_MALFORMED, "cannot read %s: %s", doing, dwarf_errmsg(-1));
}

static bool walk_init(struct entry_walk *walk, Dwarf_Die *unit, struct err *err) {
    Dwarf *dwarf = dwarf_cu_getdwarf(unit->cu);
    Dwarf_Off start = dwarf_dieoffset(unit), end;
    Dwarf_Die last_byte;
    if (dwarf_next_unit(dwarf, start - dwarf_cuoffset(unit), &end, NULL, &walk->sizes.version, NULL,
                        &walk->sizes.address, &walk->sizes.offset, NULL, NULL) != 0 ||
        end <= start || !dwarf_offdie(dwarf, end - 1, &last_byte))
        return err_libdw(err, "a unit's header");
    walk->unit = unit->cu;
    walk->entries = cursor_over((struct bytes){unit->addr, end - start});
    return true;
}

static bool learn_shape(struct entry_walk *walk, Dwarf_Die *example, struct shape *out, struct err *err) {
    int tag = dwarf_tag(example);
    if (tag == DW_TAG_invalid)
        return err_libdw(err, "an abbreviation");
    struct shape shape = {
        .abbreviation = example->abbrev,
        .first_step = (uint32_t)walk->steps.len,
        .has_children = dwarf_haschildren(example) > 0,
        .inlined = tag == DW_TAG_inlined_subroutine,
        .is_call = tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site,
    };
    shape.is_code = shape.inlined || (tag == DW_TAG_subprogram &&
                                      (dwarf_hasattr(example, DW_AT_low_pc) || dwarf_hasattr(example, DW_AT_ranges)));
    struct function_step step = {0};
    unsigned form;
    for (size_t i = 0; dwarf_getabbrevattr_data(shape.abbreviation, i, NULL, &form, NULL, NULL) == 0; i++) {
        int size = form_size(form, &walk->sizes);
        if (size == FORM_VARIABLE && !vec_push(&walk->steps, (struct function_step){step.bytes, form}))
            return err_nomem(err);
        step.bytes = size == FORM_VARIABLE ? 0 : step.bytes + (uint32_t)size;
    }
    *out = shape;
    return vec_push(&walk->steps, step) || err_nomem(err);
}

static bool find_shape(struct entry_walk *walk, uint64_t code, const uint8_t *example, const struct shape **out,
                       struct err *err) {
    if (code > ABBREVIATION_MAX)
        return err_set(err, ERR_MALFORMED, "an entry has an absurd abbreviation code");
    while (code >= walk->shapes.len)
        if (!vec_push(&walk->shapes, (struct shape){0}))
            return err_nomem(err);
    *out = &walk->shapes.at[code];
    return (*out)->abbreviation ||
           learn_shape(walk, &(Dwarf_Die){.addr = (void *)example, .cu = walk->unit}, &walk->shapes.at[code], err);
}

/* Nearly all values of no fixed size are a variable's location or a number, so those take a short way. */
static inline bool skip_value(struct entry_walk *walk, uint32_t form, struct err *err) {
    struct cursor *c = &walk->entries;
    uint64_t number;
    const uint8_t *skipped;
    if (form == DW_FORM_exprloc)
        return cursor_varint(c, "a block's size", &number, err) && cursor_take(c, "a block", number, &skipped, err);
    if (form == DW_FORM_loclistx || form == DW_FORM_rnglistx || form == DW_FORM_addrx || form == DW_FORM_udata)
        return cursor_varint(c, "an attribute", &number, err);
    return form_skip(c, form, &walk->sizes, err);
}

static bool skip_attributes(struct entry_walk *walk, const struct shape *shape, struct err *err) {
    const uint8_t *skipped;
    for (const struct function_step *step = &walk->steps.at[shape->first_step];; step++) {
        if (!cursor_take(&walk->entries, "an entry", step->bytes, &skipped, err))
            return false;
        if (!step->form)
            return true;
        if (!skip_value(walk, step->form, err))
            return false;
    }
}

static bool visit_entries(Dwarf_Die *unit, bool with_calls, function_entry_fn *visit, void *context, struct err *err) {
    SCOPED(walk_deinit) struct entry_walk walk = {0};
    if (!walk_init(&walk, unit, err))
        return false;
    size_t depth = 0, ended_from = 0;
    do {
        const uint8_t *start = walk.entries.base + walk.entries.pos;
        const struct shape *shape;
        uint64_t code;
        if (!cursor_varint(&walk.entries, "an abbreviation code", &code, err))
            return false;
        if (code == 0) {
            depth -= depth > 0;
            ended_from = depth < ended_from ? depth : ended_from;
            continue;
        }
        if (!find_shape(&walk, code, start, &shape, err) || !skip_attributes(&walk, shape, err))
            return false;
        if (shape->is_code || (with_calls && shape->is_call)) {
            struct function_entry entry = {
                .die = {.addr = (void *)start, .cu = walk.unit, .abbrev = shape->abbreviation},
                .depth = depth,
                .ended_from = ended_from,
                .inlined = shape->inlined,
                .is_call = shape->is_call,
            };
            ended_from = depth + shape->has_children;
            if (!visit(context, &entry, err))
                return false;
            if (entry.is_enough)
                break;
        }
        depth += shape->has_children;
    } while (depth > 0 && cursor_left(&walk.entries));
    return true;
}

bool functions_visit(Dwarf_Die *unit, function_entry_fn *visit, void *context, struct err *err) {
    return visit_entries(unit, false, visit, context, err);
}

bool functions_visit_with_calls(Dwarf_Die *unit, function_entry_fn *visit, void *context, struct err *err) {
    return visit_entries(unit, true, visit, context, err);
}

const char *function_name(Dwarf_Die *function) {
    static const unsigned attributes[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        Dwarf_Attribute value;
        if (dwarf_attr_integrate(function, attributes[i], &value))
            return dwarf_formstring(&value);
    }
    return NULL;
}
