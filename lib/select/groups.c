#include "lib/select/groups.h"

#define REST_NAME "\x01" /* no label and no process has a control character */

void groups_deinit(struct groups *groups) {
    string_set_deinit(&groups->names);
    key_set_deinit(&groups->owners);
    vec_deinit(&groups->of_owner);
    series_labels_deinit(&groups->labels);
    buf_deinit(&groups->name);
}

static bool name_by_labels(struct groups *groups, const struct scan *scan, int64_t series, struct err *err) {
    if (!series_read(scan->db, series, &groups->labels, err))
        return false;
    for (const char *keys = groups->keys;; keys++) {
        char key[LABEL_KEY_MAX_BYTES + 2];
        size_t len = MIN(strcspn(keys, ","), sizeof key - 1);
        memcpy(key, keys, len);
        key[len] = '\0';
        const char *value = label_value(scan->service.name, groups->labels.at, groups->labels.len, key);
        buf_append(&groups->name, value, strlen(value));
        if (!*(keys += strcspn(keys, ",")))
            return true;
        buf_u8(&groups->name, '\n');
    }
}

/* A process that has not stated its host has it at the start of its name, if at all. */
static bool name_by_process(struct groups *groups, struct db *db, int64_t process, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(
        db, err, "SELECT iif(?, ifnull(host, substr(name, 1, instr(name, '/') - 1)), name) FROM process WHERE id = ?",
        DB_INT(groups->grouping == GROUP_BY_HOST), DB_INT(process));
    if (!rows_need(&rows, "process", process))
        return false;
    buf_append(&groups->name, rows_text(&rows, 0), strlen(rows_text(&rows, 0)));
    return true;
}

bool groups_add(struct groups *groups, const char *name, uint32_t *out, struct err *err) {
    if (groups->kept && string_set_find(groups->kept, name, strlen(name)) == ID_NONE)
        name = REST_NAME;
    return string_set_add(&groups->names, name, strlen(name), out, err);
}

const char *groups_name(const struct groups *groups, uint32_t group) {
    const char *name = groups->names.items.at[group].text;
    return groups->kept && strcmp(name, REST_NAME) == 0 ? NULL : name;
}

bool groups_find(struct groups *groups, const struct scan *scan, const struct chunk *chunk, uint32_t *out,
                 struct err *err) {
    bool by_labels = groups->grouping == GROUP_BY_LABELS;
    bool by_process = groups->grouping > GROUP_BY_LABELS && !(chunk->kind.flags & CHUNK_COARSE);
    int64_t owner = by_labels ? chunk->kind.series : by_process ? chunk->process : 0;
    uint32_t id;
    if (!key_set_add(&groups->owners, (uint64_t)owner, &id, err))
        return false;
    if (id < groups->of_owner.len) {
        *out = groups->of_owner.at[id];
        return true;
    }
    groups->name.len = 0;
    if (owner &&
        !(by_labels ? name_by_labels(groups, scan, owner, err) : name_by_process(groups, scan->db, owner, err)))
        return false;
    buf_u8(&groups->name, '\0');
    return buf_ok(&groups->name, err) && groups_add(groups, (const char *)groups->name.data, out, err) &&
           (vec_push(&groups->of_owner, *out) || err_nomem(err));
}
