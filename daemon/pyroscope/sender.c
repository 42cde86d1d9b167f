#include "daemon/pyroscope/sender.h"

#include "daemon/pyroscope/tenant.h"
#include "lib/base/buf.h"
#include "lib/base/hash.h"

#include <inttypes.h>

/* Pyroscope's own labels, such as the Go client's __session_id__, which is new in every process. */
#define RESERVED_PREFIX "__"
#define SESSION_LABEL "__session_id__"

/* Clients count in seconds, milliseconds, microseconds or nanoseconds. As seconds, this would be the year 5138. */
#define SECONDS_BELOW UINT64_C(100000000000)

static bool read_time(const struct params *params, const char *name, int64_t *out_ms, bool *is_fine, struct err *err) {
    uint64_t count = 0;
    if (!params_u64(params, name, 0, UINT64_MAX, &count, err))
        return false;
    if (count == 0)
        return true;
    *is_fine = count >= SECONDS_BELOW;
    if (!*is_fine)
        count *= SECOND_MS;
    while (count >= SECONDS_BELOW * SECOND_MS)
        count /= SECOND_MS;
    *out_ms = (int64_t)count;
    return true;
}

static bool read_times(const struct params *params, struct envelope *envelope, struct err *err) {
    int64_t from_ms = TIME_NONE;
    bool is_fine = false;
    if (!read_time(params, "from", &from_ms, &is_fine, err) ||
        !read_time(params, "until", &envelope->time_ms, &is_fine, err))
        return false;
    if (from_ms != TIME_NONE && envelope->time_ms > from_ms)
        envelope->interval_ms = envelope->time_ms - from_ms;
    /* Pyroscope's own clients send what was allocated since their last upload. A file posted by hand, which names no
     * spy and counts in seconds, has the counters that its format defines. */
    envelope->differenced = is_fine || params_get(params, "spyName");
    return true;
}

static bool set_process(struct envelope *envelope, const char *client, const char *session, struct err *err) {
    SCOPED(buf_deinit) struct buf process = {0};
    buf_printf(&process, "%s", client);
    for (size_t i = 0; i < envelope->labels.len; i++)
        buf_printf(&process, "%c%s=%s", i ? ',' : '/', envelope->labels.at[i].key, envelope->labels.at[i].value);
    if (session)
        buf_printf(&process, "/%s", session);
    if (process.len > PROCESS_MAX_BYTES) {
        struct hash128 hash = hash128(process.data, process.len);
        process.len = 0;
        buf_printf(&process, "%s/%016" PRIx64 "%016" PRIx64, client, hash.high, hash.low);
    }
    envelope->inferred = !session;
    return buf_ok(&process, err) && envelope_set_sender(envelope, client, err) &&
           envelope_set_process(envelope, (const char *)process.data, err);
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* "app{key=value,...}", which this cuts up. */
static bool read_name(char *name, const struct pyroscope_sender *sender, struct envelope *envelope, struct err *err) {
    char *labels = strchrnul(name, '{'), *rest = NULL;
    if (*labels) {
        char *last = labels + strlen(labels) - 1;
        if (*last != '}')
            return err_set(err, ERR_USAGE, "the labels lack their closing brace");
        *labels++ = *last = 0;
    }
    const char *session = NULL;
    for (const char *label = strtok_r(labels, ",", &rest); label; label = strtok_r(NULL, ",", &rest)) {
        label += strspn(label, " ");
        if (starts_with(label, SESSION_LABEL "="))
            session = label + strlen(SESSION_LABEL "=");
        else if (!starts_with(label, RESERVED_PREFIX) && !envelope_add_label_text(envelope, label, err))
            return false;
    }
    return set_process(envelope, sender->address, session, err) &&
           tenant_set_service(envelope, sender->tenant, name, err);
}

bool pyroscope_read_url(const struct params *params, const struct pyroscope_sender *sender, struct envelope *out,
                        struct err *err) {
    const char *name = params_get(params, "name"), *format = params_get(params, "format");
    if (!name)
        return err_set(err, ERR_USAGE, "name the service: /ingest?name=SERVICE{KEY=VALUE,...}");
    if (format && *format && strcmp(format, "pprof") != 0)
        return err_set(err, ERR_UNSUPPORTED, "/ingest takes heap profiles in the format pprof, not \"%s\"", format);
    SCOPED(free_scoped) char *copy = strdup(name);
    if (!copy)
        return err_nomem(err);
    return (read_name(copy, sender, out, err) || err_prefix(err, "name")) && read_times(params, out, err);
}

/* NULL if it is absent or empty. */
static const char *find_label(const Push__V1__RawProfileSeries *series, const char *name) {
    for (size_t i = 0; i < series->n_labels; i++)
        if (strcmp(series->labels[i]->name, name) == 0 && series->labels[i]->value[0])
            return series->labels[i]->value;
    return NULL;
}

/* Alloy says whether it has taken differences. The SDKs always have, and do not say so. */
static bool has_differences(const Push__V1__RawProfileSeries *series, const struct pyroscope_sender *sender) {
    static const char *const sdk_labels[] = {SESSION_LABEL, "spy_name", "pyroscope_spy", "otel.scope.name"};
    const char *wants_differencing = find_label(series, "__delta__");
    if (wants_differencing)
        return strcmp(wants_differencing, "false") == 0;
    for (size_t i = 0; i < COUNT_OF(sdk_labels); i++)
        if (find_label(series, sdk_labels[i]))
            return true;
    return sender->user_agent && starts_with(sender->user_agent, "pyroscope-");
}

/* A scraped process is the same one whichever Alloy scrapes it, unless its address means something on one host only. */
static const char *find_origin(const Push__V1__RawProfileSeries *series, const struct pyroscope_sender *sender) {
    const char *instance = find_label(series, "instance");
    bool is_local = !instance || starts_with(instance, "localhost") || starts_with(instance, "127.") ||
                    starts_with(instance, "[::1]") || strlen(instance) > HOST_MAX_BYTES;
    return is_local ? sender->address : instance;
}

bool pyroscope_read_series(const Push__V1__RawProfileSeries *series, const struct pyroscope_sender *sender,
                           struct envelope *out, struct err *err) {
    const char *service = find_label(series, SERVICE_LABEL);
    for (size_t i = 0; i < series->n_labels; i++) {
        const Types__V1__LabelPair *label = series->labels[i];
        if (!starts_with(label->name, RESERVED_PREFIX) && strcmp(label->name, SERVICE_LABEL) != 0 &&
            !envelope_add_label(out, label->name, label->value, err))
            return false;
    }
    out->differenced = has_differences(series, sender);
    return set_process(out, find_origin(series, sender), find_label(series, SESSION_LABEL), err) &&
           tenant_set_service(out, sender->tenant, service ? service : "unspecified", err);
}
