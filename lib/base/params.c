#include "lib/base/params.h"

#include "lib/base/times.h"

#include <inttypes.h>
#include <math.h>

void params_deinit(struct params *params) {
    vec_deinit(&params->items);
    string_set_deinit(&params->strings);
}

bool params_add(struct params *params, const char *name, const char *value, struct err *err) {
    return string_set_keep(&params->strings, &name, err) && string_set_keep(&params->strings, &value, err) &&
           (vec_push(&params->items, (struct param){name, value}) || err_nomem(err));
}

const struct param_spec *param_spec_find(const struct param_spec *const lists[static PARAM_LISTS], const char *name) {
    for (size_t i = 0; i < PARAM_LISTS; i++)
        for (const struct param_spec *spec = lists[i]; spec && spec->name; spec++)
            if (strcmp(spec->name, name) == 0)
                return spec;
    return NULL;
}

bool params_check(const struct params *params, const struct param_spec *const lists[static PARAM_LISTS],
                  struct err *err) {
    for (size_t i = 0; i < params->items.len; i++) {
        const struct param *param = &params->items.at[i];
        const struct param_spec *spec = param_spec_find(lists, param->name);
        if (!spec)
            return err_set(err, ERR_USAGE, "unknown option --%.80s", param->name);
        /* Equal strings share one pointer. */
        if (!spec->repeats && params_get(params, param->name) != param->value)
            return err_set(err, ERR_USAGE, "--%s is given twice, with different values", param->name);
    }
    return true;
}

const char *params_next(const struct params *params, const char *name, size_t *at) {
    while (*at < params->items.len) {
        const struct param *param = &params->items.at[(*at)++];
        if (strcmp(param->name, name) == 0)
            return param->value;
    }
    return NULL;
}

const char *params_get(const struct params *params, const char *name) {
    return params_next(params, name, &(size_t){0});
}

bool params_switch(const struct params *params, const char *name) {
    const char *value = params_get(params, name);
    return value && strcmp(value, "false") != 0 && strcmp(value, "0") != 0;
}

bool params_u64(const struct params *params, const char *name, uint64_t min, uint64_t max, uint64_t *out,
                struct err *err) {
    const char *text = params_get(params, name);
    uint64_t value;
    if (!text)
        return true;
    if (!text_to_u64(text, &value, err))
        return err_prefix(err, "--%s", name);
    if (value < min || value > max)
        return err_set(err, ERR_USAGE, "--%s: %" PRIu64 " is outside %" PRIu64 " to %" PRIu64, name, value, min, max);
    *out = value;
    return true;
}

bool params_number(const struct params *params, const char *name, double *out, struct err *err) {
    const char *text = params_get(params, name);
    if (!text)
        return true;
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !isfinite(value))
        return err_set(err, ERR_USAGE, "--%s: \"%.80s\" is not a number", name, text);
    *out = value;
    return true;
}

bool params_time(const struct params *params, const char *name, int64_t now_ms, int64_t *out_ms, struct err *err) {
    const char *text = params_get(params, name);
    return !text || time_parse(text, now_ms, out_ms, err) || err_prefix(err, "--%s", name);
}

bool params_duration(const struct params *params, const char *name, int64_t *out_ms, struct err *err) {
    const char *text = params_get(params, name);
    return !text || duration_parse(text, out_ms, err) || err_prefix(err, "--%s", name);
}

bool choice_parse(const char *text, const char *const *choices, size_t *out, struct err *err) {
    for (size_t i = 0; choices[i]; i++) {
        if (strcmp(choices[i], text) == 0) {
            *out = i;
            return true;
        }
    }
    err_fill(err, ERR_USAGE, ERR_NO_OFFSET, "\"%.80s\" is not one of", text);
    for (size_t i = 0; choices[i]; i++)
        err_fill(err, ERR_USAGE, ERR_NO_OFFSET, "%s%s %s", err->msg, i ? "," : "", choices[i]);
    return false;
}

bool params_choice(const struct params *params, const char *name, const char *const *choices, size_t *out,
                   struct err *err) {
    const char *text = params_get(params, name);
    return !text || choice_parse(text, choices, out, err) || err_prefix(err, "--%s", name);
}
