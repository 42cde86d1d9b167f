#include "lib/symbolizer/allocating_calls.h"

#include "lib/symbols/elf_file.h"
#include "lib/symbols/job.h"

#include <gelf.h>

enum { CALL = 0xe8, JUMP = 0xe9, THROUGH_MEMORY = 0xff, CALL_AT_OFFSET = 0x15, JUMP_AT_OFFSET = 0x25, BOUND = 0xf2 };

/* The allocating functions, their stubs, and the slots that hold their addresses. */
struct allocator_entries {
    struct key_set addresses;
    VEC(unsigned) flags;
};

unsigned allocating_flag(const char *name) {
    static const char *const others[] = {"malloc",   "calloc",        "realloc",        "reallocarray", "strdup",
                                         "memalign", "aligned_alloc", "posix_memalign", "valloc",       "strndup"};
    bool is_placement = strcmp(name, "_ZnwmPv") == 0 || strcmp(name, "_ZnamPv") == 0;
    if (!is_placement && (strncmp(name, "_Znwm", strlen("_Znwm")) == 0 || strncmp(name, "_Znam", strlen("_Znam")) == 0))
        return CALL_NEW;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (strcmp(name, others[i]) == 0)
            return CALL_MALLOC;
    return 0;
}

static bool add_entry(struct allocator_entries *entries, uint64_t address, unsigned flag, struct err *err) {
    uint32_t id;
    return !flag || (key_set_add(&entries->addresses, address, &id, err) &&
                     (id < entries->flags.len || vec_push(&entries->flags, flag) || err_nomem(err)));
}

static unsigned flag_of_symbol(Elf *elf, Elf_Scn *table, size_t index, GElf_Sym *symbol) {
    GElf_Shdr header;
    const char *name =
        table && gelf_getshdr(table, &header) && gelf_getsym(elf_getdata(table, NULL), (int)index, symbol)
            ? elf_strptr(elf, header.sh_link, symbol->st_name)
            : NULL;
    return name ? allocating_flag(name) : 0;
}

static bool read_names(Elf *elf, Elf_Scn *section, const GElf_Shdr *header, struct allocator_entries *entries,
                       struct err *err) {
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Rela relocation;
    GElf_Sym symbol;
    for (int i = 0; header->sh_type == SHT_RELA && gelf_getrela(data, i, &relocation); i++) {
        unsigned flag = flag_of_symbol(elf, elf_getscn(elf, header->sh_link), GELF_R_SYM(relocation.r_info), &symbol);
        if (header->sh_flags & SHF_ALLOC && !add_entry(entries, relocation.r_offset, flag, err))
            return false;
    }
    for (int i = 0; header->sh_type != SHT_RELA && gelf_getsym(data, i, &symbol); i++)
        if (symbol.st_shndx != SHN_UNDEF &&
            !add_entry(entries, symbol.st_value, flag_of_symbol(elf, section, (size_t)i, &symbol), err))
            return false;
    return true;
}

/* It decodes no instructions: four bytes that lead exactly to an entry after such an opcode are no accident. A jump
 * in the PLT makes its stub an entry. */
static bool read_code(Elf_Scn *section, const GElf_Shdr *header, bool is_plt, struct allocator_entries *entries,
                      call_instruction_list *out, struct err *err) {
    static const uint8_t branch_target[] = {0xf3, 0x0f, 0x1e, 0xfa};
    Elf_Data *data = elf_rawdata(section, NULL);
    const uint8_t *code = data ? data->d_buf : NULL;
    for (size_t at = 0; code && at + 1 + sizeof(int32_t) <= data->d_size; at++) {
        bool indirect =
            at && code[at - 1] == THROUGH_MEMORY && (code[at] == CALL_AT_OFFSET || code[at] == JUMP_AT_OFFSET);
        if (!indirect && code[at] != CALL && code[at] != JUMP)
            continue;
        uint64_t end = header->sh_addr + at + 1 + sizeof(int32_t);
        uint32_t id = key_set_find(&entries->addresses, end + (uint64_t)(int32_t)load_u32le(code + at + 1));
        if (id == ID_NONE)
            continue;
        unsigned flag = entries->flags.at[id];
        size_t start = at - indirect;
        if (is_plt) {
            start -= start && code[start - 1] == BOUND;
            if (start >= sizeof branch_target &&
                memcmp(code + start - sizeof branch_target, branch_target, sizeof branch_target) == 0)
                start -= sizeof branch_target;
            if (!add_entry(entries, header->sh_addr + start, flag, err))
                return false;
            continue;
        }
        bool tail = code[at] == JUMP || code[at] == JUMP_AT_OFFSET;
        struct call_instruction call = {tail ? header->sh_addr + start : end - 1,
                                        .flags = flag | (tail ? CALL_TAIL : 0)};
        if (!vec_push(out, call))
            return err_nomem(err);
    }
    return true;
}

bool allocating_calls_find(Elf *elf, call_instruction_list *out, struct err *err) {
    enum { NAMES, STUBS, CODE, PASSES };
    struct allocator_entries entries = {0};
    GElf_Ehdr file;
    if (!gelf_getehdr(elf, &file) || file.e_machine != EM_X86_64)
        return true;
    for (unsigned pass = 0; pass < PASSES; pass++)
        for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
            GElf_Shdr header;
            if (!gelf_getshdr(section, &header))
                continue;
            bool has_names = header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM || header.sh_type == SHT_RELA;
            bool is_code = header.sh_type == SHT_PROGBITS && header.sh_flags & SHF_EXECINSTR;
            bool is_plt = strncmp(elf_section_name(elf, section), ".plt", strlen(".plt")) == 0;
            if ((pass == NAMES && has_names && !read_names(elf, section, &header, &entries, err)) ||
                (pass == (is_plt ? STUBS : CODE) && is_code &&
                 !read_code(section, &header, is_plt, &entries, out, err)))
                return false;
        }
    if (out->len)
        qsort(out->at, out->len, sizeof *out->at, compare_addresses);
    return true;
}
