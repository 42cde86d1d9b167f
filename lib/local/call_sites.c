#include "lib/local/call_sites.h"

#include "lib/base/file.h"
#include "lib/decode/scan.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

enum { SEARCHED_BYTES = 16 * 1024, MAX_SITES = 24, CODE_BYTES = 8 };

static bool next_address_in(struct cursor *records, const struct map_line *mapping, uint64_t *address) {
    for (const uint8_t *x; (x = memchr(records->base + records->pos, 'x', cursor_left(records)));) {
        records->pos = (size_t)(x - records->base) + 1;
        if (scan_hex(records, address) && *address > mapping->start && *address <= mapping->end)
            return true;
    }
    return false;
}

bool call_sites_use(struct bytes records, const struct map_line *mapping) {
    struct cursor c = cursor_over(records);
    uint64_t address;
    return next_address_in(&c, mapping, &address);
}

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

/* Gives the file offsets of some distinct return addresses, and their number. */
static size_t pick_sites(struct bytes records, const struct map_line *mapping, uint64_t sites[static MAX_SITES]) {
    struct cursor c = {.base = records.data, .len = records.len < SEARCHED_BYTES ? records.len : SEARCHED_BYTES};
    size_t count = 0;
    for (uint64_t address; count < MAX_SITES && next_address_in(&c, mapping, &address);) {
        size_t at = 0;
        sites[count] = address - mapping->start + mapping->offset;
        while (sites[at] != sites[count])
            at++;
        count += at == count;
    }
    return count;
}

bool call_sites_fit(struct bytes records, const struct map_line *mapping, const char *path) {
    uint64_t sites[MAX_SITES];
    size_t count = pick_sites(records, mapping, sites), misfits = 0;
    if (!count || mapping->by_address)
        return true;
    Elf64_Ehdr header;
    SCOPED(fd_scoped) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || pread(fd, &header, sizeof header, 0) != sizeof header)
        return false;
    if (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64)
        return true;
    for (size_t i = 0; i < count; i++) {
        uint8_t code[CODE_BYTES];
        misfits += pread(fd, code, sizeof code, (off_t)(sites[i] - sizeof code)) != sizeof code ||
                   !(header.e_machine == EM_X86_64 ? ends_in_x86_call(code) : ends_in_aarch64_call(code));
    }
    /* A signal handler's or a coroutine's stack has an address or two that follow no call. */
    return misfits < 2 || misfits * 3 <= count;
}
