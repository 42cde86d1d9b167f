#include "lib/commands/common/names.h"

enum { NAMES_SHOWN = 8 };

void describe_names(const struct string_set *names, struct buf *out) {
    size_t count = names->items.len;
    for (size_t i = 0; i < count && i < NAMES_SHOWN; i++)
        buf_printf(out, "%s%s", i ? ", " : "", names->items.at[i].text);
    if (count > NAMES_SHOWN)
        buf_printf(out, " and %zu more", count - NAMES_SHOWN);
}
