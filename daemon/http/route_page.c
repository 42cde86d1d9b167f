/* The web page's files, from the program itself. */
#include "daemon/http/respond.h"
#include "daemon/http/routes.h"

static const struct {
    const char *name;
    struct bytes content;
} files[] = {
#define FILE_ROW(name, content) {name, {(const uint8_t *)(content), sizeof(content) - 1}},
#include "page_files.inc"
#undef FILE_ROW
};

static const char *type_of(const char *name) {
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };
    const char *suffix = strrchr(name, '.');
    for (size_t i = 0; suffix && i < COUNT_OF(types); i++)
        if (strcmp(suffix, types[i][0]) == 0)
            return types[i][1];
    return "application/octet-stream";
}

static void answer(struct request *request) {
    const char *name = request->path + (*request->path == '/');
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (strcmp(*name ? name : "index.html", files[i].name) == 0) {
            respond_bytes(request, type_of(files[i].name), files[i].content);
            return;
        }
    }
    struct err err;
    err_fill(&err, ERR_NOT_FOUND, ERR_NO_OFFSET, "there is nothing at %s", request->path);
    respond_error(request, &err);
}

const struct route route_page = {.path = "/", .takes_get = true, .is_public = true, .end = answer};
