/* A flame graph: stacks merged by function name from one end, without the boxes that would be too narrow to see.
 * Leaving boxes out changes no total. The same stacks give the same graph, whatever their ids and order.
 * Thread: one at a time. */
#pragma once

#include "lib/analysis/metric.h"
#include "lib/analysis/view.h"
#include "lib/base/json.h"

/* The most that may be asked for. */
enum { FLAME_MOST_BOXES = 65536 };

/* A stack has two amounts: the metric's, and one that colours it. */
enum flame_side { FLAME_VALUE, FLAME_SECOND, FLAME_SIDES };

/* What the second amount is. */
enum flame_kind {
    FLAME_PLAIN,
    FLAME_DIFF, /* the base's; a box is as wide as both together */
    FLAME_COLD, /* the cold part of the value */
};

/* A frame, the same in every build and view. The strings are ids in flame.strings. */
struct flame_place {
    uint32_t function, file, module, line, inlined;
};

struct flame_stack {
    size_t start; /* in flame.steps */
    size_t depth;
    uint64_t amounts[FLAME_SIDES];
};

/* A zeroed one is empty and ready. */
struct flame {
    struct string_set strings;
    struct string_set places; /* of struct flame_place */
    VEC(uint32_t) steps;      /* place ids, leaf first */
    VEC(struct flame_stack) stacks;
};

struct flame_options {
    enum flame_kind kind;
    bool inverted;                /* from the leaves instead of the roots */
    double divisors[FLAME_SIDES]; /* what each side's amounts are divided by; 0 leaves them exact */
    uint64_t zoom;                /* the id of the box that fills the width; 0 for the whole */
    double min_share;             /* of that box's width, below which boxes are left out */
    size_t max_boxes;             /* min_share is raised until this holds */
    const atomic_bool *cancelled; /* may be NULL */
};

void flame_deinit(struct flame *flame);
/* Refuses a mean, which cannot be drawn as widths. */
bool flame_check_metric(const struct metric *metric, struct err *err);
/* Adds the view's stacks. amounts[side] is by stack id, or NULL for zeros. Nothing is borrowed. */
bool flame_add(struct flame *flame, struct view *view, const uint64_t *const amounts[static FLAME_SIDES],
               const atomic_bool *cancelled, struct err *err);
/* Puts "kind", "inverted", "stacks", "zoom", "frames" and "nodes" into the object; docs/http.md describes them. */
bool flame_draw(const struct flame *flame, const struct flame_options *options, json_t *object, struct err *err);

static inline const struct flame_place *flame_place(const struct flame *flame, uint32_t id) {
    return (const void *)flame->places.items.at[id].text;
}

static inline const char *flame_string(const struct flame *flame, uint32_t id) {
    return flame->strings.items.at[id].text;
}
