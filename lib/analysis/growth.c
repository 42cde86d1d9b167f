#include "lib/analysis/growth.h"

#include "lib/base/times.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

enum {
    MAX_WINDOWS = 32,
    LEAST_LATE_POINTS = 10, /* of growth that began after the first point */
    LEAST_DOUBLINGS = 3,
    LEAST_SUSPECT_SAMPLES = 6,
};

/* How many times each kind of noise a rise must be. These and the next were chosen on generated histories. */
#define OVER_FIT_ERROR 5.5
#define OVER_SAMPLING_ERROR 4.4
#define SUSPECT_OVER_SAMPLING_ERROR 3
#define OVER_RANDOM_WALK 4.2
#define OVER_ERROR_OF_A_THIRD 1.5
#define OVER_RECURRING_FALL 1.4
#define OVER_JITTER 2
#define OVER_PAST_FALL 2.5
/* How many times a line's misfit the best harmless curve must leave. */
#define OVER_LEVELLING 1.2
#define OVER_STEP 1.7
/* As shares of the time of growth. */
#define LATEST_FULL 0.55
#define SLOWEST_FILLING 0.36
#define SLOWEST_FILLING_AFTER_WARM_UP 0.9
#define LEAST_AGE 0.22 /* an even leak's objects have a half */

#define LEAST_DOUBLING 1.4
#define MARGIN_STEP 0.25
#define MARGIN_PER_TENFOLD 0.28 /* of processes */

size_t growth_pick(size_t reports, size_t points, size_t point) {
    size_t from = reports * point / points, until = reports * (point + 1) / points;
    if (point == 0 || point + 1 == points)
        return point ? reports - 1 : 0;
    return from + (XXH3_64bits(&point, sizeof point) % (until - from));
}

/* A straight line through pairs, by least squares. */
struct fit {
    double n, x, y, xx, xy, yy;
};

static void fit_add(struct fit *fit, double x, double y) {
    *fit = (struct fit){fit->n + 1, fit->x + x, fit->y + y, fit->xx + (x * x), fit->xy + (x * y), fit->yy + (y * y)};
}

static double fit_slope(const struct fit *fit) {
    double spread = fit->xx - (fit->x * fit->x / fit->n);
    return spread > 0 ? (fit->xy - (fit->x * fit->y / fit->n)) / spread : 0;
}

/* The sum of the squares that the line leaves. */
static double fit_misfit(const struct fit *fit) {
    return fit->yy - (fit->y * fit->y / fit->n) - (fit_slope(fit) * (fit->xy - (fit->x * fit->y / fit->n)));
}

/* The history from some point on, and its floor: the lowest value in each of up to MAX_WINDOWS equal windows. */
struct history_tail {
    const struct growth_point *points, *last;
    size_t count, before; /* `before` points precede it */
    size_t width, windows;
    double floor[MAX_WINDOWS];
    double rise, rise_error; /* of the line through the floor */
    double margin;
};

static double lowest(const struct growth_point *points, size_t count) {
    double least = points[0].bytes;
    for (size_t i = 1; i < count; i++)
        least = MIN(least, points[i].bytes);
    return least;
}

/* Windows that stray from the line together count as fewer than they are. */
static void fit_floor(struct history_tail *s) {
    struct fit fit = {0};
    for (size_t i = 0; i < s->windows; i++)
        fit_add(&fit, (double)i, s->floor[i]);
    double slope = fit_slope(&fit), squares = 0, products = 0, previous = 0;
    for (size_t i = 0; i < s->windows; i++) {
        double residual = s->floor[i] - (fit.y / fit.n) - (slope * ((double)i - (fit.x / fit.n)));
        squares += residual * residual;
        products += residual * previous;
        previous = residual;
    }
    double correlation = products > 0 ? products / squares : 0;
    s->rise = slope * (double)(s->count - 1) / (double)s->width;
    s->rise_error = sqrt(12 * squares * (1 + correlation) / (1 - correlation)) / (fit.n - 2);
}

static struct history_tail stretch_of(const struct growth_point *points, size_t count, size_t first, double margin) {
    struct history_tail s = {.margin = margin,
                             .points = points + first,
                             .last = points + count - 1,
                             .count = count - first,
                             .before = first};
    s.width = (s.count + MAX_WINDOWS - 1) / MAX_WINDOWS;
    s.windows = s.count / s.width;
    for (size_t i = 0; i < s.windows; i++)
        s.floor[i] = lowest(points + count - ((s.windows - i) * s.width), s.width);
    fit_floor(&s);
    return s;
}

