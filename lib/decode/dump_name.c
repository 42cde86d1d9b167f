#include "lib/decode/dump_name.h"

#include "lib/base/file.h"
#include "lib/base/scan.h"

#include <ctype.h>

#define NO_NAME ((struct dump_name){.source = SOURCE_COUNT})

/* Takes what follows the last dot off the name. Empty if there is no dot. */
static struct bytes pop_part(struct bytes *name) {
    const uint8_t *dot = memrchr(name->data, '.', name->len);
    if (!dot)
        return (struct bytes){name->data, 0};
    struct bytes part = {dot + 1, name->len - (size_t)(dot + 1 - name->data)};
    name->len -= part.len + 1;
    return part;
}

static bool is_number(struct bytes part, uint64_t *value) {
    struct cursor c = cursor_over(part);
    return scan_decimal(&c, value) && !cursor_left(&c);
}

static bool take_pid(struct dump_name *name, struct bytes part) {
    enum { LINUX_MAX_PID = 1 << 22 };
    uint64_t pid;
    if (!is_number(part, &pid))
        return false;
    name->process = part;
    name->pid = pid <= LINUX_MAX_PID ? (uint32_t)pid : 0;
    return true;
}

/* "f" for the final dump; else a letter for the trigger, and a count. */
static bool is_jemalloc_kind(struct bytes part) {
    uint64_t count;
    return bytes_are(part, "f") || (part.len > 1 && strchr("imu", part.data[0]) &&
                                    is_number((struct bytes){part.data + 1, part.len - 1}, &count));
}

static struct dump_name parse_heap_name(struct bytes text) {
    enum { GPERFTOOLS_MIN_DIGITS = 4 };
    struct dump_name name = {.source = SOURCE_JEMALLOC, .has_sequence = true};
    if (!bytes_are(pop_part(&text), "heap"))
        return NO_NAME;
    struct bytes last = pop_part(&text);
    if (last.len >= GPERFTOOLS_MIN_DIGITS && is_number(last, &name.sequence)) {
        name.source = SOURCE_GPERFTOOLS;
        name.process = text;
        return name;
    }
    return is_jemalloc_kind(last) && is_number(pop_part(&text), &name.sequence) && take_pid(&name, pop_part(&text))
               ? name
               : NO_NAME;
}

static struct dump_name parse_memprof_name(struct bytes text) {
    struct dump_name name = {.source = SOURCE_MEMPROF_RAW};
    while (memchr(text.data, '.', text.len))
        if (take_pid(&name, pop_part(&text)))
            return name;
    return NO_NAME;
}

struct dump_name dump_name_parse(const char *path, bool is_raw_memprof) {
    const char *base = path_base(path);
    struct bytes text = {(const uint8_t *)base, strlen(base)};
    if (bytes_end_with(text, ".gz") || bytes_end_with(text, ".zst"))
        pop_part(&text);
    return is_raw_memprof ? parse_memprof_name(text) : parse_heap_name(text);
}

/* No pid has as many digits as a count of seconds since 1970. */
static bool holds_time(struct bytes text) {
    enum { TIME_DIGITS = 10 };
    size_t digits = 0;
    for (size_t i = 0; i < text.len && digits < TIME_DIGITS; i++)
        digits = isdigit(text.data[i]) ? digits + 1 : 0;
    return digits == TIME_DIGITS;
}

bool dump_name_is_profilers(const struct dump_name *name, enum source source) {
    enum { MOST_DUMPS = 1000000 };
    if (name->source != source)
        return false;
    return source == SOURCE_GPERFTOOLS ? name->sequence < MOST_DUMPS && !holds_time(name->process) : name->pid > 0;
}
