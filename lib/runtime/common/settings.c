#include "lib/runtime/common/settings.h"

#include "lib/base/process.h"
#include "lib/base/wire_socket.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#define DEFAULT_INTERVAL_MS MINUTE_MS
enum { LINE_BYTES = 1200 };

void runtime_say_to(int fd, const char *fmt, ...) {
    char line[LINE_BYTES];
    size_t len = (size_t)snprintf(line, sizeof line, "%s: ", runtime_name);
    va_list args;
    va_start(args, fmt);
    vsnprintf(line + len, sizeof line - len - 1, fmt, args);
    va_end(args);
    for (; line[len]; len++)
        if (line[len] < ' ' || line[len] > '~')
            line[len] = '?';
    line[len++] = '\n';
    (void)!write(fd, line, len);
}

const char *runtime_variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && value[0] ? value : NULL;
}

bool runtime_switch(const char *name, bool *out, struct err *err) {
    const char *value = runtime_variable(name);
    if (value && strcmp(value, "0") != 0 && strcmp(value, "1") != 0)
        return err_set(err, ERR_USAGE, "%s is \"%.80s\", not 0 or 1", name, value);
    if (value)
        *out = value[0] == '1';
    return true;
}

static bool read_duration(const char *name, int64_t min_ms, int64_t *out_ms, struct err *err) {
    const char *value = runtime_variable(name);
    if (value && !duration_parse(value, out_ms, err))
        return err_prefix(err, "%s", name);
    return *out_ms >= min_ms || err_set(err, ERR_USAGE, "%s is less than %dms", name, (int)min_ms);
}

static bool read_socket(struct runtime_settings *out, struct err *err) {
    const char *stated = runtime_variable("MEMPROFD_SOCKET");
    char folder[PATH_MAX];
    out->socket_is_stated = stated;
    if (!stated) {
        if (getauxval(AT_SECURE) || !wire_user_socket(out->socket, err))
            out->socket[0] = '\0';
        return true;
    }
    /* The host may change its folder later. */
    bool relative = stated[0] != '/' && getcwd(folder, sizeof folder);
    return path_format(out->socket, err, "%s%s%s", relative ? folder : "", relative ? "/" : "", stated) ||
           err_prefix(err, "MEMPROFD_SOCKET");
}

static bool read_service(struct runtime_settings *out, struct err *err) {
    const char *service = runtime_variable("MEMPROFD_SERVICE");
    service = service ? service : program_invocation_short_name;
    if (!service_check(service, err))
        return err_prefix(err, "MEMPROFD_SERVICE");
    memcpy(out->service, service, strlen(service) + 1);
    return true;
}

static bool add_label(struct runtime_settings *out, char *text, struct err *err) {
    char *equals = strchr(text, '=');
    if (!equals)
        return err_set(err, ERR_USAGE, "\"%.80s\" is not KEY=VALUE", text);
    *equals = '\0';
    struct label label = {text_trim(text), text_trim(equals + 1)};
    if (!label_check(label, err))
        return false;
    if (out->label_count == LABELS_MAX)
        return err_set(err, ERR_LIMIT, "there are more labels than the limit of %d", LABELS_MAX);
    for (size_t i = 0; i < out->label_count; i++)
        if (strcmp(out->labels[i].key, label.key) == 0 && strcmp(out->labels[i].value, label.value) != 0)
            return err_set(err, ERR_USAGE, "the label \"%s\" is given two values", label.key);
    out->labels[out->label_count++] = label;
    return true;
}

static bool read_labels(struct runtime_settings *out, struct err *err) {
    const char *value = runtime_variable("MEMPROFD_LABELS");
    if (!value)
        return true;
    if (strlen(value) >= sizeof out->label_text)
        return err_set(err, ERR_LIMIT, "MEMPROFD_LABELS is longer than %zu bytes", sizeof out->label_text - 1);
    memcpy(out->label_text, value, strlen(value) + 1);
    for (char *rest = out->label_text; rest;) {
        char *text = text_trim(strsep(&rest, ","));
        if (text[0] && !add_label(out, text, err))
            return err_prefix(err, "MEMPROFD_LABELS");
    }
    return true;
}

bool runtime_settings_read(struct runtime_settings *out, struct err *err) {
    out->interval_ms = DEFAULT_INTERVAL_MS;
    out->exit_timeout_ms = REPORT_EXIT_TIMEOUT_MS;
    out->exit_timeout_is_stated = runtime_variable("MEMPROFD_EXIT_TIMEOUT");
    out->follows_forks = true;
    return runtime_switch("MEMPROFD_VERBOSE", &out->verbose, err) &&
           runtime_switch("MEMPROFD_FORKS", &out->follows_forks, err) &&
           read_duration("MEMPROFD_INTERVAL", REPORT_MIN_INTERVAL_MS, &out->interval_ms, err) &&
           read_duration("MEMPROFD_EXIT_TIMEOUT", 0, &out->exit_timeout_ms, err) && read_socket(out, err) &&
           read_service(out, err) && read_labels(out, err);
}

const char *runtime_socket(const struct runtime_settings *settings) {
    return settings->socket_is_stated || access(settings->socket, F_OK) == 0 ? settings->socket : WIRE_SYSTEM_SOCKET;
}
