#include "lib/symbolizer/image.h"

#include "lib/base/file.h"
#include "lib/base/parallel.h"
#include "lib/symbols/elf_file.h"

#include <gelf.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

enum { STORED = 0, COMPRESSED_ZSTD = 2, NAME_BYTES = 32 };

/* The large ones come first, so that they start first. A package's index is last. */
static const char *const used_names[] = {
    ".debug_info", ".debug_str",    ".debug_line",     ".debug_types",    ".debug_abbrev",   ".debug_str_offsets",
    ".debug_addr", ".debug_ranges", ".debug_rnglists", ".debug_line_str", ".debug_cu_index",
};

struct piece {
    char name[NAME_BYTES];
    struct bytes source;
    uint32_t compression;
    uint64_t offset, size; /* in the image */
};

struct image {
    struct piece pieces[COUNT_OF(used_names)];
    size_t count;
    uint8_t *bytes;
};

/* The image's start. The pieces follow it. */
struct front {
    Elf64_Ehdr file;
    Elf64_Shdr sections[2 + COUNT_OF(used_names)]; /* the null one, the names, the pieces */
    char names[1 + COUNT_OF(used_names)][NAME_BYTES];
};

static bool describe_piece(Elf *elf, Elf_Scn *section, struct piece *piece, struct err *err) {
    GElf_Shdr header;
    GElf_Chdr compression;
    const Elf_Data *raw = elf_rawdata(section, NULL);
    if (!gelf_getshdr(section, &header) || !raw || !raw->d_buf)
        return true;
    piece->source = (struct bytes){raw->d_buf, raw->d_size};
    piece->size = raw->d_size;
    if (!(header.sh_flags & SHF_COMPRESSED))
        return true;
    size_t skipped = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT);
    if (!gelf_getchdr(section, &compression) || raw->d_size < skipped)
        return err_set(err, ERR_MALFORMED, "%s has no compression header", piece->name);
    if (compression.ch_type != ELFCOMPRESS_ZLIB && compression.ch_type != COMPRESSED_ZSTD)
        return err_set(err, ERR_MALFORMED, "%s has the unknown compression %u", piece->name, compression.ch_type);
    piece->source = (struct bytes){piece->source.data + skipped, raw->d_size - skipped};
    piece->compression = compression.ch_type;
    piece->size = compression.ch_size;
    return true;
}

static bool list_pieces(Elf *elf, bool split, struct image *image, struct err *err) {
    for (size_t i = 0; i < COUNT_OF(used_names); i++) {
        struct piece piece = {0};
        bool is_index = i + 1 == COUNT_OF(used_names);
        snprintf(piece.name, sizeof piece.name, "%s%s", used_names[i], split && !is_index ? ".dwo" : "");
        /* With type units a .dwo file has a section of this name for each; the unit with code is in the last. */
        for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
            struct piece candidate = piece;
            candidate.compression = STORED;
            if (strcmp(elf_section_name(elf, section), piece.name) != 0)
                continue;
            if (!describe_piece(elf, section, &candidate, err))
                return false;
            piece = candidate;
        }
        if (piece.size)
            image->pieces[image->count++] = piece;
    }
    return true;
}

static bool fill_piece(void *context, size_t worker, size_t task, struct err *err) {
    (void)worker;
    const struct image *image = context;
    const struct piece *piece = &image->pieces[task];
    uint8_t *target = image->bytes + piece->offset;
    uLongf size = piece->size;
    if (piece->compression == STORED)
        memcpy(target, piece->source.data, piece->size);
    else if (piece->compression == COMPRESSED_ZSTD)
        size = ZSTD_decompress(target, piece->size, piece->source.data, piece->source.len);
    else if (uncompress(target, &size, piece->source.data, piece->source.len) != Z_OK)
        size = 0;
    return size == piece->size || err_set(err, ERR_MALFORMED, "%s cannot be decompressed", piece->name);
}

static void write_front(const struct image *image, struct front *front) {
    front->file = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof front->file,
        .e_shoff = offsetof(struct front, sections),
        .e_shentsize = sizeof *front->sections,
        .e_shnum = (Elf64_Half)(2 + image->count),
        .e_shstrndx = 1,
    };
    front->sections[1] =
        (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = offsetof(struct front, names), .sh_size = sizeof front->names};
    for (size_t i = 0; i < image->count; i++) {
        const struct piece *piece = &image->pieces[i];
        memcpy(front->names[1 + i], piece->name, NAME_BYTES);
        front->sections[2 + i] = (Elf64_Shdr){.sh_name = (Elf64_Word)((1 + i) * NAME_BYTES),
                                              .sh_type = SHT_PROGBITS,
                                              .sh_offset = piece->offset,
                                              .sh_size = piece->size};
    }
}

static bool build(struct image *image, uint64_t max_bytes, int *out, struct err *err) {
    uint64_t size = sizeof(struct front);
    for (size_t i = 0; i < image->count; i++) {
        image->pieces[i].offset = size;
        if (__builtin_add_overflow(size, image->pieces[i].size, &size) || size > max_bytes)
            return err_nomem(err);
    }
    SCOPED(fd_scoped) int fd = memfd_create("dwarf", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)size) != 0 ||
        (image->bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED)
        return err_errno(err, "cannot make room to decompress DWARF");
    write_front(image, (void *)image->bytes);
    bool ok = parallel_run(image->count, fill_piece, image, err);
    munmap(image->bytes, size);
    if (ok) {
        *out = fd;
        fd = -1;
    }
    return ok;
}

bool image_of_sections(const char *const *names, const struct bytes *contents, size_t count, uint64_t max_bytes,
                       int *out, struct err *err) {
    struct image image = {0};
    for (size_t i = 0; i < count; i++) {
        if (!contents[i].len)
            continue;
        struct piece *piece = &image.pieces[image.count++];
        *piece = (struct piece){.source = contents[i], .size = contents[i].len};
        snprintf(piece->name, sizeof piece->name, "%s", names[i]);
    }
    return build(&image, max_bytes, out, err);
}

bool image_open(const char *path, bool split, uint64_t max_bytes, int *out, struct err *err) {
    SCOPED(fd_scoped) int fd = -1;
    SCOPED(elf_scoped) Elf *elf = NULL;
    struct image image = {0};
    if (!elf_file_open(path, &fd, err) || !elf_open(fd, ELF_C_READ_MMAP, &elf, err) ||
        !list_pieces(elf, split, &image, err))
        return false;
    bool in_the_way = false;
    size_t info_sections = 0; /* of several, from type units or -gsplit-dwarf=single, libdw would take the wrong one */
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        in_the_way |= gelf_getshdr(section, &header) && (header.sh_flags & SHF_COMPRESSED);
        info_sections += strncmp(elf_section_name(elf, section), used_names[0], strlen(used_names[0])) == 0;
    }
    if (in_the_way || (split && info_sections > 1))
        return build(&image, max_bytes, out, err);
    *out = fd;
    fd = -1;
    return true;
}
