#include "lib/base/names.h"

/* A file's name needs room for a suffix. */
enum { SERVICE_FILE_NAME_MAX_BYTES = 230, ESCAPE_BYTES = 3 };

bool name_check(const char *what, const char *text, size_t max_bytes, struct err *err) {
    if (strlen(text) > max_bytes)
        return err_set(err, ERR_LIMIT, "the %s \"%.40s...\" is longer than the limit of %zu bytes", what, text,
                       max_bytes);
    if (!text_is_plain(text))
        return err_set(err, ERR_USAGE, "the %s \"%s\" holds a control character or is not UTF-8", what, text);
    return true;
}

/* The character that the text starts with the escape of, or 0. */
static char escaped_at(const char *text) {
    if (strncmp(text, "%2F", ESCAPE_BYTES) == 0)
        return '/';
    return strncmp(text, "%25", ESCAPE_BYTES) == 0 ? '%' : 0;
}

struct service_text service_file_name(const char *service) {
    struct service_text name = {0};
    char *out = name.s;
    for (const char *at = service; *at && at - service < SERVICE_MAX_BYTES; at++) {
        if (*at == '/' || escaped_at(at))
            out = stpcpy(out, *at == '/' ? "%2F" : "%25");
        else
            *out++ = *at;
    }
    return name;
}

struct service_text service_of_file_name(const char *name) {
    struct service_text service = {0};
    for (size_t len = 0; *name && len + 1 < sizeof service.s; len++) {
        char escaped = escaped_at(name);
        service.s[len] = *(escaped ? &escaped : name);
        name += escaped ? ESCAPE_BYTES : 1;
    }
    return service;
}

bool service_check(const char *service, struct err *err) {
    if (!name_check("service name", service, SERVICE_MAX_BYTES, err))
        return false;
    if (!service[0])
        return err_set(err, ERR_USAGE, "the service name is empty");
    if (service[0] == '.')
        return err_set(err, ERR_USAGE, "the service name \"%s\" cannot start with a dot", service);
    return strlen(service_file_name(service).s) <= SERVICE_FILE_NAME_MAX_BYTES ||
           err_set(err, ERR_LIMIT, "the service name \"%s\" has too many slashes to name a file", service);
}

bool label_check(struct label label, struct err *err) {
    if (!name_check("label key", label.key, LABEL_KEY_MAX_BYTES, err) ||
        !name_check("label value", label.value, LABEL_VALUE_MAX_BYTES, err))
        return false;
    /* These characters end the key in a --where. */
    if (!label.key[0] || strpbrk(label.key, "=!~"))
        return err_set(err, ERR_USAGE, "the label key \"%s\" is empty or holds one of = ! ~", label.key);
    return true;
}
