/* An ELF file: its headers, which the daemon reads, and the symbolizer's own readers of DWARF's entries and lines
 * and of packages. */
#include "lib/symbolizer/functions.h"
#include "lib/symbolizer/image.h"
#include "lib/symbolizer/lines.h"
#include "lib/symbolizer/package.h"
#include "lib/symbols/elf_file.h"
#include "tests/faults/support/samples.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

enum { ADDRESSES = 16, FIRST_ADDRESS = 0x400100, ADDRESS_STEP = 16 };

static void seed_package(void) {
    /* The header, one slot with an id and a row, the columns of entries and of string offsets, and the row. */
    static const uint32_t index[] = {5, 2, 1, 1, 0x1234, 0, 1, 1, 6, 0, 0, 8, 16};
    static const uint32_t entries[] = {4, 5}, offsets[] = {12, 5, 0, 5};
    static const char strings[] = "main\0shop.c";
    const char *const names[] = {".debug_cu_index", ".debug_info.dwo", ".debug_str_offsets.dwo", ".debug_str.dwo"};
    const struct bytes contents[] = {{(const uint8_t *)index, sizeof index},
                                     {(const uint8_t *)entries, sizeof entries},
                                     {(const uint8_t *)offsets, sizeof offsets},
                                     {(const uint8_t *)strings, sizeof strings}};
    SCOPED(fd_scoped) int fd = -1;
    SCOPED(file_content_deinit) struct file_content file = {0};
    struct err err;
    assert_ok(image_of_sections(names, contents, COUNT_OF(names), UINT64_MAX, &fd, &err) &&
              file_load_fd(fd, "the package", &file, &err));
    fuzz_seed(file.bytes);
}

void fuzz_make_seeds(void) {
    fuzz_seed(sample_program());
    seed_package();
}

static bool read_lines(Elf *elf, struct err *err) {
    const struct line_sections sections = {elf_section_bytes(elf, ".debug_line"),
                                           elf_section_bytes(elf, ".debug_line_str"),
                                           elf_section_bytes(elf, ".debug_str")};
    SCOPED(line_table_deinit) struct line_table table = {0};
    SCOPED(string_set_deinit) struct string_set paths = {0};
    struct source_place places[ADDRESSES] = {0};
    uint64_t addresses[ADDRESSES];
    struct frame frame;
    for (uint64_t i = 0; i < ADDRESSES; i++)
        addresses[i] = FIRST_ADDRESS + (i * ADDRESS_STEP);
    bool ok = line_table_init(&table, &sections, 0, "/src", err) &&
              line_table_find(&table, &(struct addresses){addresses, ADDRESSES, 1}, places, err);
    for (size_t i = 0; ok && i < ADDRESSES; i++)
        ok = line_table_file(&table, places[i].file, &paths, &frame, err);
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

static bool read_package(Elf *elf, struct err *err) {
    SCOPED(package_deinit) struct package package = {0};
    bool ok = package_init(&package, elf, err);
    for (uint32_t i = 0; ok && i < package.rows.len; i++) {
        SCOPED(package_unit_deinit) struct package_unit unit = {0};
        ok = package_cut_unit(&package, i, &unit, err);
    }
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
    fuzz_outcome(read_package(elf, &err), &err);
}
