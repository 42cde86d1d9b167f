#include "lib/base/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

enum {
    /* libiberty keeps its tables on the stack. Its own limit, 1 KiB, is less than real templates need. */
    MANGLED_MAX_BYTES = 8192,
    /* Back-references let a short name double in length again and again. */
    DEMANGLED_MAX_BYTES = 256 * 1024,
    /* One of those tables has an entry for each pair of a template and a reference to a template parameter. */
    TEMPLATE_PAIRS_MAX = 32768,
};

struct sink {
    struct buf *out;
    size_t start;
    jmp_buf too_long;
};

static void sink_append(const char *text, size_t len, void *context) {
    struct sink *sink = context;
    buf_append(sink->out, text, len);
    /* The callback form of the demangler allocates nothing, so leaving it this way loses nothing. */
    if (sink->out->failed || sink->out->len - sink->start > DEMANGLED_MAX_BYTES)
        longjmp(sink->too_long, 1);
}

static bool try_demangle(const char *name, struct sink *sink) {
    if (setjmp(sink->too_long))
        return false;
    /* Rust's older scheme is valid C++ too, and has to be tried first. */
    if (rust_demangle_callback(name, 0, sink_append, sink))
        return true;
    sink->out->len = sink->start;
    return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, sink_append, sink);
}

static bool fits_the_stack(const char *name, size_t len) {
    size_t templates = 0, references = 0;
    for (size_t i = 0; i < len; i++) {
        templates += name[i] == 'I';
        references += (name[i] == 'R' || name[i] == 'O') && (name[i + 1] == 'T' || name[i + 1] == 'S');
    }
    return len <= MANGLED_MAX_BYTES && templates * references <= TEMPLATE_PAIRS_MAX;
}

void demangle(const char *name, struct buf *out) {
    struct sink sink = {.out = out, .start = out->len};
    size_t len = strlen(name);
    if (!fits_the_stack(name, len) || !try_demangle(name, &sink)) {
        out->len = sink.start;
        buf_append(out, name, len);
    }
    uint8_t *end = buf_room(out, 1);
    if (end)
        *end = 0;
}
