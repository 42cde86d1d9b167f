#include "lib/store/bundle.h"

enum { HALF_BITS = 64, SERIES_SHIFT = 24 };
_Static_assert((uint64_t)SOURCE_COUNT << STORED_FIELD_COUNT <= 1 << SERIES_SHIFT,
               "a key has room for source and fields");

/* Above any time at which a report can end, and so low that sums of times do not overflow. */
#define STORED_TIME_MAX_MS (4 * TIME_MAX_MS)

void bundle_room_deinit(struct bundle_room *room) {
    vec_deinit(&room->processes);
    vec_deinit(&room->stands);
}

void bundler_deinit(struct bundler *bundler) {
    for (size_t i = 0; i < bundler->joined.len; i++)
        bundle_room_deinit(&bundler->joined.at[i].room);
    vec_deinit(&bundler->joined);
    key_set_deinit(&bundler->keys);
}

static uint64_t key_of(const struct bundle *bundle) {
    return (uint64_t)bundle->series << SERIES_SHIFT | (uint64_t)bundle->source << STORED_FIELD_COUNT | bundle->fields;
}

/* What reaches past the cell keeps its totals, since it may belong to another step of a chart. */
static bool join_stand(struct joined_bundle *joined, struct stand stand, int64_t cell_end_ms) {
    struct stand inside = {.from_ms = stand.from_ms, .end_ms = MIN(stand.end_ms, cell_end_ms)};
    if (inside.from_ms < inside.end_ms) {
        for (size_t i = 0; i < INUSE_FIELD_COUNT; i++)
            joined->bundle.weighted[i] += (uint128_t)stand.inuse[i] * (uint64_t)(inside.end_ms - inside.from_ms);
        if (!vec_push(&joined->room.stands, inside))
            return false;
        stand.from_ms = inside.end_ms;
    }
    return stand.from_ms >= stand.end_ms || vec_push(&joined->room.stands, stand);
}

static void join_numbers(struct bundle *joined, const struct bundle *bundle) {
    joined->coarse |= bundle->coarse;
    joined->reach_ms = MAX(joined->reach_ms, bundle->reach_ms);
    joined->stood_ms = add_saturating(joined->stood_ms, bundle->stood_ms);
    for (size_t i = 0; i < INUSE_FIELD_COUNT; i++)
        joined->weighted[i] += bundle->weighted[i];
    if (!bundle->dumps)
        return;
    joined->first_ms = joined->dumps ? MIN(joined->first_ms, bundle->first_ms) : bundle->first_ms;
    joined->last_ms = MAX(joined->last_ms, bundle->last_ms);
    joined->dumps += bundle->dumps;
    FOR_EACH_FIELD (field, bundle->fields & FIELDS_TOTALED & ~FIELDS_INUSE)
        joined->counted.of[field] = add_saturating(joined->counted.of[field], bundle->counted.of[field]);
}

bool bundler_add(struct bundler *bundler, const struct bundle *bundle, struct err *err) {
    struct bundle empty = {.series = bundle->series, .source = bundle->source, .fields = bundle->fields};
    uint32_t id;
    if (!key_set_add(&bundler->keys, key_of(bundle), &id, err))
        return false;
    if (id == bundler->joined.len && !vec_push(&bundler->joined, (struct joined_bundle){.bundle = empty}))
        return err_nomem(err);
    struct joined_bundle *joined = &bundler->joined.at[id];
    bundler->reach_ms = MAX(bundler->reach_ms, bundle->reach_ms);
    join_numbers(&joined->bundle, bundle);
    for (size_t i = 0; i < bundle->process_count; i++)
        if (!vec_push(&joined->room.processes, bundle->processes[i]))
            return err_nomem(err);
    for (size_t i = 0; i < bundle->stand_count; i++)
        if (!join_stand(joined, bundle->stands[i], bundler->end_ms))
            return err_nomem(err);
    return true;
}

static int compare_ids(const void *left, const void *right) {
    return ORDER(*(const int64_t *)left, *(const int64_t *)right);
}

static void encode_processes(struct bundle_room *room, struct buf *out) {
    int64_t *ids = room->processes.at;
    size_t count = 0;
    sort_unless_sorted(ids, room->processes.len, sizeof *ids, compare_ids);
    for (size_t i = 0; i < room->processes.len; i++)
        if (!count || ids[i] != ids[count - 1])
            ids[count++] = ids[i];
    buf_varint(out, count);
    for (size_t i = 0; i < count; i++)
        buf_varint(out, (uint64_t)ids[i] - (uint64_t)(i ? ids[i - 1] : 0));
}

/* Those without totals come first. */
static int compare_stands(const void *left, const void *right) {
    const struct stand *a = left;
    const struct stand *b = right;
    for (size_t i = 0; i < INUSE_FIELD_COUNT; i++)
        if (a->inuse[i] != b->inuse[i])
            return ORDER(a->inuse[i], b->inuse[i]);
    return a->from_ms != b->from_ms ? ORDER(a->from_ms, b->from_ms) : ORDER(a->end_ms, b->end_ms);
}

static bool has_totals(const struct stand *stand) {
    return stand->inuse[0] || stand->inuse[1];
}

