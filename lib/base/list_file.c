#include "lib/base/list_file.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/vec.h"

static bool visit_line(struct bytes line, list_item_fn *visit, void *context, struct err *err) {
    if (!line_check(line, err))
        return false;
    SCOPED(free_scoped) char *copy = strndup((const char *)line.data, line.len);
    if (!copy)
        return err_nomem(err);
    char *item = text_trim(copy);
    return !*item || *item == '#' || visit(context, item, err);
}

bool list_parse(struct bytes text, list_item_fn *visit, void *context, struct err *err) {
    struct bytes line;
    for (struct lines lines = lines_over(text); lines_next(&lines, &line);)
        if (!visit_line(line, visit, context, err))
            return err_prefix(err, "line %zu", lines.number);
    return true;
}

bool list_file_read(const char *path, list_item_fn *visit, void *context, struct err *err) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    return file_load(path, &content, err) &&
           (list_parse(content.bytes, visit, context, err) || err_prefix(err, "%s", path));
}
