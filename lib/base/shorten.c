#include "lib/base/shorten.h"

#include "lib/base/text.h"
#include "lib/base/vec.h"

#include <ctype.h>
#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <wchar.h>

#define ELLIPSIS "…"

enum {
    ELLIPSIS_BYTES = sizeof ELLIPSIS - 1,
    /* Brackets nested deeper than this go first, all at once. */
    DEEPEST_KEPT = 6,
    SHORTEST_HINT = 4,
};

static locale_t utf8;

/* Each newlocale() reads the locale's file again. */
static void load_utf8(void) {
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

size_t text_width(const char *text) {
    size_t len = strlen(text), width = 0;
    while (width < len && isascii(text[width]))
        width++;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (width == len || pthread_once(&once, load_utf8) != 0 || !utf8)
        return len;
    locale_t before = uselocale(utf8);
    for (size_t at = width; at < len;) {
        wchar_t character = L'?';
        size_t bytes = mbrtowc(&character, text + at, len - at, &(mbstate_t){0});
        int columns = wcwidth(character);
        width += columns < 0 ? 1 : (size_t)columns;
        at += bytes <= len - at ? bytes : 1;
    }
    uselocale(before);
    return width;
}

static bool is_continuation(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* Puts `with`, which is no longer, in the place of the bytes from `start` to `end`. Returns the byte after it. */
static char *replace(char *start, const char *end, const char *with) {
    size_t len = strlen(with);
    memmove(start + len, end, strlen(end) + 1);
    return mempcpy(start, with, len);
}

void shorten_end(char *text, size_t width) {
    if (text_width(text) <= width)
        return;
    size_t len = strlen(text), kept = len;
    while (kept > 0 && (len - kept < ELLIPSIS_BYTES || kept > width * MB_LEN_MAX || text_width(text) >= width)) {
        do
            kept--;
        while (kept > 0 && is_continuation(text[kept]));
        text[kept] = '\0';
    }
    if (len - kept >= ELLIPSIS_BYTES)
        memcpy(text + kept, ELLIPSIS, sizeof ELLIPSIS);
}

void shorten_start(char *text, size_t width) {
    size_t len = strlen(text);
    if (text_width(text) <= width || len < ELLIPSIS_BYTES)
        return;
    char *rest = text + ELLIPSIS_BYTES;
    while (*rest &&
           (is_continuation(*rest) || (size_t)(text + len - rest) > width * MB_LEN_MAX || text_width(rest) >= width))
        rest++;
    replace(text, rest, ELLIPSIS);
}

static void drop_noise(char *text) {
    static const char *const rewrites[][2] = {
        {"std::__cxx11::", "std::"},
        {"std::__1::", "std::"},
        {"std::basic_string<char, std::char_traits<char>, std::allocator<char> >", "std::string"},
        {"std::basic_string_view<char, std::char_traits<char> >", "std::string_view"},
        {"(anonymous namespace)::", ""},
        {"[abi:cxx11]", ""},
        {" >", ">"},
    };
    for (size_t i = 0; i < COUNT_OF(rewrites); i++)
        for (char *at = text; (at = strstr(at, rewrites[i][0]));)
            at = replace(at, at + strlen(rewrites[i][0]), rewrites[i][1]);
}

/* The length of the word at `at` whose signs are no brackets, such as "operator<<"; else 1. */
static size_t token_len(const char *at) {
    static const char *const operators[] = {"operator<=>", "operator<<", "operator>>", "operator->", "operator()",
                                            "operator<",   "operator>",  "operator ",  "->"};
    for (size_t i = 0; (*at == 'o' || *at == '-') && i < COUNT_OF(operators); i++)
        if (strncmp(at, operators[i], strlen(operators[i])) == 0)
            return strlen(operators[i]);
    return 1;
}

static size_t depth_after(const char *at, size_t depth) {
    if (strchr("<({", *at))
        return depth + 1;
    return depth && strchr(">)}", *at) ? depth - 1 : depth;
}

/* The byte after the token or the bracketed group at `at`. */
static char *skip_group(char *at) {
    size_t depth = 0;
    do {
        depth = depth_after(at, depth);
        at += token_len(at);
    } while (*at && depth);
    return at;
}

/* Only a template's name has one, and it ends at the last space outside brackets before the parameters. */
static void drop_return_type(char *text) {
    const char *name = text;
    for (char *at = text; *at; at = skip_group(at)) {
        if (*at == '(' && at > text && at[-1] != ' ') {
            if (at[-1] == '>')
                replace(text, name, "");
            return;
        }
        if (*at == ' ' && at[1] != '<')
            name = at + 1;
    }
}

/* The length of the plain name at `at`. */
static size_t word_len(const char *at) {
    size_t len = 0;
    while (isalnum((unsigned char)at[len]) || at[len] == '_')
        len++;
    return len;
}

/* Empties the group from `at` to `end`. If that is more than it takes, the first word or what fits of it stays, which
 * often tells one instance of a template from the next. Returns the byte after the group. */
static char *empty_group(char *text, char *at, char *end, size_t width) {
    char saved = end[-1];
    end[-1] = '\0';
    size_t inside = text_width(at + 1);
    end[-1] = saved;
    size_t least = text_width(text) - inside + 1, room = width > least ? width - least : 0;
    size_t kept = word_len(at + 1) < room ? word_len(at + 1) : room;
    if (kept < SHORTEST_HINT || at + 1 + kept + ELLIPSIS_BYTES > end - 1)
        kept = 0;
    return replace(at + 1 + kept, end - 1, ELLIPSIS) + 1;
}

/* Empties the groups that open with `bracket` and lie `level` brackets deep, from the first on, until the text fits. */
static void collapse(char *text, size_t level, char bracket, size_t width) {
    size_t depth = 0;
    for (char *at = text; *at;) {
        /* Go's methods, as in "bytes.(*Buffer).grow", have their type in parentheses. */
        if (*at != bracket || depth != level || at == text || at[-1] == '.') {
            depth = depth_after(at, depth);
            at += token_len(at);
            continue;
        }
        char *end = skip_group(at);
        if (end - at - 2 <= ELLIPSIS_BYTES || !strchr(">)", end[-1])) {
            at = end;
            continue;
        }
        at = level == 0 && bracket == '<' ? empty_group(text, at, end, width) : replace(at + 1, end - 1, ELLIPSIS) + 1;
        if (text_width(text) <= width)
            return;
    }
}

/* Drops the namespaces of the types that stand inside brackets. */
static void drop_inner_scopes(char *text) {
    size_t depth = 0;
    for (char *at = text; *at;) {
        size_t len = depth ? word_len(at) : 0;
        if (len && strncmp(at + len, "::", 2) == 0) {
            replace(at, at + len + 2, "");
            continue;
        }
        depth = depth_after(at, depth);
        at += len && token_len(at) == 1 ? len : token_len(at);
    }
}

/* Drops namespaces from the start until the text fits, but keeps what may be the function's class. */
static void drop_outer_scopes(char *text, size_t width) {
    while (text_width(text) > width) {
        char *rest = text + word_len(text);
        if (rest == text || strncmp(rest, "::", 2) != 0 || !strstr(rest + 2, "::"))
            return;
        replace(text, rest + 2, "");
    }
}

void shorten_function(char *text, size_t width) {
    if (text_width(text) > width)
        drop_noise(text);
    if (text_width(text) > width)
        drop_return_type(text);
    for (size_t level = DEEPEST_KEPT + 1; level-- > 0;) {
        if (level == 0 && text_width(text) > width)
            drop_inner_scopes(text);
        for (const char *bracket = "(<"; *bracket && text_width(text) > width; bracket++)
            collapse(text, level, *bracket, width);
    }
    drop_outer_scopes(text, width);
    shorten_start(text, width);
}
