#include "lib/symbols/call_sites.h"

#include "lib/base/file.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

enum { CODE_BYTES = 8 };

/* A direct call is E8 and four bytes. An indirect one is FF, a byte whose middle bits are 2, and up to five more. */
static bool ends_in_x86_call(const uint8_t code[static CODE_BYTES]) {
    enum { DIRECT = 0xe8, DIRECT_BYTES = 5, INDIRECT = 0xff, OPERATION_MASK = 0x38, CALL = 0x10 };
    for (size_t at = 1; at + 1 < CODE_BYTES; at++)
        if (code[at] == INDIRECT && (code[at + 1] & OPERATION_MASK) == CALL)
            return true;
    return code[CODE_BYTES - DIRECT_BYTES] == DIRECT;
}

/* BL, or BLR with or without pointer authentication. */
static bool ends_in_aarch64_call(const uint8_t code[static CODE_BYTES]) {
    const uint32_t bl_mask = 0xfc000000, bl = 0x94000000, blr_mask = 0xfeff0000, blr = 0xd63f0000;
    uint32_t instruction = load_u32le(code + CODE_BYTES - sizeof instruction);
    return (instruction & bl_mask) == bl || (instruction & blr_mask) == blr;
}

size_t call_sites_count_misfits(const char *path, const uint64_t *offsets, size_t count) {
    Elf64_Ehdr header;
    SCOPED(fd_scoped) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || pread(fd, &header, sizeof header, 0) != sizeof header)
        return count;
    if (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64)
        return 0;
    size_t misfits = 0;
    for (size_t i = 0; i < count; i++) {
        uint8_t code[CODE_BYTES];
        misfits += pread(fd, code, sizeof code, (off_t)(offsets[i] - sizeof code)) != sizeof code ||
                   !(header.e_machine == EM_X86_64 ? ends_in_x86_call(code) : ends_in_aarch64_call(code));
    }
    return misfits;
}
