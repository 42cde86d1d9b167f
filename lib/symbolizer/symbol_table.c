#include "lib/symbolizer/symbol_table.h"

#include "lib/base/file.h"
#include "lib/symbols/elf_file.h"

#include <gelf.h>

/* Of aliases the plainest wins, so malloc before __libc_malloc, and the order of the tables never matters. */
static bool is_better(struct symbol a, struct symbol b) {
    if (!b.name || a.size != b.size)
        return !b.name || a.size < b.size;
    size_t underscores_a = strspn(a.name, "_"), underscores_b = strspn(b.name, "_");
    size_t len_a = strcspn(a.name, "@"), len_b = strcspn(b.name, "@");
    if (underscores_a != underscores_b)
        return underscores_a < underscores_b;
    return len_a != len_b ? len_a < len_b : strncmp(a.name, b.name, len_a) < 0;
}

static void read_table(Elf *elf, Elf_Data *table, size_t names, const struct addresses *addresses,
                       struct symbol *symbols) {
    GElf_Sym entry;
    for (int n = 0; gelf_getsym(table, n, &entry); n++) {
        if (GELF_ST_TYPE(entry.st_info) != STT_FUNC || entry.st_shndx == SHN_UNDEF)
            continue;
        for (size_t i = addresses_from(addresses, entry.st_value);
             i < addresses->count && addresses->at[i] - entry.st_value < entry.st_size; i++) {
            struct symbol symbol = {elf_strptr(elf, names, entry.st_name), entry.st_size};
            if (symbol.name && symbol.name[0] && is_better(symbol, symbols[i]))
                symbols[i] = symbol;
        }
    }
}

bool symbol_table_find(const char *path, const struct addresses *addresses, struct symbol *symbols, struct err *err) {
    SCOPED(fd_scoped) int fd = -1;
    Elf *elf;
    if (!elf_file_open(path, &fd, err) || !elf_open(fd, ELF_C_READ_MMAP, &elf, err))
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) && (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
            read_table(elf, elf_getdata(section, NULL), header.sh_link, addresses, symbols);
    }
    return true;
}
