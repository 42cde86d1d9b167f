/* Grows the graph from its root. A box owns a run of the stacks, which is dealt out among its children, so the work
 * ends where the boxes get too narrow and the whole tree is never built. */
#include "lib/analysis/flame.h"

#include "lib/analysis/paths.h"
#include "lib/base/cancel.h"
#include "lib/base/text.h"

#include <inttypes.h>
#include <math.h>

struct box {
    uint32_t parent, place; /* ID_NONE for the root */
    uint64_t id;            /* a hash of the names on the way to it */
    size_t depth;           /* how many of those there are */
    size_t first, count;    /* its run of layout.order */
    uint64_t amounts[FLAME_SIDES], self[FLAME_SIDES];
};

/* A box's stacks lie all over memory, so each is fetched this many turns early. */
enum { LOOKAHEAD = 12 };

/* The stacks of one box that go on through one place. */
struct box_sum {
    uint64_t amounts[FLAME_SIDES];
    size_t count;
    uint32_t child; /* the box that takes them, or ID_NONE */
};

struct flame_layout {
    const struct flame *flame;
    const struct flame_options *options;
    struct flame_stack *order, *dealt;
    uint32_t *next;          /* beside order: each stack's place after the current box, or ID_NONE */
    uint32_t *ranks;         /* by string id, in alphabetical order */
    uint64_t *hashes;        /* by string id */
    struct box_sum *tallies; /* by place id; zeroed between boxes */
    VEC(uint32_t) touched;   /* the places whose tallies are in use */
    VEC(uint64_t) way;       /* the ids from below the root to the zoomed box */
    VEC(struct box) boxes;   /* parents first, and siblings in alphabetical order */
    VEC(uint32_t) waiting;   /* boxes whose children are still to be found */
    uint32_t zoomed;
    double min_share;
};

static void layout_deinit(struct flame_layout *layout) {
    free(layout->order);
    free(layout->dealt);
    free(layout->next);
    free(layout->ranks);
    free(layout->hashes);
    free(layout->tallies);
    vec_deinit(&layout->touched);
    vec_deinit(&layout->way);
    vec_deinit(&layout->boxes);
    vec_deinit(&layout->waiting);
}

static int compare_strings(uint32_t a, uint32_t b, const void *flame) {
    return strcmp(flame_string(flame, a), flame_string(flame, b));
}

static bool layout_prepare(struct flame_layout *layout, struct err *err) {
    const struct flame *flame = layout->flame;
    size_t strings = flame->strings.items.len, places = flame->places.items.len;
    layout->order = calloc(flame->stacks.len + 1, sizeof *layout->order);
    layout->dealt = calloc(flame->stacks.len + 1, sizeof *layout->dealt);
    layout->next = calloc(flame->stacks.len + 1, sizeof *layout->next);
    layout->hashes = calloc(strings + 1, sizeof *layout->hashes);
    layout->tallies = calloc(places + 1, sizeof *layout->tallies);
    if (!layout->order || !layout->dealt || !layout->next || !layout->hashes || !layout->tallies ||
        !vec_reserve(&layout->touched, places + 1))
        return err_nomem(err);
    for (size_t id = 0; id < strings; id++)
        layout->hashes[id] = hash64(flame->strings.items.at[id].text, flame->strings.items.at[id].len, 0);
    SCOPED(free_scoped) uint32_t *sorted = NULL;
    return ids_sort(strings, compare_strings, flame, &sorted, err) && ids_rank(sorted, strings, &layout->ranks, err);
}

static const uint32_t *step_at(const struct flame_layout *layout, const struct flame_stack *stack, size_t depth) {
    return &layout->flame->steps.at[stack->start + (layout->options->inverted ? depth : stack->depth - 1 - depth)];
}

static uint64_t child_id(const struct flame_layout *layout, uint64_t parent_id, uint32_t place) {
    return hash_integer(parent_id ^ layout->hashes[flame_place(layout->flame, place)->function]);
}

/* The way stays empty if no stack passes through that box. */
static bool find_way(struct flame_layout *layout, struct err *err) {
    for (size_t i = 0; layout->options->zoom && i < layout->flame->stacks.len; i++) {
        const struct flame_stack *stack = &layout->flame->stacks.at[i];
        if (!vec_reserve(&layout->way, stack->depth))
            return err_nomem(err);
        uint64_t id = 0;
        for (size_t depth = 0; depth < stack->depth; depth++) {
            layout->way.at[depth] = id = child_id(layout, id, *step_at(layout, stack, depth));
            if (id == layout->options->zoom) {
                layout->way.len = depth + 1;
                return true;
            }
        }
    }
    return true;
}

static void amounts_add(uint64_t total[static FLAME_SIDES], const uint64_t part[static FLAME_SIDES]) {
    for (int side = 0; side < FLAME_SIDES; side++)
        total[side] = add_saturating(total[side], part[side]);
}

