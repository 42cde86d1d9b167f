#include "lib/local/call_sites.h"

#include "lib/base/scan.h"
#include "lib/symbols/call_sites.h"

enum { SEARCHED_BYTES = 16 * 1024, MAX_SITES = 24 };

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
    size_t count = mapping->by_address ? 0 : pick_sites(records, mapping, sites);
    size_t misfits = call_sites_count_misfits(path, sites, count);
    /* A signal handler's or a coroutine's stack has an address or two that follow no call. */
    return misfits < 2 || misfits * 3 <= count;
}
