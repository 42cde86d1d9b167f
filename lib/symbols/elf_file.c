#include "lib/symbols/elf_file.h"

#include "lib/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

/* Larger notes are probes and the like, which are not worth reading for a build id. */
enum { NOTES_MAX_BYTES = 64 * 1024 };

static void start_libelf(void) {
    elf_version(EV_CURRENT);
}

bool elf_open(int fd, Elf_Cmd how, Elf **out, struct err *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);
    char magic[SELFMAG] = {0};
    if (pread(fd, magic, sizeof magic, 0) < 0)
        return err_errno(err, "cannot read the file");
    if (memcmp(magic, ELFMAG, SELFMAG) != 0)
        return err_set(err, ERR_UNSUPPORTED, "not an ELF file");
    errno = 0;
    Elf *elf = elf_begin(fd, how, NULL);
    if (!elf && errno == ENOMEM)
        return err_nomem(err);
    if (elf_kind(elf) != ELF_K_ELF) {
        elf_end(elf);
        return err_set(err, ERR_MALFORMED, "the ELF header is cut off or damaged");
    }
    *out = elf;
    return true;
}

void elf_scoped(Elf **elf) {
    elf_end(*elf);
}

const char *elf_section_name(Elf *elf, Elf_Scn *section) {
    size_t names;
    GElf_Shdr header;
    if (elf_getshdrstrndx(elf, &names) != 0 || !gelf_getshdr(section, &header))
        return "";
    const char *name = elf_strptr(elf, names, header.sh_name);
    return name ? name : "";
}

struct bytes elf_section_bytes(Elf *elf, const char *name) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf_Data *data = strcmp(elf_section_name(elf, section), name) == 0 ? elf_getdata(section, NULL) : NULL;
        if (data && data->d_buf)
            return (struct bytes){data->d_buf, data->d_size};
    }
    return (struct bytes){0};
}

static void read_notes(Elf_Data *notes, struct elf_file *out) {
    GElf_Nhdr note;
    size_t name_at, value_at;
    for (size_t at = 0; notes && !out->build_id.len && (at = gelf_getnote(notes, at, &note, &name_at, &value_at));) {
        const char *bytes = notes->d_buf;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(bytes + name_at, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0)
            out->build_id = build_id_of(bytes + value_at, note.n_descsz);
    }
}

static void read_debug_link(const Elf_Data *link, struct elf_file *out) {
    size_t len = link && link->d_buf ? strnlen(link->d_buf, link->d_size) : 0;
    if (len > 0 && len <= NAME_MAX && !memchr(link->d_buf, '/', len))
        memcpy(out->debug_link, link->d_buf, len);
}

static void read_section(Elf *elf, Elf_Scn *section, const GElf_Shdr *header, struct elf_file *out) {
    const char *name = elf_section_name(elf, section);
    if (header->sh_type == SHT_NOTE && header->sh_size <= NOTES_MAX_BYTES)
        read_notes(elf_getdata(section, NULL), out);
    else if (header->sh_type == SHT_SYMTAB)
        out->has_table = true;
    else if (strcmp(name, ".debug_info") == 0 || strcmp(name, ".zdebug_info") == 0)
        out->quality = SYMBOLS_DWARF;
    else if (strcmp(name, ".debug_info.dwo") == 0)
        out->is_split = true;
    else if (strcmp(name, ".debug_cu_index") == 0)
        out->is_package = true;
    else if (strcmp(name, ".gnu_debuglink") == 0 && header->sh_size <= PATH_MAX)
        read_debug_link(elf_getdata(section, NULL), out);
}

static bool read_sections(Elf *elf, uint64_t file_bytes, struct elf_file *out, struct err *err) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header))
            return err_set(err, ERR_MALFORMED, "cannot read the section headers: %s", elf_errmsg(-1));
        if (header.sh_type == SHT_NOBITS || header.sh_size == 0)
            continue;
        if (header.sh_offset > file_bytes || header.sh_size > file_bytes - header.sh_offset)
            return err_at(err, ERR_TRUNCATED, header.sh_offset, "section %.64s reaches past the end of the file",
                          elf_section_name(elf, section));
        out->has_code |= (header.sh_flags & SHF_EXECINSTR) != 0;
        read_section(elf, section, &header, out);
    }
    return true;
}

/* For a file whose section headers were stripped as well. */
static void read_segments(Elf *elf, struct elf_file *out) {
    GElf_Phdr segment;
    out->has_code = true;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_NOTE && segment.p_filesz <= NOTES_MAX_BYTES)
            read_notes(elf_getdata_rawchunk(elf, (int64_t)segment.p_offset, segment.p_filesz, ELF_T_NHDR), out);
}

static bool read_headers(Elf *elf, uint64_t file_bytes, struct elf_file *out, struct err *err) {
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header))
        return err_set(err, ERR_MALFORMED, "cannot read the ELF header: %s", elf_errmsg(-1));
    if (header.e_ident[EI_DATA] != ELFDATA2LSB)
        return err_set(err, ERR_UNSUPPORTED, "big-endian ELF files are not supported");
    if (header.e_shoff > file_bytes || (uint64_t)header.e_shnum * header.e_shentsize > file_bytes - header.e_shoff)
        return err_at(err, ERR_TRUNCATED, file_bytes, "the ELF file is cut off before the end of its section headers");
    out->is_linked = header.e_type == ET_EXEC || header.e_type == ET_DYN;
    if (header.e_shoff == 0)
        read_segments(elf, out);
    return read_sections(elf, file_bytes, out, err);
}