static double scaled(const struct flame_layout *layout, const uint64_t amounts[static FLAME_SIDES],
                     enum flame_side side) {
    double divisor = layout->options->divisors[side];
    return (double)amounts[side] / (divisor > 0 ? divisor : 1);
}

static double width_of(const struct flame_layout *layout, const uint64_t amounts[static FLAME_SIDES]) {
    return scaled(layout, amounts, FLAME_VALUE) +
           (layout->options->kind == FLAME_DIFF ? scaled(layout, amounts, FLAME_SECOND) : 0);
}

static void tally_places(struct flame_layout *layout, struct box *box) {
    layout->touched.len = 0;
    for (size_t i = box->first, end = box->first + box->count; i < end; i++) {
        const struct flame_stack *stack = &layout->order[i];
        if (i + LOOKAHEAD < end && box->depth < stack[LOOKAHEAD].depth)
            __builtin_prefetch(step_at(layout, &stack[LOOKAHEAD], box->depth));
        uint32_t place = layout->next[i] = box->depth < stack->depth ? *step_at(layout, stack, box->depth) : ID_NONE;
        if (place != ID_NONE && layout->tallies[place].count++ == 0)
            layout->touched.at[layout->touched.len++] = place;
        amounts_add(place == ID_NONE ? box->self : layout->tallies[place].amounts, stack->amounts);
    }
}

