#include "lib/runtime/common/binary.h"

#include "lib/base/file.h"

#include <fcntl.h>
#include <link.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NOTES_MAX_BYTES = 1024, NOTE_ALIGNMENT = 4, NAME_BYTES = 32 };

static bool read_at(int fd, uint64_t offset, void *out, size_t len) {
    return pread(fd, out, len, (off_t)offset) == (ssize_t)len;
}

static bool read_header(int fd, uint64_t base, ElfW(Ehdr) * header) {
    return read_at(fd, base, header, sizeof *header) && memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
           header->e_ehsize == sizeof *header;
}

struct build_id binary_find_build_id(struct bytes segment) {
    struct cursor notes = cursor_over(segment);
    const uint8_t *head, *name, *value;
    struct err end;
    while (cursor_take(&notes, "a note", sizeof(ElfW(Nhdr)), &head, &end)) {
        ElfW(Nhdr) note;
        memcpy(&note, head, sizeof note);
        if (!cursor_take(&notes, "its name", roundup((uint64_t)note.n_namesz, NOTE_ALIGNMENT), &name, &end) ||
            !cursor_take(&notes, "its value", note.n_descsz, &value, &end))
            break;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0)
            return build_id_of(value, note.n_descsz);
        notes.pos = MIN(roundup(notes.pos, NOTE_ALIGNMENT), notes.len);
    }
    return (struct build_id){0};
}

struct build_id binary_build_id(int fd, uint64_t base) {
    struct build_id id = {0};
    ElfW(Ehdr) header;
    if (!read_header(fd, base, &header))
        return id;
    for (size_t i = 0; !id.len && i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        uint8_t notes[NOTES_MAX_BYTES];
        if (!read_at(fd, base + header.e_phoff + (i * sizeof segment), &segment, sizeof segment))
            break;
        size_t len = MIN(segment.p_filesz, sizeof notes);
        if (segment.p_type == PT_NOTE && read_at(fd, base + segment.p_offset, notes, len))
            id = binary_find_build_id((struct bytes){notes, len});
    }
    return id;
}

static void note_section(struct binary *binary, const ElfW(Shdr) * section, const char *name) {
    if (section->sh_type == SHT_SYMTAB)
        binary->quality = MAX(binary->quality, SYMBOLS_TABLE);
    if (strcmp(name, ".debug_info") == 0 || strcmp(name, ".zdebug_info") == 0)
        binary->quality = SYMBOLS_DWARF;
    if (strcmp(name, ".debug_str") == 0 && !(section->sh_flags & SHF_COMPRESSED)) {
        binary->strings_offset = section->sh_offset;
        binary->strings_bytes = section->sh_size;
    }
    if (strcmp(name, ".gnu_debuglink") == 0 &&
        !read_at(binary->fd, section->sh_offset, binary->debug_link, MIN(section->sh_size, NAME_MAX)))
        binary->debug_link[0] = '\0';
}

static void read_sections(struct binary *binary, const ElfW(Ehdr) * header) {
    ElfW(Shdr) names, section;
    if (!read_at(binary->fd, header->e_shoff + (header->e_shstrndx * sizeof names), &names, sizeof names))
        return;
    for (size_t i = 0; i < header->e_shnum; i++) {
        char name[NAME_BYTES + 1] = "";
        if (read_at(binary->fd, header->e_shoff + (i * sizeof section), &section, sizeof section) &&
            section.sh_type != SHT_NOBITS &&
            pread(binary->fd, name, NAME_BYTES, (off_t)(names.sh_offset + section.sh_name)) > 0)
            note_section(binary, &section, name);
    }
}

void binary_deinit(struct binary *binary) {
    fd_scoped(&binary->fd);
    *binary = (struct binary)BINARY_INIT;
}

bool binary_open(struct binary *binary, const char *path) {
    struct stat status;
    ElfW(Ehdr) header;
    binary_deinit(binary);
    binary->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (binary->fd < 0 || fstat(binary->fd, &status) != 0 || !S_ISREG(status.st_mode) ||
        !read_header(binary->fd, 0, &header))
        return false;
    binary->size = (uint64_t)status.st_size;
    binary->build_id = binary_build_id(binary->fd, 0);
    binary->quality = SYMBOLS_DYNAMIC;
    read_sections(binary, &header);
    return true;
}
