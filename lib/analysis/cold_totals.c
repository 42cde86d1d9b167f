#include "lib/analysis/cold_totals.h"

#include <sys/param.h>

#define DELIVERY_BIT(delivery) (1U << (delivery))
#define IN_ANY_BUILD (DELIVERY_BIT(DELIVERY_DIRECT) | DELIVERY_BIT(DELIVERY_INLINING))

static const struct {
    const char *flags; /* of `memprofctl flags` */
    unsigned deliveries;
} remedies[] = {
    {"", IN_ANY_BUILD},
    {"--thinlto", IN_ANY_BUILD | DELIVERY_BIT(DELIVERY_CLONING)},
    {"--infallible-new", IN_ANY_BUILD | DELIVERY_BIT(DELIVERY_INFALLIBLE)},
    {"--thinlto --infallible-new", DELIVERY_BIT(DELIVERY_UNKNOWN) - 1},
};

static void total_add(struct context_total *total, const struct preview_context *context) {
    total->contexts++;
    total->bytes = add_saturating(total->bytes, context->bytes);
}

/* Only operator new can miss a hint, and a few samples do not show that one was wrong. */
static void add_to_check(struct cold_totals *totals, const struct preview_context *context) {
    uint64_t hinted = MIN(context->hinted_cold_bytes, context->checked_bytes);
    enum obstacle obstacle = context->verdict.obstacle;
    if (context->hint != HINT_COLD) {
        totals->wrong_bytes = add_saturating(totals->wrong_bytes, context->undersampled ? 0 : hinted);
        return;
    }
    totals->delivered_bytes = add_saturating(totals->delivered_bytes, hinted);
    if (obstacle != OBSTACLE_MALLOC && obstacle != OBSTACLE_LIBRARY && obstacle != OBSTACLE_OTHER_COMPILER)
        totals->missed_bytes = add_saturating(totals->missed_bytes, context->checked_bytes - hinted);
}

void cold_totals_add(struct cold_totals *totals, const struct preview_context *context, bool compared) {
    total_add(&totals->classes[context->hint], context);
    if (context->hint == HINT_COLD) {
        total_add(&totals->deliveries[context->verdict.delivery], context);
        total_add(&totals->obstacles[context->verdict.obstacle], context);
    }
    if (context->undersampled)
        total_add(&totals->undersampled, context);
    if (compared && context->previous != context->hint)
        total_add(context_has_flipped(context) ? &totals->flipped : &totals->added, context);
    add_to_check(totals, context);
}

static json_t *json_of_total(struct context_total total) {
    return json_pack("{so so}", "contexts", json_of_u64(total.contexts), "bytes", json_of_u64(total.bytes));
}

static bool put_named(json_t *answer, const char *key, const char *const *names, const struct context_total *totals,
                      size_t count, struct err *err) {
    if (!json_put(answer, key, json_object(), err))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!json_put(json_object_get(answer, key), names[i], json_of_total(totals[i]), err))
            return false;
    return true;
}

static bool put_reasons(const struct cold_totals *totals, json_t *answer, struct err *err) {
    if (!json_put(answer, "cold_reasons", json_array(), err))
        return false;
    for (enum obstacle obstacle = OBSTACLE_NONE + 1; obstacle < OBSTACLE_COUNT; obstacle++) {
        const struct obstacle_text *text = &obstacles[obstacle];
        struct context_total total = totals->obstacles[obstacle];
        if (total.contexts && !json_push(json_object_get(answer, "cold_reasons"),
                                         json_pack("{ss ss ss so so}", "reason", text->code, "delivery",
                                                   delivery_names[text->delivery], "why", text->why, "contexts",
                                                   json_of_u64(total.contexts), "bytes", json_of_u64(total.bytes)),
                                         err))
            return false;
    }
    return true;
}

static bool put_remedies(const struct cold_totals *totals, json_t *answer, struct err *err) {
    if (!json_put(answer, "remedies", json_array(), err))
        return false;
    for (size_t i = 0; i < COUNT_OF(remedies); i++) {
        uint64_t bytes = 0;
        for (enum delivery delivery = 0; delivery < DELIVERY_COUNT; delivery++)
            if (remedies[i].deliveries & DELIVERY_BIT(delivery))
                bytes = add_saturating(bytes, totals->deliveries[delivery].bytes);
        if (!json_push(json_object_get(answer, "remedies"),
                       json_pack("{ss so}", "flags", remedies[i].flags, "bytes", json_of_u64(bytes)), err))
            return false;
    }
    return true;
}

static json_t *json_of_check(const struct cold_totals *totals) {
    uint64_t cold = add_saturating(totals->delivered_bytes, totals->missed_bytes);
    return json_pack("{so so so so so}", "cold_bytes", json_of_u64(cold), "delivered_bytes",
                     json_of_u64(totals->delivered_bytes), "missed_bytes", json_of_u64(totals->missed_bytes),
                     "wrong_bytes", json_of_u64(totals->wrong_bytes), "delivered_share",
                     cold ? json_real((double)totals->delivered_bytes / (double)cold) : json_null());
}

bool cold_totals_put(const struct cold_totals *totals, bool with_check, json_t *answer, struct err *err) {
    return put_named(answer, "classes", hint_names, totals->classes, HINT_COUNT, err) &&
           put_named(answer, "cold_delivery", delivery_names, totals->deliveries, DELIVERY_COUNT, err) &&
           put_reasons(totals, answer, err) && put_remedies(totals, answer, err) &&
           json_put(answer, "undersampled", json_of_total(totals->undersampled), err) &&
           json_put(answer, "flipped", json_of_total(totals->flipped), err) &&
           json_put(answer, "new", json_of_total(totals->added), err) &&
           json_put(answer, "check", with_check ? json_of_check(totals) : json_null(), err);
}
