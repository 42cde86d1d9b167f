#include "lib/base/names.h"

bool name_check(const char *what, const char *text, size_t max_bytes, struct err *err) {
    if (strlen(text) > max_bytes)
        return err_set(err, ERR_LIMIT, "the %s \"%.40s...\" is longer than the limit of %zu bytes", what, text,
                       max_bytes);
    if (!text_is_plain(text))
        return err_set(err, ERR_USAGE, "the %s \"%s\" holds a control character or is not UTF-8", what, text);
    return true;
}

bool service_check(const char *service, struct err *err) {
    if (!name_check("service name", service, SERVICE_MAX_BYTES, err))
        return false;
    if (!service[0])
        return err_set(err, ERR_USAGE, "the service name is empty");
    if (service[0] == '.' || strchr(service, '/'))
        return err_set(err, ERR_USAGE, "the service name \"%s\" cannot hold a slash or start with a dot", service);
    return true;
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
