#include "lib/profile/envelope.h"

#include "lib/base/command_line.h"

enum { MAPPED_FILES_MAX = 8192 };

void envelope_deinit(struct envelope *envelope) {
    vec_deinit(&envelope->labels);
    vec_deinit(&envelope->mapped_files);
    string_set_deinit(&envelope->strings);
}

bool envelope_copy(struct envelope *out, const struct envelope *from, struct err *err) {
    *out = *from;
    out->labels = (typeof(out->labels)){0};
    out->mapped_files = (typeof(out->mapped_files)){0};
    out->strings = (struct string_set){0};
    bool ok =
        string_set_keep(&out->strings, &out->service, err) && string_set_keep(&out->strings, &out->process, err) &&
        string_set_keep(&out->strings, &out->file_name, err) && string_set_keep(&out->strings, &out->facts.host, err) &&
        string_set_keep(&out->strings, &out->facts.command, err) && string_set_keep(&out->strings, &out->sender, err);
    for (size_t i = 0; ok && i < from->labels.len; i++)
        ok = envelope_add_label(out, from->labels.at[i].key, from->labels.at[i].value, err);
    for (size_t i = 0; ok && i < from->mapped_files.len; i++)
        ok = envelope_add_mapped_file(out, from->mapped_files.at[i].path, &from->mapped_files.at[i].build_id, err);
    return ok;
}

static bool set_text(struct envelope *envelope, const char **member, const char *text, struct err *err) {
    if (!string_set_keep(&envelope->strings, &text, err))
        return false;
    *member = text;
    return true;
}

bool envelope_set_service(struct envelope *envelope, const char *service, struct err *err) {
    return service_check(service, err) && set_text(envelope, &envelope->service, service, err);
}

bool envelope_set_process(struct envelope *envelope, const char *process, struct err *err) {
    return name_check("process", process, PROCESS_MAX_BYTES, err) &&
           set_text(envelope, &envelope->process, process, err);
}

bool envelope_set_sender(struct envelope *envelope, const char *sender, struct err *err) {
    return name_check("sender", sender, HOST_MAX_BYTES, err) && set_text(envelope, &envelope->sender, sender, err);
}

bool envelope_set_file_name(struct envelope *envelope, const char *file_name, struct err *err) {
    return set_text(envelope, &envelope->file_name, file_name, err);
}

bool envelope_set_host(struct envelope *envelope, const char *host, struct err *err) {
    return name_check("host", host, HOST_MAX_BYTES, err) && set_text(envelope, &envelope->facts.host, host, err);
}

bool envelope_set_command(struct envelope *envelope, const char *command, struct err *err) {
    char shown[COMMAND_MAX_BYTES + 1];
    command_line_show((struct bytes){(const uint8_t *)command, strnlen(command, COMMAND_READ_BYTES)}, shown);
    return set_text(envelope, &envelope->facts.command, shown, err);
}

bool envelope_add_label(struct envelope *envelope, const char *key, const char *value, struct err *err) {
    if (!label_check((struct label){key, value}, err))
        return false;
    if (!value[0])
        return true;
    size_t at = 0;
    while (at < envelope->labels.len && strcmp(envelope->labels.at[at].key, key) < 0)
        at++;
    if (at < envelope->labels.len && strcmp(envelope->labels.at[at].key, key) == 0)
        return strcmp(envelope->labels.at[at].value, value) == 0 ||
               err_set(err, ERR_USAGE, "the label %s is given twice, with different values", key);
    if (envelope->labels.len == LABELS_MAX)
        return err_set(err, ERR_LIMIT, "there are more labels than the limit of %d", LABELS_MAX);
    if (!string_set_keep(&envelope->strings, &key, err) || !string_set_keep(&envelope->strings, &value, err) ||
        !vec_reserve(&envelope->labels, 1))
        return err_nomem(err);
    struct label *label = &envelope->labels.at[at];
    memmove(label + 1, label, (envelope->labels.len++ - at) * sizeof *label);
    *label = (struct label){key, value};
    return true;
}

bool envelope_add_label_text(struct envelope *envelope, const char *text, struct err *err) {
    SCOPED(free_scoped) char *key = strdup(text);
    if (!key)
        return err_nomem(err);
    char *equals = strchr(key, '=');
    if (!equals)
        return err_set(err, ERR_USAGE, "the label \"%.80s\" is not KEY=VALUE", text);
    *equals = '\0';
    return envelope_add_label(envelope, text_trim(key), text_trim(equals + 1), err);
}

bool envelope_add_mapped_file(struct envelope *envelope, const char *path, const struct build_id *build_id,
                              struct err *err) {
    if (envelope->mapped_files.len == MAPPED_FILES_MAX)
        return err_set(err, ERR_LIMIT, "there are more mapped files than the limit of %d", MAPPED_FILES_MAX);
    return string_set_keep(&envelope->strings, &path, err) &&
           (vec_push(&envelope->mapped_files, (struct mapped_file){path, *build_id}) || err_nomem(err));
}
