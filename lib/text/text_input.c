#include "lib/text/text_input.h"

#include "lib/base/vec.h"

#include <ctype.h>

static const struct {
    const char *key;
    enum text_format format;
} first_keys[] = {
    {"HeapProfileRecords", TEXT_LLVM_YAML},
    {"DataAccessProfiles", TEXT_LLVM_YAML},
    {"MemprofProfile", TEXT_LLVM_RAW_LISTING},
    {COMPACT_KEY, TEXT_COMPACT},
    {"header", TEXT_BOLT_YAML},
    {"functions", TEXT_BOLT_YAML},
    {BOLT_COMPACT_KEY, TEXT_BOLT_COMPACT},
};

enum { KEY_MAX_BYTES = 24 };

/* Steps over what YAML allows before a first key. The high bytes are those of byte-order marks, and strchr() also
 * finds the NUL that accompanies each letter in UTF-16. */
static size_t find_first_key(struct bytes head) {
    bool in_comment = false;
    size_t at = 0;
    for (; at < head.len; at++) {
        uint8_t c = head.data[at];
        in_comment = c == '#' || c == '%' || (in_comment && c != '\n' && c != '\r');
        if (!in_comment && !strchr(" \t\r\n-{\"'\xef\xbb\xbf\xfe\xff", c))
            break;
    }
    return at;
}

enum text_format text_format_of(struct bytes head) {
    char key[KEY_MAX_BYTES + 1] = "";
    size_t len = 0;
    for (size_t at = find_first_key(head); at < head.len && len < KEY_MAX_BYTES; at++) {
        uint8_t c = head.data[at];
        if (isalpha(c) || c == '-')
            key[len++] = (char)c;
        else if (c != '\0')
            break;
    }
    for (size_t i = 0; i < COUNT_OF(first_keys); i++)
        if (strcmp(key, first_keys[i].key) == 0)
            return first_keys[i].format;
    return TEXT_NONE;
}
