#include "lib/base/smaps.h"

#include <stdlib.h>
#include <string.h>

enum { KIB = 1024, FIELDS_BEFORE_NAME = 4 };

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* START-END MODE OFFSET DEVICE INODE NAME */
static void read_heading(const char *line, struct smaps_entry *out) {
    char *rest;
    out->start = strtoull(line, &rest, 16);
    out->end = strtoull(rest + (*rest == '-'), &rest, 16);
    out->accessible = !starts_with(rest, " ---");
    for (int i = 0; i < FIELDS_BEFORE_NAME; i++) {
        rest += strspn(rest, " ");
        rest += strcspn(rest, " ");
    }
    const char *name = rest + strspn(rest, " ");
    out->is_brk_heap = starts_with(name, "[heap]");
    if (!name[0] || out->is_brk_heap || starts_with(name, "[anon") || starts_with(name, "/dev/zero"))
        out->kind = SMAPS_ANONYMOUS;
    else
        out->kind = name[0] == '[' ? SMAPS_KERNELS : SMAPS_FILE;
}

static void read_size(const char *line, const char *key, uint64_t *bytes) {
    if (line[0] == key[0] && starts_with(line, key))
        *bytes = strtoull(line + strlen(key), NULL, 10) * KIB;
}

/* Keys start with a capital, and addresses are in small letters. */
bool smaps_next(struct procfs_lines *lines, struct smaps_entry *out) {
    *out = (struct smaps_entry){0};
    for (const char *line; (line = procfs_lines_next(lines));) {
        if (line[0] < 'A' || line[0] > 'Z')
            read_heading(line, out);
        else if (starts_with(line, "VmFlags:"))
            return true;
        read_size(line, "Rss:", &out->resident_bytes);
        read_size(line, "Pss:", &out->proportional_bytes);
        read_size(line, "Anonymous:", &out->anonymous_bytes);
        read_size(line, "Referenced:", &out->referenced_bytes);
    }
    return false;
}