/* Even an exact count of objects that come and go wanders by about its square root. */
static double variance_of(const struct growth_point *point) {
    return MAX(point->variance, point->objects > 0 ? point->bytes * point->bytes / point->objects : 0);
}

/* Errors that last cancel between reports, so many small rises without a fall are evidence too, and so are even ones.
 */
static bool beats_sampling(const struct history_tail *s) {
    double net = s->last->bytes - s->points->bytes, squares = 0, least = INFINITY;
    for (const struct growth_point *point = s->points; point < s->last; point++) {
        double step = point[1].bytes - point->bytes;
        squares += step * step;
        least = MIN(least, step);
    }
    return s->rise > s->margin * OVER_SAMPLING_ERROR * sqrt(variance_of(s->last)) ||
           net > s->margin * OVER_RANDOM_WALK * sqrt(squares) || least > fabs(net) / (double)(s->count - 1) / 2;
}

/* Whether the mean of `count` points is clearly below that of the next `count`. The error of that difference is the
 * lesser of two: that of a random walk with such steps, and that of averaging samples which last for so long. */
static bool rises_between(const struct growth_point *points, size_t count, double margin) {
    const struct growth_point *last = &points[(2 * count) - 1];
    double n = (double)count, rise = 0, steps = 0, drift = (last->bytes - points->bytes) / ((2 * n) - 1);
    for (size_t i = 0; i < count; i++)
        rise += (points[count + i].bytes - points[i].bytes) / n;
    for (const struct growth_point *point = points; point < last; point++) {
        double step = point[1].bytes - point->bytes - drift;
        steps += step * step / ((2 * n) - 2);
    }
    double variance = variance_of(last), lasting = steps > 0 ? fmax(1, (4 * variance / steps) - 1) : 0;
    return rise > margin * OVER_ERROR_OF_A_THIRD * sqrt(fmin(steps * n * 2 / 3, 2 * variance * lasting / n));
}

static bool rises_throughout(const struct history_tail *s) {
    size_t third = s->count / 3;
    return rises_between(s->points, third, s->margin) && rises_between(s->last + 1 - (2 * third), third, s->margin);
}

/* Whether the floor has now stood still for much longer than it ever did while it rose. */
static bool has_levelled_off(const struct history_tail *s) {
    size_t longest = 0, record = 0;
    for (size_t i = 1; i < s->windows; i++) {
        if (s->floor[i] > s->floor[record]) {
            longest = MAX(longest, i - record);
            record = i;
        }
    }
    return s->windows - 1 - record > 3 * longest;
}

/* Objects that leak grow old. More and more objects that are all young are load. A buffer that is moved to grow is
 * young too, but does not multiply. */
static bool is_load(const struct history_tail *s) {
    const struct growth_point *first = s->points, *last = s->last;
    bool multiplies = (last->objects - first->objects) * last->bytes > last->objects * (last->bytes - first->bytes) / 2;
    return last->age_ms >= 0 && last->objects >= GROWTH_MIN_POINTS && (multiplies || last->bytes <= first->bytes) &&
           last->age_ms * last->bytes < LEAST_AGE * s->rise * (double)(last->time_ms - first->time_ms);
}

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The standard deviation from one report to the next, whatever the trend and the rare jumps. */
static double jitter_of(const struct growth_point *points, size_t count) {
    double bends[GROWTH_MAX_POINTS];
    for (size_t i = 0; i + 2 < count; i++)
        bends[i] = fabs(points[i].bytes - (2 * points[i + 1].bytes) + points[i + 2].bytes);
    qsort(bends, count - 2, sizeof *bends, compare_doubles);
    return bends[(count - 2) / 2] / 1.65; /* the median of such bends, for normal noise of deviation 1 */
}

/* A spike that is narrower than a window makes no fall, unless the history begins with it. */
static double deepest_fall(const struct growth_point *points, size_t count, size_t width) {
    double highest = 0, deepest = 0;
    for (size_t i = 0; i < count; i++) {
        highest = fmax(highest, i < width ? lowest(points, i + 1) : lowest(points + i + 1 - width, width));
        deepest = MAX(deepest, highest - points[i].bytes);
    }
    return deepest;
}

