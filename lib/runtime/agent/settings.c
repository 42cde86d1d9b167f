#include "lib/runtime/agent/settings.h"

#include "lib/wire/wire.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <unistd.h>

#define DEFAULT_INTERVAL_MS MINUTE_MS
#define DEFAULT_EXIT_TIMEOUT_MS (2 * SECOND_MS)
enum { MIN_INTERVAL_MS = 10, LINE_BYTES = 1200 };

void agent_say(const char *fmt, ...) {
    char line[LINE_BYTES] = "memprofd-agent: ";
    size_t len = strlen(line);
    va_list args;
    va_start(args, fmt);
    vsnprintf(line + len, sizeof line - len - 1, fmt, args);
    va_end(args);
    for (; line[len]; len++)
        if (line[len] < ' ' || line[len] > '~')
            line[len] = '?';
    line[len++] = '\n';
    (void)!write(STDERR_FILENO, line, len);
}

/* A privileged program takes no settings from whoever starts it. Empty counts as unset. */
static const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && value[0] ? value : NULL;
}

static bool read_switch(const char *name, bool *out, struct err *err) {
    const char *value = variable(name);
    if (value && strcmp(value, "0") != 0 && strcmp(value, "1") != 0)
        return err_set(err, ERR_USAGE, "%s is \"%.80s\", not 0 or 1", name, value);
    if (value)
        *out = value[0] == '1';
    return true;
}

static bool read_duration(const char *name, int64_t min_ms, int64_t *out_ms, struct err *err) {
    const char *value = variable(name);
    if (value && !duration_parse(value, out_ms, err))
        return err_prefix(err, "%s", name);
    return *out_ms >= min_ms || err_set(err, ERR_USAGE, "%s is less than %dms", name, (int)min_ms);
}

static bool read_socket(struct agent_settings *out, struct err *err) {
    const char *stated = variable("MEMPROFD_SOCKET");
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

static bool read_service(struct agent_settings *out, struct err *err) {
    const char *service = variable("MEMPROFD_SERVICE");
    service = service ? service : program_invocation_short_name;
    if (!service_check(service, err))
        return err_prefix(err, "MEMPROFD_SERVICE");
    memcpy(out->service, service, strlen(service) + 1);
    return true;
}

static bool add_label(struct agent_settings *out, char *text, struct err *err) {
    char *equals = strchr(text, '=');
    if (!equals)
        return err_set(err, ERR_USAGE, "\"%.80s\" is not KEY=VALUE", text);
    *equals = '\0';
    struct label label = {text_trim(text), text_trim(equals + 1)};
    if (!label.key[0] || strpbrk(label.key, "!~") || !text_is_plain(label.key) || !text_is_plain(label.value))
        return err_set(err, ERR_USAGE, "the label \"%.80s\" needs a key without ! or ~, and plain UTF-8", label.key);
    if (strlen(label.key) > LABEL_KEY_MAX_BYTES || strlen(label.value) > LABEL_VALUE_MAX_BYTES ||
        out->label_count == LABELS_MAX)
        return err_set(err, ERR_LIMIT, "the limits are %d labels, with keys of %d bytes and values of %d", LABELS_MAX,
                       LABEL_KEY_MAX_BYTES, LABEL_VALUE_MAX_BYTES);
    for (size_t i = 0; i < out->label_count; i++)
        if (strcmp(out->labels[i].key, label.key) == 0 && strcmp(out->labels[i].value, label.value) != 0)
            return err_set(err, ERR_USAGE, "the label \"%s\" is given two values", label.key);
    out->labels[out->label_count++] = label;
    return true;
}

static bool read_labels(struct agent_settings *out, struct err *err) {
    const char *value = variable("MEMPROFD_LABELS");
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

bool agent_settings_read(struct agent_settings *out, struct err *err) {
    out->interval_ms = DEFAULT_INTERVAL_MS;
    out->exit_timeout_ms = DEFAULT_EXIT_TIMEOUT_MS;
    out->follows_forks = true;
    return read_switch("MEMPROFD_VERBOSE", &out->verbose, err) &&
           read_switch("MEMPROFD_FORKS", &out->follows_forks, err) &&
           read_duration("MEMPROFD_INTERVAL", MIN_INTERVAL_MS, &out->interval_ms, err) &&
           read_duration("MEMPROFD_EXIT_TIMEOUT", 0, &out->exit_timeout_ms, err) && read_socket(out, err) &&
           read_service(out, err) && read_labels(out, err);
}
