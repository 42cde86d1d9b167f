/* memprofd-debuginfod FOLDER debuginfo|executable BUILD_ID
 * memprofd-debuginfod FOLDER source BUILD_ID PATH
 *
 * Downloads one file into FOLDER from the servers that standard input lists, and prints its path, a NUL and its name.
 */
#include "lib/base/file.h"
#include "lib/base/vec.h"
#include "lib/symbols/c_string.h"
#include "lib/symbols/child.h"

#include <elfutils/debuginfod.h>
#include <errno.h>
#include <stdlib.h>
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

static bool download(const char *folder, const char *kind, const char *hex, const char *source, struct err *err) {
    SCOPED(file_content_deinit) struct file_content input = {0};
    const char *urls;
    if (!file_load("-", &input, err))
        return false;
    struct cursor c = cursor_over(input.bytes);
    if (!cursor_c_string(&c, "the list of servers", &urls, err) || !configure(folder, urls, err))
        return false;
    debuginfod_client *client = debuginfod_begin();
    if (!client)
        return err_nomem(err);
    SCOPED(free_scoped) char *path = NULL;
    int fd = find(client, kind, hex, source, &path);
    if (fd >= 0) {
        printf("%s%c", path, '\0');
        print_name(client, hex);
    }
    debuginfod_end(client);
    if (fd < 0)
        return err_set(err, fd == -ENOENT ? ERR_NOT_FOUND : ERR_UNAVAILABLE, "debuginfod: %s", strerror(-fd));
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