/* A cycle or a sawtooth has given back before as much as it has gained now. One whose period is near a few reports
 * looks like jitter, over a floor that creeps up by less than that. */
static bool outgrows_falls(const struct history_tail *s) {
    const struct growth_point *all = s->points - s->before;
    size_t count = s->before + s->count;
    double jitter = jitter_of(all, count), noise = 3 * jitter, fall = deepest_fall(all, count, s->width) - noise;
    bool recurs = deepest_fall(s->points, s->count, s->width) - noise > fall / 2;
    return s->rise > s->margin * fmax((recurs ? OVER_RECURRING_FALL : OVER_PAST_FALL) * fall, OVER_JITTER * jitter);
}

/* Curves over a stretch, whose time runs from 0 to 1. */
static double step_at(double time, double when) {
    return time > when;
}

static double full_at(double time, double when) {
    return MIN(time, when);
}

static double filling_over(double time, double time_constant) {
    return 1 - exp(-time / time_constant);
}

static double misfit(const struct history_tail *s, double (*curve)(double, double), double parameter) {
    struct fit fit = {0};
    for (size_t i = 0; i < s->windows; i++)
        fit_add(&fit, curve((double)i / (double)(s->windows - 1), parameter), s->floor[i] - s->floor[0]);
    return fit_misfit(&fit);
}

/* Whether a line fits the floor better than a step or a cache does. The tail of a faster rise must be long and very
 * straight to count as more than a tail. */
static bool line_fits_best(const struct history_tail *s) {
    bool follows_warm_up = s->before && (s->floor[0] - lowest(s->points - s->before, s->before)) / (double)s->before >
                                            s->rise / (double)s->count;
    if (follows_warm_up && s->count < s->before)
        return false;
    double line = s->margin * s->margin * misfit(s, full_at, 1),
           slowest = follows_warm_up ? SLOWEST_FILLING_AFTER_WARM_UP : SLOWEST_FILLING;
    for (size_t i = 1; i < s->windows; i++) {
        double share = ((double)i - 0.5) / (double)(s->windows - 1);
        if (misfit(s, step_at, share) <= OVER_STEP * line ||
            misfit(s, full_at, share * LATEST_FULL) <= OVER_LEVELLING * line ||
            misfit(s, filling_over, share * slowest) <= OVER_LEVELLING * line)
            return false;
    }
    return true;
}

/* The cheapest tests come first. */
static bool is_leak(const struct history_tail *s) {
    return s->rise > s->margin * OVER_FIT_ERROR * s->rise_error && beats_sampling(s) && rises_throughout(s) &&
           !has_levelled_off(s) && !is_load(s) && outgrows_falls(s) && line_fits_best(s);
}

/* Growth began at the point from which a line, after a level start, fits best. */
static struct growth describe_rise(const struct history_tail *s) {
    struct growth best = {.first = s->before, .bytes = s->rise};
    double least = INFINITY;
    for (size_t first = 0; first + GROWTH_MIN_POINTS <= s->count; first++) {
        struct fit fit = {0};
        double hours = 0;
        for (size_t i = 0; i < s->count; i++) {
            hours = i > first ? (double)(s->points[i].time_ms - s->points[first].time_ms) / HOUR_MS : 0;
            fit_add(&fit, hours, s->points[i].bytes - s->points->bytes);
        }
        if (fit_slope(&fit) > 0 && fit_misfit(&fit) < least) {
            least = fit_misfit(&fit);
            best = (struct growth){s->before + first, fit_slope(&fit) * hours, fit_slope(&fit), 0, 1};
        }
    }
    return best;
}

/* Tries the whole history, and then ever later parts of it. */
static bool find_stretch(const struct growth_point *points, size_t count, double margin, struct history_tail *out) {
    for (size_t length = count; length == count || length >= LEAST_LATE_POINTS; length = length * 4 / 5) {
        *out = stretch_of(points, count, count - length, margin);
        if (is_leak(out))
            return true;
    }
    return false;
}

