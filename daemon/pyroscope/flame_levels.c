#include "daemon/pyroscope/flame_levels.h"

#include "daemon/pyroscope/querier.h"

#include <sys/param.h>

enum { LEFT, RIGHT, SIDES };

/* A plain graph has only the right side. */
static const char *const total_members[SIDES] = {"base", "value"}, *const self_members[SIDES] = {"base_self", "self"};

struct level_box {
    uint32_t name, depth;
    int64_t start[SIDES], total[SIDES], self[SIDES];
    int64_t free_from[SIDES]; /* where its next child starts */
};

struct flame_levels {
    VEC(struct level_box) boxes;
    struct string_set names;
};

static void levels_deinit(struct flame_levels *levels) {
    vec_deinit(&levels->boxes);
    string_set_deinit(&levels->names);
}

static bool add_box(struct flame_levels *levels, struct level_box box, struct level_box *parent, const char *name,
                    struct err *err) {
    box.depth = parent ? parent->depth + 1 : 0;
    for (int side = 0; side < SIDES; side++) {
        box.start[side] = parent ? parent->free_from[side] : 0;
        box.free_from[side] = box.start[side] + box.self[side];
        if (parent)
            parent->free_from[side] += box.total[side];
    }
    return string_set_add(&levels->names, name, strlen(name), &box.name, err) &&
           (vec_push(&levels->boxes, box) || err_nomem(err));
}

static bool add_nodes(struct flame_levels *levels, const json_t *answer, struct err *err) {
    const json_t *nodes = json_object_get(answer, "nodes"), *frames = json_object_get(answer, "frames");
    const json_t *root = json_array_get(nodes, 0);
    if (json_number_at(root, total_members[LEFT]) + json_number_at(root, total_members[RIGHT]) >= (double)INT64_MAX / 2)
        return err_set(err, ERR_LIMIT, "the total is too large for Pyroscope's 64-bit numbers");
    for (size_t i = 0; i == 0 || i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i), *frame = json_array_get(frames, json_u64_at(node, "frame"));
        struct level_box box = {0};
        for (int side = 0; side < SIDES; side++) {
            box.total[side] = (int64_t)json_u64_at(node, total_members[side]);
            box.self[side] = (int64_t)json_u64_at(node, self_members[side]);
        }
        if (!add_box(levels, box, i ? &levels->boxes.at[json_u64_at(node, "parent")] : NULL,
                     i ? json_text_at(frame, "function") : "total", err))
            return false;
    }
    return true;
}

/* Grafana's table of functions adds up the self values, so what lies in boxes that were left out needs one. */
static bool add_others(struct flame_levels *levels, struct err *err) {
    for (size_t i = 0, count = levels->boxes.len; i < count; i++) {
        struct level_box *parent = &levels->boxes.at[i], other = {0};
        for (int side = 0; side < SIDES; side++)
            other.total[side] = other.self[side] = parent->start[side] + parent->total[side] - parent->free_from[side];
        if ((other.total[LEFT] || other.total[RIGHT]) && !add_box(levels, other, parent, "other", err))
            return false;
    }
    return true;
}

static int compare_boxes(const void *a_box, const void *b_box) {
    const struct level_box *a = a_box, *b = b_box;
    int64_t a_start = a->start[LEFT] + a->start[RIGHT], b_start = b->start[LEFT] + b->start[RIGHT];
    return a->depth != b->depth ? (a->depth > b->depth) - (a->depth < b->depth)
                                : (a_start > b_start) - (a_start < b_start);
}

/* A FlameGraphDiff without its ticks is a FlameGraph too. */
static bool write_level(const struct level_box *boxes, size_t count, int first_side, struct buf *out, struct err *err) {
    SCOPED(free_scoped) int64_t *values = calloc(count, sizeof(int64_t[(3 * SIDES) + 1]));
    if (!values)
        return err_nomem(err);
    Querier__V1__Level level = QUERIER__V1__LEVEL__INIT;
    level.values = values;
    for (size_t i = 0; i < count; i++) {
        for (int side = first_side; side < SIDES; side++) {
            int64_t previous_end = i ? boxes[i - 1].start[side] + boxes[i - 1].total[side] : 0;
            values[level.n_values++] = boxes[i].start[side] - previous_end;
            values[level.n_values++] = boxes[i].total[side];
            values[level.n_values++] = boxes[i].self[side];
        }
        values[level.n_values++] = boxes[i].name;
    }
    Querier__V1__FlameGraphDiff part = QUERIER__V1__FLAME_GRAPH_DIFF__INIT;
    part.n_levels = 1;
    part.levels = (Querier__V1__Level *[]){&level};
    querier_append(out, &part.base);
    return true;
}

static void write_names_and_totals(const struct flame_levels *levels, bool is_diff, struct buf *out) {
    Querier__V1__FlameGraphDiff part = QUERIER__V1__FLAME_GRAPH_DIFF__INIT;
    part.n_names = 1;
    for (size_t i = 0; i < levels->names.items.len; i++) {
        part.names = (char *[]){(char *)levels->names.items.at[i].text};
        querier_append(out, &part.base);
    }
    const struct level_box *root = levels->boxes.at;
    part.n_names = 0;
    part.total = root->total[LEFT] + root->total[RIGHT];
    part.leftticks = root->total[LEFT];
    part.rightticks = is_diff ? root->total[RIGHT] : 0;
    for (const struct level_box *box = root; box < root + levels->boxes.len; box++)
        part.max_self = MAX(part.max_self, MAX(box->self[LEFT], box->self[RIGHT]));
    querier_append(out, &part.base);
}

bool flame_levels_write(const json_t *answer, bool is_diff, struct buf *out, struct err *err) {
    SCOPED(levels_deinit) struct flame_levels levels = {0};
    if (!add_nodes(&levels, answer, err) || !add_others(&levels, err))
        return false;
    const struct level_box *boxes = levels.boxes.at;
    qsort(levels.boxes.at, levels.boxes.len, sizeof *boxes, compare_boxes);
    write_names_and_totals(&levels, is_diff, out);
    for (size_t start = 0, end = 0; start < levels.boxes.len; start = end) {
        while (end < levels.boxes.len && boxes[end].depth == boxes[start].depth)
            end++;
        if (!write_level(boxes + start, end - start, is_diff ? LEFT : RIGHT, out, err))
            return false;
    }
    return true;
}
