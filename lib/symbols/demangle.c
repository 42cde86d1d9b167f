#include "lib/symbols/demangle.h"

#include "lib/base/buf.h"

#include <setjmp.h>
#include <stdlib.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

/* libiberty works on the stack. Its own guard refuses names past 1,024 bytes, which real templates exceed, so these
 * limits stand in for it. */
enum {
    MANGLED_MAX_BYTES = 8192,
    TEMPLATES_TIMES_REFERENCES_MAX = 32768,
    DEMANGLED_MAX_BYTES = 256 * 1024, /* substitutions can double the output with every few bytes */
};

struct sink {
    struct buf text;
    jmp_buf give_up;
};

static bool fits_the_stack(const char *name) {
    size_t len = 0, templates = 0, references = 0;
    for (; name[len]; len++) {
        templates += name[len] == 'I';
        references += (name[len] == 'R' || name[len] == 'O') && (name[len + 1] == 'T' || name[len + 1] == 'S');
    }
    return len <= MANGLED_MAX_BYTES && templates * references <= TEMPLATES_TIMES_REFERENCES_MAX;
}

/* The callback interface allocates nothing, so jumping out of it leaks nothing. */
static void collect(const char *piece, size_t len, void *context) {
    struct sink *sink = context;
    buf_append(&sink->text, piece, len);
    if (sink->text.failed || sink->text.len > DEMANGLED_MAX_BYTES)
        longjmp(sink->give_up, 1);
}

static bool demangle_into(struct sink *sink, const char *name, int options) {
    if (setjmp(sink->give_up))
        return false;
    return cplus_demangle_v3_callback(name, options, collect, sink);
}

char *demangle(const char *name, enum demangle_style style) {
    if (strncmp(name, "_Z", 2) != 0 || !fits_the_stack(name))
        return strdup(name);
    struct sink sink = {0};
    int options = DMGL_ANSI | DMGL_NO_RECURSE_LIMIT | (style == DEMANGLE_FULL ? DMGL_PARAMS : 0);
    bool understood = demangle_into(&sink, name, options);
    char *text = NULL;
    if (!sink.text.failed)
        text = understood ? strndup((const char *)sink.text.data, sink.text.len) : strdup(name);
    buf_deinit(&sink.text);
    return text;
}
