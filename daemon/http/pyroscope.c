#include "daemon/http/pyroscope.h"

#include "lib/base/buf.h"
#include "lib/base/hash.h"

#include <inttypes.h>

/* Pyroscope's own labels, such as the Go client's __session_id__, which is new in every process. */
#define RESERVED_PREFIX "__"
#define SESSION_LABEL "__session_id__="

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

/* "app{key=value,...}", which this cuts up. */
static bool read_name(char *name, const char *client, struct envelope *envelope, struct err *err) {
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
        if (strncmp(label, SESSION_LABEL, strlen(SESSION_LABEL)) == 0)
            session = label + strlen(SESSION_LABEL);
        else if (strncmp(label, RESERVED_PREFIX, strlen(RESERVED_PREFIX)) != 0 &&
                 !envelope_add_label_text(envelope, label, err))
            return false;
    }
    return envelope_set_service(envelope, name, err) && set_process(envelope, client, session, err);
}

bool pyroscope_read_envelope(const struct params *params, const char *client, struct envelope *out, struct err *err) {
    const char *name = params_get(params, "name"), *format = params_get(params, "format");
    if (!name)
        return err_set(err, ERR_USAGE, "name the service: /ingest?name=SERVICE{KEY=VALUE,...}");
    if (format && *format && strcmp(format, "pprof") != 0)
        return err_set(err, ERR_UNSUPPORTED, "/ingest takes heap profiles in the format pprof, not \"%s\"", format);
    SCOPED(free_scoped) char *copy = strdup(name);
    if (!copy)
        return err_nomem(err);
    return (read_name(copy, client, out, err) || err_prefix(err, "name")) && read_times(params, out, err);
}