/* Of stands without totals only the union matters. */
static void encode_stands(struct bundle_room *room, struct buf *out) {
    struct stand *stands = room->stands.at;
    size_t count = 0;
    sort_unless_sorted(stands, room->stands.len, sizeof *stands, compare_stands);
    for (size_t i = 0; i < room->stands.len; i++) {
        if (count && !has_totals(&stands[i]) && stands[i].from_ms <= stands[count - 1].end_ms)
            stands[count - 1].end_ms = MAX(stands[count - 1].end_ms, stands[i].end_ms);
        else
            stands[count++] = stands[i];
    }
    buf_varint(out, count);
    for (const struct stand *stand = stands; count-- > 0; stand++) {
        buf_varint(out, (uint64_t)stand->from_ms);
        buf_varint(out, (uint64_t)(stand->end_ms - stand->from_ms));
        for (size_t i = 0; i < INUSE_FIELD_COUNT; i++)
            buf_varint(out, stand->inuse[i]);
    }
}

static void encode_numbers(const struct bundle *bundle, struct buf *out) {
    buf_varint(out, (uint64_t)bundle->series);
    buf_varint(out, bundle->source);
    buf_varint(out, bundle->fields);
    buf_varint(out, bundle->coarse);
    buf_varint(out, (uint64_t)bundle->reach_ms);
    buf_varint(out, (uint64_t)bundle->first_ms);
    buf_varint(out, (uint64_t)bundle->last_ms);
    buf_varint(out, bundle->dumps);
    buf_varint(out, bundle->stood_ms);
    FOR_EACH_FIELD (field, bundle->fields & FIELDS_TOTALED & ~FIELDS_INUSE)
        buf_varint(out, bundle->counted.of[field]);
    for (size_t i = 0; i < INUSE_FIELD_COUNT; i++) {
        buf_varint(out, (uint64_t)bundle->weighted[i]);
        buf_varint(out, (uint64_t)(bundle->weighted[i] >> HALF_BITS));
    }
}

static int compare_joined(const void *left, const void *right) {
    return ORDER(key_of(&((const struct joined_bundle *)left)->bundle),
                 key_of(&((const struct joined_bundle *)right)->bundle));
}

void bundler_encode(struct bundler *bundler, struct buf *out) {
    sort_unless_sorted(bundler->joined.at, bundler->joined.len, sizeof *bundler->joined.at, compare_joined);
    for (size_t i = 0; i < bundler->joined.len; i++) {
        encode_numbers(&bundler->joined.at[i].bundle, out);
        encode_processes(&bundler->joined.at[i].room, out);
        encode_stands(&bundler->joined.at[i].room, out);
    }
}

static bool decode_numbers(struct cursor *c, struct bundle *out, struct err *err) {
    int64_t source;
    int64_t fields;
    int64_t coarse;
    if (!stored_int_take(c, INT64_MAX, &out->series, err) || !stored_int_take(c, SOURCE_COUNT - 1, &source, err) ||
        !stored_int_take(c, FIELDS_STORED, &fields, err) || !stored_int_take(c, true, &coarse, err) ||
        !stored_int_take(c, STORED_TIME_MAX_MS, &out->reach_ms, err) ||
        !stored_int_take(c, TIME_MAX_MS, &out->first_ms, err) || !stored_int_take(c, TIME_MAX_MS, &out->last_ms, err) ||
        !stored_u64_take(c, &out->dumps, err) || !stored_u64_take(c, &out->stood_ms, err))
        return false;
    out->source = (enum source)source;
    out->fields = (field_set)fields;
    out->coarse = coarse;
    FOR_EACH_FIELD (field, out->fields & FIELDS_TOTALED & ~FIELDS_INUSE)
        if (!stored_u64_take(c, &out->counted.of[field], err))
            return false;
    for (size_t i = 0; i < INUSE_FIELD_COUNT; i++) {
        uint64_t low;
        uint64_t high;
        if (!stored_u64_take(c, &low, err) || !stored_u64_take(c, &high, err))
            return false;
        out->weighted[i] = (uint128_t)high << HALF_BITS | low;
    }
    return true;
}

static bool decode_processes(struct cursor *c, struct bundle_room *room, struct err *err) {
    uint64_t count;
    room->processes.len = 0;
    if (!stored_u64_take(c, &count, err))
        return false;
    for (uint64_t id = 0, step; count > 0; count--) {
        if (!stored_u64_take(c, &step, err))
            return false;
        id += step;
        if (!vec_push(&room->processes, (int64_t)id))
            return err_nomem(err);
    }
    return true;
}

static bool decode_stands(struct cursor *c, struct bundle_room *room, struct err *err) {
    uint64_t count;
    room->stands.len = 0;
    if (!stored_u64_take(c, &count, err))
        return false;
    for (; count > 0; count--) {
        struct stand stand;
        int64_t length_ms;
        if (!stored_int_take(c, STORED_TIME_MAX_MS, &stand.from_ms, err) ||
            !stored_int_take(c, STORED_TIME_MAX_MS, &length_ms, err))
            return false;
        stand.end_ms = stand.from_ms + length_ms;
        for (size_t i = 0; i < INUSE_FIELD_COUNT; i++)
            if (!stored_u64_take(c, &stand.inuse[i], err))
                return false;
        if (!vec_push(&room->stands, stand))
            return err_nomem(err);
    }
    return true;
}

bool bundle_decode_next(struct cursor *c, struct bundle_room *room, struct bundle *out, struct err *err) {
    *out = (struct bundle){0};
    if (!decode_numbers(c, out, err) || !decode_processes(c, room, err) || !decode_stands(c, room, err))
        return false;
    out->processes = room->processes.at;
    out->process_count = room->processes.len;
    out->stands = room->stands.at;
    out->stand_count = room->stands.len;
    return true;
}
