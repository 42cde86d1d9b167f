#include "lib/store/report.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/param.h>

struct bytes totals_encode(const struct totals *totals, struct totals_room *room) {
    uint8_t *end = room->bytes;
    for (size_t i = 0; i < COUNT_OF(totals->of); i++)
        end = varint_put(end, totals->of[i]);
    return (struct bytes){room->bytes, (size_t)(end - room->bytes)};
}

bool totals_decode(struct bytes stored, struct totals *out, struct err *err) {
    struct cursor c = cursor_over(stored);
    for (size_t i = 0; i < COUNT_OF(out->of); i++)
        if (!cursor_varint(&c, "total", &out->of[i], err))
            return err_damaged(err, "a profile's totals cannot be decoded");
    return true;
}

/* Bytes, because an unsampled count of objects can fall when a large one joins small ones. */
uint64_t totals_progress(const struct totals *totals, field_set fields) {
    return totals->of[fields & FIELD_BIT(FIELD_ALLOC_BYTES) ? FIELD_ALLOC_BYTES : FIELD_ALLOC_OBJECTS];
}

void place_append(struct place *place, uint64_t number) {
    uint8_t len = number ? (uint8_t)(sizeof number - ((size_t)__builtin_clzll(number) / CHAR_BIT)) : 0;
    place->bytes[place->len++] = len;
    while (len-- > 0)
        place->bytes[place->len++] = (uint8_t)(number >> (len * CHAR_BIT));
}

struct place place_read(const struct rows *rows, int column) {
    struct place place = {.rank = rows_int(rows, column)};
    struct bytes stored = rows_blob(rows, column + 1);
    place.len = (uint8_t)MIN(stored.len, sizeof place.bytes);
    memcpy(place.bytes, stored.data, place.len);
    return place;
}

int place_compare(const struct place *a, const struct place *b) {
    return memcmp(a->bytes, b->bytes, sizeof a->bytes);
}

void labels_encode(const struct label *labels, size_t count, struct buf *out) {
    for (size_t i = 0; i < count; i++) {
        buf_append(out, labels[i].key, strlen(labels[i].key) + 1);
        buf_append(out, labels[i].value, strlen(labels[i].value) + 1);
    }
}

bool labels_decode(struct bytes stored, struct label labels[static LABELS_MAX], size_t *count, struct err *err) {
    struct cursor c = cursor_over(stored);
    for (*count = 0; cursor_left(&c); ++*count)
        if (*count == LABELS_MAX || !stored_text_take(&c, &labels[*count].key) ||
            !stored_text_take(&c, &labels[*count].value))
            return err_damaged(err, "a set of labels cannot be decoded");
    return true;
}

static bool open_block(struct db *db, int64_t profile, field_set fields, struct block *block, struct err *err) {
    SCOPED(rows_end) struct rows rows = db_rows(db, err, "SELECT data FROM block WHERE id = ?", DB_INT(profile));
    return db_go_on(db, err) && rows_need(&rows, "the block of profile", profile) &&
           (block_open(block, rows_blob(&rows, 0), fields, err) || err_prefix(err, "profile %" PRId64, profile));
}

bool report_open_counted(struct db *db, int64_t profile, int64_t base, field_set fields, struct block *block,
                         struct block *of_base, struct err *err) {
    return open_block(db, profile, fields, block, err) &&
           (!base ||
            (open_block(db, base, fields & FIELDS_TOTALED, of_base, err) && block_read(of_base, SIZE_MAX, err)));
}

bool report_read_counted(struct db *db, int64_t profile, int64_t base, field_set fields, struct block *block,
                         struct block *scratch, struct err *err) {
    if (!report_open_counted(db, profile, base, fields, block, scratch, err) || !block_read(block, SIZE_MAX, err))
        return false;
    if (base)
        block_subtract(block, scratch);
    return true;
}
