/* DWARF packages: .dwp files, which hold the .dwo files of a whole binary. libdw cannot read one, so each unit is cut
 * out and given to it as the .dwo file that it once was. Reads GNU's version 2 and DWARF 5's.
 * Thread: any, once it is initialized. */
#pragma once

#include "lib/base/buf.h"
#include "lib/base/intern.h"

#include <libelf.h>

enum unit_section { UNIT_INFO, UNIT_ABBREVIATIONS, UNIT_STRING_OFFSETS, UNIT_RANGES, UNIT_STRINGS, UNIT_SECTIONS };

extern const char *const unit_section_names[UNIT_SECTIONS];

/* Borrows the file's sections. A zeroed one has no units. */
struct package {
    struct bytes sections[UNIT_SECTIONS];
    uint32_t columns[UNIT_SECTIONS]; /* of the index, or ID_NONE */
    uint32_t version, column_count;
    const uint8_t *offsets, *sizes; /* a row of 32-bit numbers for each unit */
    struct key_set ids;             /* of the units, numbered like `rows` */
    VEC(uint32_t) rows;
};

/* The sections must not be compressed. The caller ends *out even after a failure. */
bool package_init(struct package *out, Elf *elf, struct err *err);
void package_deinit(struct package *package);

/* Borrows from the package, and owns the two string sections. A zeroed one is empty. */
struct package_unit {
    struct bytes sections[UNIT_SECTIONS];
    struct buf string_offsets, strings;
};

/* `number` is the unit's among package->ids. The caller ends *out even after a failure. */
bool package_cut_unit(const struct package *package, uint32_t number, struct package_unit *out, struct err *err);
void package_unit_deinit(struct package_unit *unit);
