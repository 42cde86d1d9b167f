#include "lib/runtime/cold/imports.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#ifdef __aarch64__
enum { CALL_ENTRY = R_AARCH64_JUMP_SLOT, ADDRESS_ENTRY = R_AARCH64_GLOB_DAT };
#else
enum { CALL_ENTRY = R_X86_64_JUMP_SLOT, ADDRESS_ENTRY = R_X86_64_GLOB_DAT };
#endif

bool imports_is_in_program(const void *address) {
    Dl_info file, program;
    return dladdr(address, &file) && dladdr((void *)getauxval(AT_PHDR), &program) &&
           file.dli_fbase == program.dli_fbase;
}

struct loaded_file {
    uintptr_t bias;
    uintptr_t read_only_from, read_only_until; /* the pages that the loader protected once it had filled them */
    uintptr_t tags[DT_NUM];
};

/* The loader has added the bias already, unless the dynamic section is read-only. */
static const void *table_of(const struct loaded_file *file, int tag) {
    return (const void *)(file->tags[tag] + (file->tags[tag] < file->bias ? file->bias : 0));
}

static bool write_entry(const struct loaded_file *file, uintptr_t entry, void *target) {
    size_t page_bytes = getauxval(AT_PAGESZ);
    void *page = (void *)(entry & -page_bytes);
    bool read_only = entry >= file->read_only_from && entry < file->read_only_until;
    if (read_only && mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0)
        return false;
    __atomic_store_n((void **)entry, target, __ATOMIC_RELEASE);
    return !read_only || mprotect(page, page_bytes, PROT_READ) == 0;
}

static bool redirect_table(const struct loaded_file *file, int table_tag, int size_tag, const struct import *imports) {
    const Elf64_Rela *relocations = table_of(file, table_tag);
    const Elf64_Sym *symbols = table_of(file, DT_SYMTAB);
    const char *names = table_of(file, DT_STRTAB);
    for (size_t i = 0; i < file->tags[size_tag] / sizeof *relocations; i++) {
        Elf64_Xword type = ELF64_R_TYPE(relocations[i].r_info);
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        /* A file that defines the name is the one that we pass calls on to, and its own must not come back. */
        if ((type != CALL_ENTRY && type != ADDRESS_ENTRY) || symbol->st_shndx != SHN_UNDEF)
            continue;
        for (const struct import *import = imports; import->name; import++)
            if (strcmp(names + symbol->st_name, import->name) == 0 &&
                !write_entry(file, file->bias + relocations[i].r_offset, import->target))
                return false;
    }
    return true;
}

static int redirect_file(struct dl_phdr_info *info, size_t size, void *imports) {
    (void)size;
    struct loaded_file file = {.bias = info->dlpi_addr};
    size_t page_bytes = getauxval(AT_PAGESZ);
    for (const Elf64_Phdr *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        uintptr_t start = file.bias + segment->p_vaddr;
        if (segment->p_type == PT_GNU_RELRO) {
            file.read_only_from = start & -page_bytes;
            file.read_only_until = (start + segment->p_memsz) & -page_bytes;
        }
        for (const Elf64_Dyn *entry = (const void *)start; segment->p_type == PT_DYNAMIC && entry->d_tag; entry++)
            if (entry->d_tag > 0 && entry->d_tag < DT_NUM)
                file.tags[entry->d_tag] = entry->d_un.d_val;
    }
    return !redirect_table(&file, DT_JMPREL, DT_PLTRELSZ, imports) ||
           !redirect_table(&file, DT_RELA, DT_RELASZ, imports);
}

bool imports_redirect(const struct import *imports) {
    return dl_iterate_phdr(redirect_file, (void *)imports) == 0;
}
