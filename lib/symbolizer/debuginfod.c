/* memprofd-debuginfod FOLDER debuginfo|executable BUILD_ID
 * memprofd-debuginfod FOLDER source BUILD_ID PATH
 *
 * Downloads one file into FOLDER from the servers that standard input lists, and prints its path, a NUL and its name.
 */
#include "lib/base/file.h"
#include "lib/base/scan.h"
#include "lib/base/text.h"
#include "lib/base/vec.h"
#include "lib/symbols/c_string.h"
#include "lib/symbols/child.h"

#include <elfutils/debuginfod.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define STALL_SECONDS "10"

/* Only our configuration decides where requests go and what they carry. */
static bool configure(const char *folder, const char *urls, struct err *err) {
    static const char *const others[] = {DEBUGINFOD_PROGRESS_ENV_VAR, DEBUGINFOD_VERBOSE_ENV_VAR,
                                         DEBUGINFOD_MAXSIZE_ENV_VAR, DEBUGINFOD_MAXTIME_ENV_VAR,
                                         DEBUGINFOD_HEADERS_FILE_ENV_VAR};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        unsetenv(others[i]);
    return (setenv(DEBUGINFOD_URLS_ENV_VAR, urls, 1) == 0 && setenv(DEBUGINFOD_CACHE_PATH_ENV_VAR, folder, 1) == 0 &&
            setenv(DEBUGINFOD_TIMEOUT_ENV_VAR, STALL_SECONDS, 1) == 0 &&
            setenv(DEBUGINFOD_RETRY_LIMIT_ENV_VAR, "0", 1) == 0) ||
           err_nomem(err);
}

static void print_name(debuginfod_client *client, const char *hex) {
    static const char key[] = "x-debuginfod-file:";
    const char *headers = debuginfod_get_headers(client), *value = headers ? strcasestr(headers, key) : NULL;
    value = value ? value + strlen(key) + strspn(value + strlen(key), " ") : hex;
    printf("%.*s", (int)strcspn(value, "\r\n"), value);
}

static int find(debuginfod_client *client, const char *kind, const char *hex, const char *source, char **path) {
    const unsigned char *id = (const unsigned char *)hex;
    if (source)
        return debuginfod_find_source(client, id, 0, source, path);
    return (strcmp(kind, "executable") == 0 ? debuginfod_find_executable : debuginfod_find_debuginfo)(client, id, 0,
                                                                                                      path);
}

/* The library says "not found" for most failures, a server's 401 or 503 among them. Only its log tells them apart:
 * there each "server response" is followed by "url N CAUSE". */
static bool explain(int log, int error, struct err *err) {
    SCOPED(file_content_deinit) struct file_content content = {0};
    if (!file_load_fd(log, "debuginfod's log", &content, err))
        return false;
    struct lines lines = lines_over(content.bytes);
    for (struct bytes text; lines_next(&lines, &text);) {
        struct cursor line = cursor_over(text);
        uint64_t server;
        if (!scan_text(&line, "server response") || !lines_next(&lines, &text))
            continue;
        line = cursor_over(text);
        if (!scan_text(&line, "url") || !scan_decimal(&line, &server))
            continue;
        if (scan_text(&line, "The requested URL returned error: 404") || scan_text(&line, "Couldn't open file"))
            continue;
        struct bytes cause = scan_rest(&line);
        return err_set(err, error == ENOENT ? ERR_IO : ERR_UNAVAILABLE, "debuginfod: %s%sserver %" PRIu64 ": %.*s",
                       error == ENOENT ? "" : strerror(error), error == ENOENT ? "" : ": ", server + 1, (int)cause.len,
                       cause.data);
    }
    return err_set(err, error == ENOENT ? ERR_NOT_FOUND : ERR_UNAVAILABLE, "debuginfod: %s", strerror(error));
}

static bool download(const char *folder, const char *kind, const char *hex, const char *source, struct err *err) {
    SCOPED(file_content_deinit) struct file_content input = {0};
    const char *urls;
    if (!file_load("-", &input, err))
        return false;
    struct cursor c = cursor_over(input.bytes);
    if (!cursor_c_string(&c, "the list of servers", &urls, err) || !configure(folder, urls, err))
        return false;
    SCOPED(fd_scoped) int log = memfd_create("debuginfod", MFD_CLOEXEC);
    if (log < 0)
        return err_errno(err, "cannot keep debuginfod's log");
    debuginfod_client *client = debuginfod_begin();
    if (!client)
        return err_nomem(err);
    debuginfod_set_verbose_fd(client, log);
    SCOPED(free_scoped) char *path = NULL;
    int fd = find(client, kind, hex, source, &path);
    if (fd >= 0) {
        printf("%s%c", path, '\0');
        print_name(client, hex);
    }
    debuginfod_end(client);
    if (fd < 0)
        return explain(log, -fd, err);
    return file_flush(stdout, "standard output", err);
}

int main(int argc, char **argv) {
    if (argc != 4 && argc != 5) {
        fputs("This program is run by memprofd.\n", stderr);
        return 2;
    }
    child_begin();
    struct err err;
    if (!download(argv[1], argv[2], argv[3], argv[4], &err))
        child_fail(&err);
    return 0;
}
