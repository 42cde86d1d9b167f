#include "lib/decode/jeprof_names.h"

#include "lib/base/scan.h"

#include <ctype.h>

void jeprof_names_deinit(struct jeprof_names *names) {
    key_set_deinit(&names->addresses);
    vec_deinit(&names->chains);
}

static bool open_section(struct lines *lines) {
    for (struct bytes text; lines_next(lines, &text);) {
        struct cursor line = cursor_over(text);
        if (!scan_end(&line))
            return scan_text(&line, "--- symbol");
    }
    return false;
}

/* False at the line that closes the section. */
static bool next_in_section(struct lines *lines, struct cursor *line) {
    struct bytes text;
    if (!lines_next(lines, &text))
        return false;
    *line = cursor_over(text);
    return !scan_text(line, "---");
}

struct lines jeprof_names_skip(struct bytes dump) {
    struct lines lines = lines_over(dump);
    struct cursor line;
    if (!open_section(&lines))
        return lines_over(dump);
    while (next_in_section(&lines, &line))
        continue;
    struct lines after_kind = lines;
    return next_in_section(&after_kind, &line) ? lines : after_kind;
}

bool jeprof_names_read(struct jeprof_names *names, struct bytes dump, struct err *err) {
    struct lines lines = lines_over(dump);
    if (!open_section(&lines))
        return true;
    for (struct cursor line; next_in_section(&lines, &line);) {
        uint64_t address;
        uint32_t id;
        if (!scan_text(&line, "0x") || !scan_hex(&line, &address))
            continue;
        /* jeprof spells a function that it does not know as its address, or as "??". */
        struct cursor chain = line;
        if (scan_end(&line) || scan_text(&line, "0x") || scan_text(&line, "??"))
            continue;
        if (!key_set_add(&names->addresses, address, &id, err))
            return false;
        if (id == names->chains.len && !vec_push(&names->chains, scan_rest(&chain)))
            return err_nomem(err);
    }
    return true;
}

/* jeprof lists a stack's first address as it is, and the others less one. */
struct bytes jeprof_names_find(const struct jeprof_names *names, uint64_t address) {
    uint32_t id = key_set_find(&names->addresses, address - 1);
    if (id == ID_NONE)
        id = key_set_find(&names->addresses, address);
    return id == ID_NONE ? (struct bytes){0} : names->chains.at[id];
}

/* A name from a symbol table ends in "<ADDRESS>". */
static struct bytes without_address(struct bytes name) {
    enum { SUFFIX_BYTES = sizeof "<0123456789abcdef>" - 1 };
    if (name.len <= SUFFIX_BYTES || name.data[name.len - SUFFIX_BYTES] != '<' || !bytes_end_with(name, ">"))
        return name;
    for (size_t at = name.len - SUFFIX_BYTES + 1; at < name.len - 1; at++)
        if (!isxdigit(name.data[at]))
            return name;
    return (struct bytes){name.data, name.len - SUFFIX_BYTES};
}

struct bytes jeprof_names_pop(struct bytes *chain) {
    static const char separator[] = "--";
    for (struct bytes outer = *chain; outer.len > 0; outer.len--) {
        if (!bytes_end_with(outer, separator) || bytes_end_with(outer, "operator--") ||
            bytes_end_with(outer, "operator---"))
            continue;
        struct bytes name = {chain->data + outer.len, chain->len - outer.len};
        chain->len = outer.len - strlen(separator);
        return without_address(name);
    }
    struct bytes name = *chain;
    chain->len = 0;
    return without_address(name);
}