bool elf_file_read(int fd, struct elf_file *out, struct err *err) {
    struct stat status;
    if (fstat(fd, &status) != 0)
        return err_errno(err, "cannot examine the file");
    if (!S_ISREG(status.st_mode))
        return err_set(err, ERR_UNSUPPORTED, "not a regular file");
    SCOPED(elf_scoped) Elf *elf = NULL;
    if (!elf_open(fd, ELF_C_READ, &elf, err))
        return false;
    struct elf_file file = {.quality = SYMBOLS_DYNAMIC};
    errno = 0;
    bool ok = read_headers(elf, (uint64_t)status.st_size, &file, err);
    if (errno == ENOMEM) /* libelf reports it as it does an absent name or note */
        return err_nomem(err);
    if (file.has_table && file.quality < SYMBOLS_TABLE)
        file.quality = SYMBOLS_TABLE;
    if (ok)
        *out = file;
    return ok;
}

bool elf_file_open(const char *path, int *fd, struct err *err) {
    /* openat(), because the symbolizer takes open() away from libdw. */
    *fd = openat(AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return *fd >= 0 || err_errno(err, "cannot open %s", path);
}

bool elf_file_read_path(const char *path, struct elf_file *out, struct err *err) {
    SCOPED(fd_scoped) int fd = -1;
    return elf_file_open(path, &fd, err) && (elf_file_read(fd, out, err) || err_prefix(err, "%s", path));
}

bool code_map_read(const char *path, struct code_map *out, struct err *err) {
    SCOPED(fd_scoped) int fd = -1;
    SCOPED(elf_scoped) Elf *elf = NULL;
    if (!elf_file_open(path, &fd, err) || !elf_open(fd, ELF_C_READ, &elf, err))
        return false;
    GElf_Phdr load;
    errno = 0;
    for (int i = 0; gelf_getphdr(elf, i, &load); i++)
        if (load.p_type == PT_LOAD && (load.p_flags & PF_X) &&
            !vec_push(&out->segments, (struct code_segment){load.p_offset, load.p_vaddr, load.p_filesz}))
            return err_nomem(err);
    return errno != ENOMEM || err_nomem(err);
}

bool code_map_address(const struct code_map *map, uint64_t offset, uint64_t *address) {
    for (size_t i = 0; i < map->segments.len; i++) {
        const struct code_segment *segment = &map->segments.at[i];
        if (offset >= segment->offset && offset - segment->offset < segment->size) {
            *address = segment->address + (offset - segment->offset);
            return true;
        }
    }
    return false;
}

bool elf_file_check_binary(const struct elf_file *file, struct err *err) {
    if (!file->is_linked && file->is_split)
        return err_set(err, ERR_UNSUPPORTED, "a %s file goes with its binary; add that, and this is sent along",
                       file->is_package ? ".dwp" : ".dwo");
    if (!file->is_linked)
        return err_set(err, ERR_UNSUPPORTED, "not a linked program or library");
    if (!file->build_id.len)
        return err_set(err, ERR_UNSUPPORTED, "it has no build id; link it with -Wl,--build-id");
    return true;
}

bool elf_file_read_binary(const char *path, struct elf_file *out, struct err *err) {
    return elf_file_read_path(path, out, err) && (elf_file_check_binary(out, err) || err_prefix(err, "%s", path));
}

bool elf_file_find_debug(const char *path, const struct elf_file *file, char out_path[static PATH_MAX],
                         struct elf_file *out) {
    char real[PATH_MAX];
    if (file->quality == SYMBOLS_DWARF || !file->build_id.len || !realpath(path, real))
        return false;
    char *slash = strrchr(real, '/');
    *slash = '\0';
    const char *folder = real, *link = file->debug_link[0] ? file->debug_link : slash + 1;
    const char *suffix = file->debug_link[0] ? "" : ".debug";
    struct build_id_text hex = text_of_build_id(&file->build_id);
    const char first_byte[] = {hex.s[0], hex.s[1], '/', '\0'};
    const char *const places[][5] = {
        {"", folder, "/", link, suffix},
        {"", folder, "/.debug/", link, suffix},
        {SYSTEM_DEBUG_FOLDER, folder, "/", link, suffix},
        {SYSTEM_DEBUG_FOLDER, "/.build-id/", first_byte, hex.s + 2, ".debug"},
    };
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *const *piece = places[i];
        struct err absent;
        if (path_format(out_path, &absent, "%s%s%s%s%s", piece[0], piece[1], piece[2], piece[3], piece[4]) &&
            elf_file_read_path(out_path, out, &absent) && build_id_compare(&out->build_id, &file->build_id) == 0 &&
            out->quality > file->quality)
            return true;
    }
    return false;
}
