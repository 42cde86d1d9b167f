#include "lib/select/groups.h"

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
        DB_INT(groups->by_host), DB_INT(process));
    if (!rows_need(&rows, "process", process))
        return false;
    buf_append(&groups->name, rows_text(&rows, 0), strlen(rows_text(&rows, 0)));
    return true;
}

bool groups_find(struct groups *groups, const struct scan *scan, const struct chunk *chunk, uint32_t *out,
                 struct err *err) {
    bool by_process = (groups->by_process || groups->by_host) && !(chunk->kind.flags & CHUNK_COARSE);
    int64_t owner = groups->keys ? chunk->kind.series : by_process ? chunk->process : 0;
    uint32_t id = key_set_find(&groups->owners, (uint64_t)owner);
    if (id != ID_NONE) {
        *out = groups->of_owner.at[id];
        return true;
    }
    groups->name.len = 0;
    if (owner &&
        !(groups->keys ? name_by_labels(groups, scan, owner, err) : name_by_process(groups, scan->db, owner, err)))
        return false;
    return buf_ok(&groups->name, err) &&
           string_set_add(&groups->names, buf_bytes(&groups->name).data, groups->name.len, out, err) &&
           (vec_push(&groups->of_owner, *out) || err_nomem(err)) &&
           key_set_add(&groups->owners, (uint64_t)owner, &id, err);
}
