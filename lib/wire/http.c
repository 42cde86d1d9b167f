#include "lib/wire/http.h"

#include "lib/base/symbol_quality.h"
#include "lib/wire/wire.h"

#include <ctype.h>

static bool is_alphanumeric_or(uint8_t byte, const char *others) {
    return byte != 0 && byte < 0x80 && (isalnum(byte) || strchr(others, byte));
}

bool http_is_token(const char *text) {
    const char *at = text;
    while (is_alphanumeric_or((uint8_t)*at, "-._~+/="))
        at++;
    return at > text && !*at;
}

void http_append_escaped(struct buf *out, const char *text) {
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        if (is_alphanumeric_or(*at, "-._~"))
            buf_u8(out, *at);
        else
            buf_printf(out, "%%%02X", *at);
    }
}

void http_append_form(struct buf *out, const struct params *params) {
    for (size_t i = 0; i < params->items.len; i++) {
        if (i > 0)
            buf_u8(out, '&');
        http_append_escaped(out, params->items.at[i].name);
        buf_u8(out, '=');
        http_append_escaped(out, params->items.at[i].value);
    }
}

/* In place. A percent sign that starts no escape stands for itself, as in "fail-above=5%". */
static bool unescape(char *text, struct err *err) {
    char *out = text;
    for (const char *at = text; *at; at++) {
        if (at[0] != '%' || !isxdigit((uint8_t)at[1]) || !isxdigit((uint8_t)at[2])) {
            *out++ = (char)(*at == '+' ? ' ' : *at);
            continue;
        }
        const char digits[] = {at[1], at[2], 0};
        at += 2;
        if (!(*out++ = (char)strtoul(digits, NULL, 16)))
            return err_set(err, ERR_USAGE, "a parameter holds a NUL byte");
    }
    *out = 0;
    return true;
}

bool http_read_form(struct bytes form, struct params *params, struct err *err) {
    if (form.len == 0)
        return true;
    if (memchr(form.data, 0, form.len))
        return err_set(err, ERR_USAGE, "a parameter holds a NUL byte");
    SCOPED(free_scoped) char *copy = strndup((const char *)form.data, form.len);
    if (!copy)
        return err_nomem(err);
    char *rest = NULL;
    for (char *pair = strtok_r(copy, "&", &rest); pair; pair = strtok_r(NULL, "&", &rest)) {
        char *value = strchrnul(pair, '=');
        if (*value)
            *value++ = 0;
        if (!unescape(pair, err) || !unescape(value, err) || !params_add(params, pair, value, err))
            return false;
    }
    return true;
}

json_t *json_of_error(const struct err *err) {
    return json_pack("{s:s, s:o, s:o, s:b}", "cause", err_cause_name(err->cause), "message", json_of_text(err->msg),
                     "offset", err->offset == ERR_NO_OFFSET ? json_null() : json_of_u64(err->offset), "retry",
                     err_is_retryable(err->cause));
}

bool http_read_error(const json_t *error, struct err *err) {
    /* A newer daemon may have causes that we lack. */
    enum err_cause cause = json_is_true(json_object_get(error, "retry")) ? ERR_UNAVAILABLE : ERR_UNSUPPORTED;
    for (enum err_cause known = ERR_TRUNCATED; known <= ERR_CANCELLED; known++)
        if (strcmp(json_text_at(error, "cause"), err_cause_name(known)) == 0)
            cause = known;
    const char *message = json_text_at(error, "message");
    bool has_offset = json_is_number(json_object_get(error, "offset"));
    return err_at(err, cause, has_offset ? json_u64_at(error, "offset") : ERR_NO_OFFSET, "%s",
                  *message ? message : "the server gave no reason");
}

static json_t *json_of_wanted(const Memprofd__Receipt *receipt) {
    json_t *list = json_array();
    for (size_t i = 0; i < receipt->n_wanted; i++) {
        const Memprofd__WantedSymbols *wanted = receipt->wanted[i];
        struct build_id id = build_id_of(wanted->build_id.data, wanted->build_id.len);
        json_t *item = json_pack("{s:s, s:s}", "build_id", text_of_build_id(&id).s, "symbols",
                                 symbol_quality_name((enum symbol_quality)wanted->held));
        if (json_array_append_new(list, item) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

json_t *json_of_receipt(const Memprofd__Receipt *receipt) {
    return json_pack("{s:o, s:o, s:I, s:b, s:s, s:o, s:o, s:s*}", "position", json_of_u64(receipt->position), "size",
                     json_of_u64(receipt->size), "profile_id", (json_int_t)receipt->profile_id, "repeat",
                     receipt->repeat, "format", receipt->format, "stacks", json_of_u64(receipt->stacks), "wanted",
                     json_of_wanted(receipt), "note", receipt->note && receipt->note[0] ? receipt->note : NULL);
}

struct wanted {
    Memprofd__WantedSymbols message;
    struct build_id build_id;
};

static bool read_wanted(const json_t *item, struct wanted *out, struct err *err) {
    if (!build_id_parse(json_text_at(item, "build_id"), &out->build_id, err))
        return false;
    memprofd__wanted_symbols__init(&out->message);
    out->message.build_id = wire_build_id(&out->build_id);
    out->message.held = (Memprofd__WantedSymbols__Quality)symbol_quality_named(json_text_at(item, "symbols"));
    return true;
}

bool http_read_receipt(const json_t *item, http_receipt_fn *visit, void *context, struct err *err) {
    const json_t *list = json_object_get(item, "wanted");
    size_t count = json_array_size(list);
    SCOPED(free_scoped) struct wanted *wanted = calloc(count + 1, sizeof *wanted);
    SCOPED(free_scoped) Memprofd__WantedSymbols **messages = calloc(count + 1, sizeof(Memprofd__WantedSymbols *));
    if (!wanted || !messages)
        return err_nomem(err);
    for (size_t i = 0; i < count; i++) {
        if (!read_wanted(json_array_get(list, i), &wanted[i], err))
            return false;
        messages[i] = &wanted[i].message;
    }
    Memprofd__Receipt receipt = MEMPROFD__RECEIPT__INIT;
    receipt.position = json_u64_at(item, "position");
    receipt.size = json_u64_at(item, "size");
    receipt.profile_id = (int64_t)json_u64_at(item, "profile_id");
    receipt.repeat = json_is_true(json_object_get(item, "repeat"));
    receipt.format = (char *)json_text_at(item, "format");
    receipt.stacks = json_u64_at(item, "stacks");
    receipt.note = (char *)json_text_at(item, "note");
    receipt.n_wanted = count;
    receipt.wanted = messages;
    visit(context, &receipt);
    return true;
}
