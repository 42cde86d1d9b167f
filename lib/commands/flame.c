/* The web page's flame graph: plain, of a comparison, or with the cold part of each box. */
#include "lib/analysis/flame.h"
#include "lib/commands/common/load.h"
#include "lib/commands/common/moments.h"
#include "lib/commands/common/per.h"

enum { DEFAULT_MAX_BOXES = 8000, ID_DIGITS = 16 };
/* Less than a pixel on most screens. */
#define DEFAULT_MIN_SHARE 0.0005

static const struct param_spec flame_params[] = {
    {.name = "inverted", .help = "start from the functions that allocate"},
    {.name = "zoom", .value = "ID", .help = "the node to show in detail"},
    {.name = "min-share", .value = "N", .help = "leave out nodes narrower than this part of the zoomed one (0.0005)"},
    {.name = "max-nodes", .value = "N", .help = "raise min-share until at most this many nodes remain (8000)"},
    {.name = "cold", .help = "show allocated bytes, and the cold part of each node"},
    PER_PARAM_SPEC,
    {0},
};

static bool has_base(const struct params *params) {
    for (const struct param_spec *spec = base_params; spec->name; spec++)
        if (params_get(params, spec->name))
            return true;
    return false;
}

static bool read_options(const struct query *query, struct flame_options *options, struct err *err) {
    const struct params *params = query->params;
    *options = (struct flame_options){
        .kind = has_base(params) ? FLAME_DIFF : FLAME_PLAIN,
        .inverted = params_switch(params, "inverted"),
        .min_share = DEFAULT_MIN_SHARE,
        .max_boxes = DEFAULT_MAX_BOXES,
        .cancelled = query->cancelled,
    };
    if (params_switch(params, "cold")) {
        if (options->kind == FLAME_DIFF || params_get(params, "metric"))
            return err_set(err, ERR_USAGE, "--cold takes neither a base nor a --metric");
        options->kind = FLAME_COLD;
    }
    const char *zoom = params_get(params, "zoom");
    if (zoom && (strlen(zoom) != ID_DIGITS || strspn(zoom, "0123456789abcdef") != ID_DIGITS))
        return err_set(err, ERR_USAGE, "--zoom: \"%.64s\" is not the id of a node", zoom);
    options->zoom = zoom ? strtoull(zoom, NULL, 16) : 0;
    uint64_t max_boxes = options->max_boxes;
    if (!params_number(params, "min-share", &options->min_share, err) ||
        !params_u64(params, "max-nodes", 1, FLAME_MOST_BOXES, &max_boxes, err))
        return false;
    options->max_boxes = max_boxes;
    return (options->min_share >= 0 && options->min_share <= 1) ||
           err_set(err, ERR_USAGE, "--min-share must lie between 0 and 1");
}

/* The widths are allocated bytes, selected just as cold_bytes is. */
static bool choose_cold(field_set available, json_t *answer, const struct metric **out, struct err *err) {
    SCOPED(params_deinit) struct params asked = {0};
    return params_add(&asked, "metric", "cold_bytes", err) && metric_choose(&asked, available, out, err) &&
           json_put(answer, "metric", json_string(field_name((*out)->summed)), err) &&
           json_put(answer, "unit", json_string((*out)->unit), err);
}

struct drawing {
    struct flame flame;
    struct flame_options options;
    const struct metric *metric;
    enum per per;
};

static void drawing_deinit(struct drawing *drawing) {
    flame_deinit(&drawing->flame);
}

static bool add_side(struct drawing *drawing, enum flame_side side, struct load *load, const struct query *query,
                     struct store_reader *reader, json_t *answer, struct err *err) {
    if (!load_measure(load, query, reader, drawing->metric, 0, err) ||
        !load_describe(load, reader, answer, side == FLAME_VALUE ? "selection" : "base", err))
        return false;
    if (drawing->per != PER_NOTHING && !load_is_empty(load) &&
        !per_divisor(drawing->per, drawing->metric, load, &drawing->options.divisors[side], err))
        return false;
    const uint64_t *amounts[FLAME_SIDES] = {0};
    amounts[side] = load->measure.sums;
    if (drawing->options.kind == FLAME_COLD) {
        amounts[FLAME_VALUE] = load->profile.columns[drawing->metric->summed];
        amounts[FLAME_SECOND] = load->measure.sums;
        drawing->options.divisors[FLAME_SECOND] = drawing->options.divisors[FLAME_VALUE];
    }
    bool ok = flame_add(&drawing->flame, &load->view, amounts, query->cancelled, err);
    load_release(load);
    return ok;
}

static bool gather(struct drawing *drawing, const struct query *asked, json_t *answer, struct err *err) {
    struct query settled = *asked, *query = &settled;
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    SCOPED(load_deinit) struct load load = LOAD_INIT;
    SCOPED(load_deinit) struct load base = LOAD_INIT;
    enum flame_kind kind = drawing->options.kind;
    if (!query_open_reader(query, &reader, err) || !load_select(&load, query, reader, err) ||
        (kind == FLAME_DIFF && !load_select_base(&base, &load, query, reader, err)) ||
        (kind == FLAME_PLAIN && !load_settle_metric(&load, query, answer, err)))
        return false;
    field_set available = base.available ? load.available & base.available : load.available;
    return (kind == FLAME_COLD ? choose_cold(available, answer, &drawing->metric, err)
                               : load_choose_metric(available, query, answer, &drawing->metric, err)) &&
           flame_check_metric(drawing->metric, err) && per_read(query->params, drawing->metric, &drawing->per, err) &&
           (kind != FLAME_DIFF || moments_choose(&load, &base, drawing->metric, reader, answer, err)) &&
           add_side(drawing, FLAME_VALUE, &load, query, reader, answer, err) &&
           (kind != FLAME_DIFF || add_side(drawing, FLAME_SECOND, &base, query, reader, answer, err));
}

static bool run(const struct query *query, json_t *answer, struct err *err) {
    SCOPED(drawing_deinit) struct drawing drawing = {0};
    return read_options(query, &drawing.options, err) && view_check(query->params, err) &&
           gather(&drawing, query, answer, err) && flame_draw(&drawing.flame, &drawing.options, answer, err);
}

const struct query_command query_flame = {
    .name = "flame",
    .right = RIGHT_READ,
    .params = {selection_params, metric_params, view_params, base_params, flame_params},
    .run = run,
};
