#include "lib/local/dump_name.h"

#include "lib/base/file.h"
#include "lib/decode/decode.h"
#include "lib/decode/scan.h"

#include <unistd.h>

struct origin {
    struct bytes process; /* empty if the name does not tell */
    bool has_sequence;
    uint64_t sequence;
};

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

/* "f" for the final dump; else a letter for the trigger, and a count. */
static bool is_jemalloc_kind(struct bytes part) {
    uint64_t count;
    return bytes_are(part, "f") || (part.len > 1 && strchr("imu", part.data[0]) &&
                                    is_number((struct bytes){part.data + 1, part.len - 1}, &count));
}

static struct origin heap_origin(struct bytes name) {
    enum { GPERFTOOLS_MIN_DIGITS = 4 };
    struct origin origin = {.has_sequence = true};
    uint64_t pid;
    if (!bytes_are(pop_part(&name), "heap"))
        return (struct origin){0};
    struct bytes last = pop_part(&name);
    if (last.len >= GPERFTOOLS_MIN_DIGITS && is_number(last, &origin.sequence)) {
        origin.process = name;
        return origin;
    }
    if (!is_jemalloc_kind(last) || !is_number(pop_part(&name), &origin.sequence))
        return (struct origin){0};
    origin.process = pop_part(&name);
    return is_number(origin.process, &pid) ? origin : (struct origin){0};
}

static struct origin memprof_origin(struct bytes name) {
    uint64_t pid;
    while (memchr(name.data, '.', name.len)) {
        struct bytes part = pop_part(&name);
        if (is_number(part, &pid))
            return (struct origin){.process = part};
    }
    return (struct origin){0};
}

static bool set_process(struct envelope *envelope, struct bytes process, struct err *err) {
    char host[HOST_NAME_MAX + 1] = "", text[PROCESS_MAX_BYTES + 1];
    if (gethostname(host, sizeof host - 1) != 0)
        return err_errno(err, "cannot read the host's name");
    snprintf(text, sizeof text, "%s/%.*s", host, (int)process.len, process.data);
    SCOPED(free_scoped) char *plain = text_escaped(text);
    return plain ? envelope_set_process(envelope, plain, err) : err_nomem(err);
}

bool dump_name_read(const char *path, struct bytes head, struct envelope *envelope, struct err *err) {
    const char *base = path_base(path);
    struct bytes name = {(const uint8_t *)base, strlen(base)};
    struct origin origin = decode_is_raw_memprof(head) ? memprof_origin(name) : heap_origin(name);
    if (origin.has_sequence) {
        envelope->has_sequence = true;
        envelope->sequence = origin.sequence;
    }
    return !origin.process.len || *envelope->process || set_process(envelope, origin.process, err);
}