/* By function, and the widest of each first, as it stands for the others. */
static int compare_places(const void *a_id, const void *b_id, void *context) {
    const struct flame_layout *layout = context;
    const uint32_t ids[] = {*(const uint32_t *)a_id, *(const uint32_t *)b_id};
    const struct flame_place *a = flame_place(layout->flame, ids[0]), *b = flame_place(layout->flame, ids[1]);
    const double keys[][2] = {
        {layout->ranks[a->function], layout->ranks[b->function]},
        {-width_of(layout, layout->tallies[ids[0]].amounts), -width_of(layout, layout->tallies[ids[1]].amounts)},
        {layout->ranks[a->file], layout->ranks[b->file]},
        {a->line, b->line},
        {a->inlined, b->inlined},
        {layout->ranks[a->module], layout->ranks[b->module]},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

static bool is_shown(const struct flame_layout *layout, const struct box *box) {
    if (box->depth <= layout->way.len)
        return box->id == layout->way.at[box->depth - 1];
    return width_of(layout, box->amounts) >=
           layout->min_share * width_of(layout, layout->boxes.at[layout->zoomed].amounts);
}

/* Makes one box of each function among the touched places. A box's run is empty until deal_stacks() fills it. */
static bool add_children(struct flame_layout *layout, uint32_t parent_index, struct err *err) {
    const struct box parent = layout->boxes.at[parent_index];
    const uint32_t *places = layout->touched.at;
    size_t first = parent.first;
    for (size_t start = 0, end = 0; start < layout->touched.len; start = end) {
        struct box child = {.parent = parent_index, .place = places[start], .depth = parent.depth + 1, .first = first};
        child.id = child_id(layout, parent.id, child.place);
        uint32_t function = flame_place(layout->flame, child.place)->function;
        size_t count = 0;
        for (; end < layout->touched.len && flame_place(layout->flame, places[end])->function == function; end++) {
            amounts_add(child.amounts, layout->tallies[places[end]].amounts);
            count += layout->tallies[places[end]].count;
        }
        bool shown = is_shown(layout, &child);
        for (size_t i = start; i < end; i++)
            layout->tallies[places[i]] = (struct box_sum){.child = shown ? (uint32_t)layout->boxes.len : ID_NONE};
        if (shown && !(vec_push(&layout->waiting, (uint32_t)layout->boxes.len) && vec_push(&layout->boxes, child)))
            return err_nomem(err);
        first += shown ? count : 0;
    }
    return true;
}

static void deal_stacks(struct flame_layout *layout, const struct box *parent) {
    size_t kept = 0;
    for (size_t i = parent->first; i < parent->first + parent->count; i++) {
        uint32_t child = layout->next[i] == ID_NONE ? ID_NONE : layout->tallies[layout->next[i]].child;
        if (child == ID_NONE)
            continue;
        struct box *box = &layout->boxes.at[child];
        layout->dealt[box->first + box->count++] = layout->order[i];
        kept++;
    }
    memcpy(layout->order + parent->first, layout->dealt + parent->first, kept * sizeof *layout->order);
}

/* Goes depth first, which keeps a branch's stacks in the cache. Stops early once there are too many boxes below the
 * zoomed one. */
static bool grow(struct flame_layout *layout, bool *fits, struct err *err) {
    struct box root = {.parent = ID_NONE, .place = ID_NONE, .count = layout->flame->stacks.len};
    for (uint32_t id = 0; id < root.count; id++) {
        layout->order[id] = layout->flame->stacks.at[id];
        amounts_add(root.amounts, layout->flame->stacks.at[id].amounts);
    }
    layout->boxes.len = layout->waiting.len = 0;
    if (!vec_push(&layout->boxes, root) || !vec_push(&layout->waiting, 0))
        return err_nomem(err);
    *fits = true;
    while (layout->waiting.len > 0 && *fits) {
        uint32_t index = layout->waiting.at[--layout->waiting.len];
        tally_places(layout, &layout->boxes.at[index]);
        qsort_r(layout->touched.at, layout->touched.len, sizeof *layout->touched.at, compare_places, layout);
        if (!not_cancelled(layout->options->cancelled, err) || !add_children(layout, index, err))
            return false;
        deal_stacks(layout, &layout->boxes.at[index]);
        *fits = layout->boxes.len <= layout->way.len + layout->options->max_boxes || layout->min_share >= 1;
    }
    return true;
}

static json_t *json_of_place(const struct flame *flame, uint32_t id) {
    const struct flame_place *place = flame_place(flame, id);
    return json_pack("{s:o, s:o, s:I, s:o, s:b}", "function", json_of_text(flame_string(flame, place->function)),
                     "file", json_of_text(flame_string(flame, place->file)), "line", (json_int_t)place->line, "module",
                     json_of_text(flame_string(flame, place->module)), "inlined", (int)place->inlined);
}

static json_t *json_of_index(uint32_t index) {
    return index == ID_NONE ? json_null() : json_integer(index);
}

static json_t *json_of_side(const struct flame_layout *layout, const uint64_t amounts[static FLAME_SIDES],
                            enum flame_side side) {
    return layout->options->divisors[side] > 0 ? json_real(scaled(layout, amounts, side)) : json_of_u64(amounts[side]);
}

static bool write_box(const struct flame_layout *layout, const struct box *box, uint32_t frame, json_t *nodes,
                      struct err *err) {
    struct short_text id;
    snprintf(id.s, sizeof id.s, "%016" PRIx64, box->id);
    json_t *node = json_pack("{s:s, s:o, s:o, s:o, s:o}", "id", id.s, "parent", json_of_index(box->parent), "frame",
                             json_of_index(frame), "value", json_of_side(layout, box->amounts, FLAME_VALUE), "self",
                             json_of_side(layout, box->self, FLAME_VALUE));
    enum flame_kind kind = layout->options->kind;
    return json_push(nodes, node, err) &&
           (kind == FLAME_PLAIN || json_put(node, kind == FLAME_DIFF ? "base" : "cold",
                                            json_of_side(layout, box->amounts, FLAME_SECOND), err)) &&
           (kind != FLAME_DIFF || json_put(node, "base_self", json_of_side(layout, box->self, FLAME_SECOND), err));
}

static bool write_boxes(const struct flame_layout *layout, json_t *frames, json_t *nodes, struct err *err) {
    SCOPED(key_set_deinit) struct key_set used = {0};
    for (size_t i = 0; i < layout->boxes.len; i++) {
        const struct box *box = &layout->boxes.at[i];
        uint32_t frame = ID_NONE;
        if (box->place != ID_NONE && !key_set_add(&used, box->place, &frame, err))
            return false;
        if (frame == json_array_size(frames) && !json_push(frames, json_of_place(layout->flame, box->place), err))
            return false;
        if (!write_box(layout, box, frame, nodes, err))
            return false;
    }
    return true;
}

bool flame_draw(const struct flame *flame, const struct flame_options *options, json_t *object, struct err *err) {
    static const char *const kind_names[] = {[FLAME_PLAIN] = "plain", [FLAME_DIFF] = "diff", [FLAME_COLD] = "cold"};
    SCOPED(layout_deinit) struct flame_layout layout = {
        .flame = flame, .options = options, .min_share = options->min_share};
    if (!layout_prepare(&layout, err) || !find_way(&layout, err))
        return false;
    /* Above the zoomed box each has one child. */
    layout.zoomed = (uint32_t)layout.way.len;
    for (bool fits = false; !fits;) {
        if (!grow(&layout, &fits, err))
            return false;
        layout.min_share = fmin(1, fmax(2 * layout.min_share, 1 / (double)options->max_boxes));
    }
    return json_put(object, "kind", json_string(kind_names[options->kind]), err) &&
           json_put(object, "inverted", json_boolean(options->inverted), err) &&
           json_put(object, "stacks", json_of_u64(flame->stacks.len), err) &&
           json_put(object, "zoom", json_integer(layout.zoomed), err) &&
           json_put(object, "frames", json_array(), err) && json_put(object, "nodes", json_array(), err) &&
           write_boxes(&layout, json_object_get(object, "frames"), json_object_get(object, "nodes"), err);
}
