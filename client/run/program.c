#include "client/run/program.h"

#include "lib/base/file.h"
#include "lib/symbols/elf_file.h"

#include <gelf.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define USE_THE_AGENT "To profile it, turn on that allocator's own profiler and use the agent; see docs/agent.md"

static const struct {
    const char *symbol, *obstacle;
} own_heaps[] = {
    {"__memprof_init", "was built with -fmemory-profile, which has its own allocator. Start memprofd, and the agent "
                       "will report it; or give the file that it writes at exit to `memprofctl merge`"},
    {"_rjem_malloc", "has jemalloc linked in, whose heap the sampler sees only as mapped_bytes. " USE_THE_AGENT},
    {"_rjem_mallocx", "has jemalloc linked in, whose heap the sampler sees only as mapped_bytes. " USE_THE_AGENT},
    {"je_malloc", "has jemalloc linked in, whose heap the sampler sees only as mapped_bytes. " USE_THE_AGENT},
    {"mi_malloc", "has mimalloc linked in, whose heap the sampler cannot see. Link the allocator dynamically"},
    {"mi_malloc_aligned", "has mimalloc linked in, whose heap the sampler cannot see. Link the allocator dynamically"},
};

static bool find_on_path(const char *name, char out[static PATH_MAX]) {
    struct err too_long;
    struct stat status;
    if (strchr(name, '/'))
        return path_format(out, &too_long, "%s", name);
    for (const char *folder = getenv("PATH"); folder; folder = strchr(folder, ':') ? strchr(folder, ':') + 1 : NULL) {
        int len = (int)strcspn(folder, ":");
        if (path_format(out, &too_long, "%.*s%s%s", len, folder, len ? "/" : "", name) && access(out, X_OK) == 0 &&
            stat(out, &status) == 0 && S_ISREG(status.st_mode))
            return true;
    }
    return false;
}

static bool read_interpreter(int fd, char out[static PATH_MAX]) {
    char line[NAME_MAX + 1] = "";
    if (pread(fd, line, NAME_MAX, 0) < 2 || strncmp(line, "#!", 2) != 0)
        return false;
    const char *start = line + 2 + strspn(line + 2, " \t");
    snprintf(out, PATH_MAX, "%.*s", (int)strcspn(start, " \t\n"), start);
    return true;
}

/* The loader then ignores LD_PRELOAD. */
static bool gains_rights(const char *path) {
    struct stat status;
    struct statvfs mount;
    if (stat(path, &status) != 0 || (statvfs(path, &mount) == 0 && mount.f_flag & ST_NOSUID))
        return false;
    return (status.st_mode & S_ISUID && status.st_uid != getuid()) ||
           (status.st_mode & S_ISGID && status.st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

static bool is_dynamic(Elf *elf) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_INTERP)
            return true;
    return false;
}

/* The place in own_heaps of the first symbol there that the file defines, or the end. */
static size_t find_own_heap(Elf *elf) {
    size_t found = COUNT_OF(own_heaps);
    GElf_Shdr header;
    GElf_Sym symbol;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *symbols = elf_getdata(section, NULL);
        for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
            const char *name = symbol.st_shndx == SHN_UNDEF ? NULL : elf_strptr(elf, header.sh_link, symbol.st_name);
            for (size_t known = 0; name && known < found; known++)
                if (strcmp(name, own_heaps[known].symbol) == 0)
                    found = known;
        }
    }
    return found;
}

static void examine_elf(Elf *elf, struct program_verdict *out) {
    GElf_Ehdr header;
    size_t own_heap = find_own_heap(elf);
    if (!gelf_getehdr(elf, &header))
        return;
    if (elf_section_bytes(elf, ".go.buildinfo").len)
        out->obstacle = "is a Go program, whose heap is not malloc's. Give its /debug/pprof/heap to `memprofctl push`";
    else if (!is_dynamic(elf))
        out->obstacle = "is statically linked, so no library can be preloaded into it. Link it dynamically, or with "
                        "jemalloc or tcmalloc, whose own dumps `memprofctl push` takes";
    else if (header.e_machine != EM_X86_64 || gelf_getclass(elf) != ELFCLASS64)
        out->obstacle = "is not an x86-64 program, which the sampler needs";
    else if (own_heap < COUNT_OF(own_heaps))
        out->obstacle = own_heaps[own_heap].obstacle;
    out->is_memprof = out->obstacle == own_heaps[0].obstacle;
}

void program_examine(const char *name, struct program_verdict *out) {
    SCOPED(fd_scoped) int fd = -1;
    SCOPED(elf_scoped) Elf *elf = NULL;
    struct err unreadable;
    *out = (struct program_verdict){0};
    if (!find_on_path(name, out->path))
        return;
    if (elf_file_open(out->path, &fd, &unreadable) && read_interpreter(fd, out->path)) {
        close(fd);
        fd = -1;
        elf_file_open(out->path, &fd, &unreadable);
    }
    if (gains_rights(out->path))
        out->obstacle = "is set-user-id or gains rights otherwise, so the loader preloads nothing into it. Run it as "
                        "the user whom it becomes, or link it with -lmemprofd-sampler";
    else if (fd >= 0 && elf_open(fd, ELF_C_READ_MMAP, &elf, &unreadable))
        examine_elf(elf, out);
}
