/* An ELF file: its headers, which the daemon reads, and the symbolizer's own readers of DWARF's entries and lines. */
#include "lib/symbolizer/functions.h"
#include "lib/symbolizer/lines.h"
#include "lib/symbols/elf_file.h"
#include "tests/faults/support/samples.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

enum { ADDRESSES = 16, FIRST_ADDRESS = 0x400100, ADDRESS_STEP = 16 };

void fuzz_make_seeds(void) {
    fuzz_seed(sample_program());
}

static bool read_lines(Elf *elf, struct err *err) {
    const struct line_sections sections = {elf_section_bytes(elf, ".debug_line"),
                                           elf_section_bytes(elf, ".debug_line_str"),
                                           elf_section_bytes(elf, ".debug_str")};
    SCOPED(line_table_deinit) struct line_table table = {0};
    SCOPED(string_set_deinit) struct string_set paths = {0};
    struct source_place places[ADDRESSES] = {0};
    uint64_t addresses[ADDRESSES];
    const char *path;
    for (uint64_t i = 0; i < ADDRESSES; i++)
        addresses[i] = FIRST_ADDRESS + (i * ADDRESS_STEP);
    bool ok = line_table_init(&table, &sections, 0, "/src", err) &&
              line_table_find(&table, &(struct addresses){addresses, ADDRESSES, 1}, places, err);
    for (size_t i = 0; ok && i < ADDRESSES; i++)
        ok = line_table_path(&table, places[i].file, &paths, &path, err);
    return ok;
}

static bool visit(void *context, struct function_entry *entry, struct err *err) {
    (void)context, (void)entry, (void)err;
    return true;
}

static bool read_functions(Elf *elf, struct err *err) {
    Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    Dwarf_CU *unit;
    Dwarf_Die entry;
    bool ok = !dwarf || dwarf_get_units(dwarf, NULL, &unit, NULL, NULL, &entry, NULL) != 0 || !entry.addr ||
              functions_visit(&entry, visit, NULL, err);
    dwarf_end(dwarf);
    return ok;
}

void fuzz_one(struct bytes input) {
    SCOPED(fd_scoped) int fd = memfd_create("input", MFD_CLOEXEC);
    SCOPED(elf_scoped) Elf *elf = NULL;
    struct elf_file file;
    struct err err = {0};
    assert_int_equal(write(fd, input.data, input.len), input.len);
    if (!fuzz_outcome(elf_file_read(fd, &file, &err) && elf_open(fd, ELF_C_READ, &elf, &err), &err))
        return;
    fuzz_outcome(elf_file_check_binary(&file, &err), &err);
    fuzz_outcome(read_lines(elf, &err), &err);
    fuzz_outcome(read_functions(elf, &err), &err);
}
