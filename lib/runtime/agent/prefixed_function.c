#include "lib/runtime/agent/prefixed_function.h"

#include "lib/base/file.h"
#include "lib/runtime/common/modules.h"

#include <fcntl.h>
#include <link.h>

struct function_search {
    const char *name, *companion;
    bool (*accept)(void *function, void *context);
    void *context;
    struct map_line code;
    struct bytes file;
    const ElfW(Shdr) * sections;
    size_t section_count;
};

struct elf_symbols {
    const ElfW(Sym) * symbols;
    size_t count;
    const char *names; /* ends with a NUL */
    size_t names_bytes;
};

/* NULL unless it lies within the file. */
static const void *part_of(struct bytes file, uint64_t offset, uint64_t len) {
    return offset <= file.len && len <= file.len - offset ? file.data + offset : NULL;
}

static const char *name_of(const struct elf_symbols *table, const ElfW(Sym) * symbol) {
    return symbol->st_shndx != SHN_UNDEF && symbol->st_name < table->names_bytes ? table->names + symbol->st_name : "";
}

static bool defines(const struct elf_symbols *table, const char *prefix, size_t prefix_len, const char *rest) {
    for (size_t i = 0; i < table->count; i++) {
        const char *name = name_of(table, &table->symbols[i]);
        if (strncmp(name, prefix, prefix_len) == 0 && strcmp(name + prefix_len, rest) == 0)
            return true;
    }
    return false;
}

static bool try_symbol(const struct function_search *search, const struct elf_symbols *table,
                       const ElfW(Sym) * symbol) {
    const char *name = name_of(table, symbol);
    size_t len = strlen(name), wanted_len = strlen(search->name);
    if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx >= search->section_count || len < wanted_len ||
        strcmp(name + len - wanted_len, search->name) != 0 ||
        !defines(table, name, len - wanted_len, search->companion))
        return false;
    const ElfW(Shdr) *section = &search->sections[symbol->st_shndx];
    uint64_t into_code = symbol->st_value - section->sh_addr + section->sh_offset - search->code.offset;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives mappings as numbers */
    void *function = (void *)(uintptr_t)(search->code.start + into_code);
    return into_code < search->code.end - search->code.start && search->accept(function, search->context);
}

static bool search_table(const struct function_search *search, const ElfW(Shdr) * section) {
    if ((section->sh_type != SHT_SYMTAB && section->sh_type != SHT_DYNSYM) || section->sh_link >= search->section_count)
        return false;
    const ElfW(Shdr) *names = &search->sections[section->sh_link];
    struct elf_symbols table = {part_of(search->file, section->sh_offset, section->sh_size),
                                section->sh_size / sizeof(ElfW(Sym)),
                                part_of(search->file, names->sh_offset, names->sh_size), names->sh_size};
    if (!table.symbols || !table.names ||
        !memmem(table.names, table.names_bytes, search->name, strlen(search->name) + 1) ||
        table.names[table.names_bytes - 1])
        return false;
    for (size_t i = 0; i < table.count; i++)
        if (try_symbol(search, &table, &table.symbols[i]))
            return true;
    return false;
}

static bool search_file(struct function_search *search) {
    char path[PATH_MAX];
    struct stat status;
    struct err unreadable;
    SCOPED(region_deinit) struct region file = {0};
    if (!map_path_copy(search->code.path, path, sizeof path))
        return false;
    SCOPED(fd_scoped) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_ino != search->code.inode || !region_map(&file, fd, &unreadable))
        return false;
    search->file = region_bytes(&file);
    const ElfW(Ehdr) *header = part_of(search->file, 0, sizeof *header);
    if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    search->section_count = header->e_shnum;
    search->sections = part_of(search->file, header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr)));
    for (size_t i = 0; search->sections && i < search->section_count; i++)
        if (search_table(search, &search->sections[i]))
            return true;
    return false;
}

bool prefixed_function_find(const char *name, const char *companion, bool (*accept)(void *function, void *context),
                            void *context) {
    struct function_search search = {.name = name, .companion = companion, .accept = accept, .context = context};
    SCOPED(region_deinit) struct region map = {0};
    struct err unreadable;
    if (!modules_read_map(&map, &unreadable))
        return false;
    for (struct lines lines = lines_over(region_bytes(&map)); memory_map_next_code(&lines, &search.code);)
        if (search_file(&search))
            return true;
    return false;
}