static bool find_rise(const struct growth_point *points, size_t count, struct growth *out) {
    struct history_tail s;
    if (!find_stretch(points, count, 1, &s))
        return false;
    *out = describe_rise(&s);
    out->margin = 1;
    while (out->margin < GROWTH_WIDEST_MARGIN && find_stretch(points, count, out->margin + MARGIN_STEP, &s))
        out->margin += MARGIN_STEP;
    return true;
}

/* The first of the points up to `last` that are all at about its level. */
static size_t level_start(const struct growth_point *points, size_t last) {
    size_t first = last;
    while (first && fabs(points[first - 1].bytes - points[last].bytes) <= points[last].bytes / 10)
        first--;
    return first;
}

/* A vector that fills evenly is reallocated ever more rarely, and may stand still for the last half of its life. It
 * counts until the next reallocation is overdue. */
static bool find_doubling(const struct growth_point *points, size_t count, struct growth *out) {
    const struct growth_point *last = &points[count - 1];
    size_t newest = level_start(points, count - 1), previous = newest, first = newest, doublings = 0;
    while (first && points[first - 1].bytes > 0 && points[first].bytes >= LEAST_DOUBLING * points[first - 1].bytes &&
           last->objects <= LEAST_DOUBLING * points[first - 1].objects) {
        first = level_start(points, first - 1);
        previous = doublings++ ? previous : first;
    }
    if (doublings < LEAST_DOUBLINGS || last->objects <= 0 || newest - previous < 2 || count - first < GROWTH_MIN_POINTS)
        return false;
    double due = points[newest].bytes / points[previous].bytes * (double)(newest - previous + 1);
    if ((double)(count - 1 - newest) > due)
        return false;
    for (size_t i = 0; i < first; i++)
        if (points[i].bytes >= points[previous].bytes)
            return false;
    double hours = (double)(last->time_ms - points[first].time_ms) / HOUR_MS, bytes = last->bytes - points[first].bytes;
    *out = (struct growth){first, bytes, hours > 0 ? bytes / hours : 0, 0, GROWTH_WIDEST_MARGIN};
    return true;
}

static double steadiness_of(const struct growth_point *points, size_t count) {
    double balance = 0;
    for (size_t later = 1; later < count; later++)
        for (size_t earlier = 0; earlier < later; earlier++)
            balance += (points[later].bytes > points[earlier].bytes) - (points[later].bytes < points[earlier].bytes);
    return balance * 2 / (double)(count * (count - 1));
}

size_t growth_probe(size_t points, size_t probe) {
    static const double shares[GROWTH_PROBES] = {0, 0.23, 0.5, 0.69, 0.83, 0.92, 0.97, 1};
    return MIN((size_t)lround(shares[probe] * (double)(points - 1)), points - GROWTH_PROBES + probe);
}

/* It must be higher than it was after its start, and have risen either by more than its noise or without a fall. */
bool growth_is_suspect(const double probes[static GROWTH_PROBES], const struct growth_point *last) {
    double least = probes[1];
    size_t rises = 0; /* since the last fall */
    for (size_t i = 1; i < GROWTH_PROBES; i++) {
        least = MIN(least, probes[i]);
        rises = probes[i] < probes[i - 1] ? 0 : rises + (probes[i] > probes[i - 1]);
    }
    if (last->bytes <= least)
        return false;
    double rise = last->bytes - MIN(least, probes[0]), sample_bytes = last->variance / last->bytes;
    if (rises >= LEAST_SUSPECT_SAMPLES)
        return true;
    return rise >= LEAST_SUSPECT_SAMPLES * sample_bytes &&
           (rises >= 2 || rise > SUSPECT_OVER_SAMPLING_ERROR * sqrt(variance_of(last)));
}

bool growth_convinces(const struct growth *growth, size_t growing, size_t examined) {
    return (growing >= 2 && growing * 4 >= examined) ||
           growth->margin >= fmin(1 + (MARGIN_PER_TENFOLD * log10((double)examined)), GROWTH_WIDEST_MARGIN);
}

bool growth_find(const struct growth_point *points, size_t count, struct growth *out) {
    if (count < GROWTH_MIN_POINTS || points[count - 1].bytes <= lowest(points, count) ||
        !(find_doubling(points, count, out) || find_rise(points, count, out)))
        return false;
    out->steadiness = steadiness_of(points + out->first, count - out->first);
    return true;
}
