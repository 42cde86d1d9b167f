#include "daemon/pyroscope/tenant.h"

#include "daemon/pyroscope/selector.h"

/* Clients cannot set a label that starts like this, and Grafana does not show it. */
#define TENANT_LABEL "__tenant_id__"

/* "" for none, which Pyroscope calls anonymous. */
static const char *tenant_of(const char *name) {
    return name && strcmp(name, "anonymous") != 0 ? name : "";
}

bool tenant_set_service(struct envelope *envelope, const char *header, const char *name, struct err *err) {
    const char *tenant = tenant_of(header);
    if (!tenant[0])
        return envelope_set_service(envelope, name, err);
    if (strpbrk(tenant, "/|"))
        return err_set(err, ERR_USAGE, TENANT_HEADER ": a sender names one tenant, without / or |, not \"%s\"", tenant);
    SCOPED(buf_deinit) struct buf service = {0};
    bool has_name = false;
    for (size_t i = 0; i < envelope->labels.len; i++)
        has_name |= strcmp(envelope->labels.at[i].key, SERVICE_LABEL) == 0;
    buf_printf(&service, "%s/%s", tenant, name);
    return buf_ok(&service, err) && service_check(name, err) &&
           envelope_set_service(envelope, (const char *)service.data, err) &&
           envelope_add_label(envelope, TENANT_LABEL, tenant, err) &&
           (has_name || envelope_add_label(envelope, SERVICE_LABEL, name, err));
}

bool tenant_select(struct params *params, const char *flag, const char *header, struct err *err) {
    if (!header || !strchr(header, '|'))
        return selector_add_match(params, flag, TENANT_LABEL, "=", tenant_of(header), err);
    SCOPED(free_scoped) char *names = strdup(header);
    SCOPED(buf_deinit) struct buf pattern = {0};
    if (!names)
        return err_nomem(err);
    for (char *rest = names, *name; (name = strsep(&rest, "|"));) {
        selector_quote(tenant_of(text_trim(name)), &pattern);
        buf_printf(&pattern, "%s", rest ? "|" : "");
    }
    return buf_ok(&pattern, err) &&
           selector_add_match(params, flag, TENANT_LABEL, "=~", (const char *)pattern.data, err);
}
