#include "lib/symbolizer/functions.h"

#include "lib/base/vec.h"
#include "lib/symbolizer/forms.h"

#include <dwarf.h>
#include <errno.h>
#include <sys/param.h>

/* Compilers count abbreviations from 1, and need some thousands at most. */
enum { ABBREVIATION_MAX = 1 << 20 };
enum { READ_AHEAD_BYTES = 1024 };

/* A value that tells its own size, and the bytes to step over after it. */
struct function_step {
    uint32_t form, bytes;
};

/* What all entries of one abbreviation have in common. */
struct shape {
    Dwarf_Abbrev *abbreviation;
    uint32_t bytes; /* to step over before the first step */
    uint32_t first_step, end_step;
    int8_t depth_change;
    bool is_known, is_visited, inlined, is_call;
};

struct entry_walk {
    Dwarf_CU *unit;
    bool with_calls;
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
    /* Code 0 ends a list of children. */
    return vec_push(&walk->shapes, (struct shape){.depth_change = -1, .is_known = true}) || err_nomem(err);
}

static bool learn_shape(struct entry_walk *walk, Dwarf_Die *example, struct shape *out, struct err *err) {
    int tag = dwarf_tag(example);
    if (tag == DW_TAG_invalid)
        return err_libdw(err, "an abbreviation");
    struct shape shape = {
        .abbreviation = example->abbrev,
        .first_step = (uint32_t)walk->steps.len,
        .depth_change = dwarf_haschildren(example) > 0 ? 1 : 0,
        .is_known = true,
        .inlined = tag == DW_TAG_inlined_subroutine,
        .is_call = tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site,
    };
    shape.is_visited =
        shape.inlined || (shape.is_call && walk->with_calls) ||
        (tag == DW_TAG_subprogram && (dwarf_hasattr(example, DW_AT_low_pc) || dwarf_hasattr(example, DW_AT_ranges)));
    unsigned form;
    for (size_t i = 0; dwarf_getabbrevattr_data(shape.abbreviation, i, NULL, &form, NULL, NULL) == 0; i++) {
        int size = form_size(form, &walk->sizes);
        if (size != FORM_VARIABLE)
            *(walk->steps.len > shape.first_step ? &walk->steps.at[walk->steps.len - 1].bytes : &shape.bytes) +=
                (uint32_t)size;
        else if (!vec_push(&walk->steps, (struct function_step){.form = form}))
            return err_nomem(err);
    }
    shape.end_step = (uint32_t)walk->steps.len;
    *out = shape;
    return true;
}

static bool add_shape(struct entry_walk *walk, uint64_t code, const uint8_t *example, struct err *err) {
    if (code > ABBREVIATION_MAX)
        return err_set(err, ERR_MALFORMED, "an entry has an absurd abbreviation code");
    while (code >= walk->shapes.len)
        if (!vec_push(&walk->shapes, (struct shape){0}))
            return err_nomem(err);
    return learn_shape(walk, &(Dwarf_Die){.addr = (void *)example, .cu = walk->unit}, &walk->shapes.at[code], err);
}

/* Nearly all values of no fixed size are a variable's location or a number, so those take a short way. */
static inline bool take_step(struct entry_walk *walk, struct cursor *c, struct function_step step, struct err *err) {
    const uint8_t *skipped;
    uint64_t number = 0;
    uint32_t form = step.form;
    if (form == DW_FORM_exprloc || form == DW_FORM_loclistx || form == DW_FORM_rnglistx || form == DW_FORM_addrx ||
        form == DW_FORM_udata) {
        if (!cursor_short_varint(c, "an attribute", &number, err) ||
            !cursor_take(c, "a block", form == DW_FORM_exprloc ? number : 0, &skipped, err))
            return false;
    } else {
        struct cursor copy = *c;
        if (!form_skip(&copy, form, &walk->sizes, err))
            return false;
        c->pos = copy.pos;
    }
    return cursor_take(c, "an entry", step.bytes, &skipped, err);
}

static bool visit_entries(Dwarf_Die *unit, bool with_calls, function_entry_fn *visit, void *context, struct err *err) {
    SCOPED(walk_deinit) struct entry_walk walk = {.with_calls = with_calls};
    if (!walk_init(&walk, unit, err))
        return false;
    struct cursor c = walk.entries;
    ptrdiff_t depth = 0, ended_from = 0;
    do {
        const uint8_t *start = c.base + c.pos, *skipped;
        uint64_t code;
        __builtin_prefetch(start + MIN(cursor_left(&c), READ_AHEAD_BYTES));
        if (!cursor_short_varint(&c, "an abbreviation code", &code, err) ||
            ((code >= walk.shapes.len || !walk.shapes.at[code].is_known) && !add_shape(&walk, code, start, err)))
            return false;
        const struct shape *shape = &walk.shapes.at[code];
        if (!cursor_take(&c, "an entry", shape->bytes, &skipped, err))
            return false;
        for (uint32_t step = shape->first_step; step < shape->end_step; step++)
            if (!take_step(&walk, &c, walk.steps.at[step], err))
                return false;
        if (shape->is_visited) {
            struct function_entry entry = {
                .die = {.addr = (void *)start, .cu = walk.unit, .abbrev = shape->abbreviation},
                .depth = (size_t)depth,
                .ended_from = (size_t)ended_from,
                .inlined = shape->inlined,
                .is_call = shape->is_call,
            };
            ended_from = depth + shape->depth_change;
            if (!visit(context, &entry, err))
                return false;
            if (entry.is_enough)
                break;
        }
        depth += shape->depth_change;
        ended_from = MIN(ended_from, depth);
    } while (depth > 0 && cursor_left(&c));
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
