#include "client/list_file.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/vec.h"

static bool visit_line(struct bytes line, list_item_fn *visit, void *context, struct err *err) {
    if (memchr(line.data, 0, line.len))
        return err_set(err, ERR_MALFORMED, "it holds a zero byte, as UTF-16 does; save the list as UTF-8 text");
    SCOPED(free_scoped) char *copy = strndup((const char *)line.data, line.len);
    if (!copy)
        return err_nomem(err);
    const char *item = text_trim(copy);
    return !*item || *item == '#' || visit(context, item, err);
}

bool list_file_read(const char *path, list_item_fn *visit, void *context, struct err *err) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    if (!file_load(path, &content, err))
        return false;
    struct lines lines = lines_over(content.bytes);
    for (struct bytes line; lines_next(&lines, &line);)
        if (!visit_line(line, visit, context, err))
            return err_prefix(err, "%s, line %zu", path, lines.number);
    return true;
}
