#include "lib/base/json.h"

#include "lib/base/times.h"
#include "lib/base/vec.h"

#include <stdarg.h>
#include <stdio.h>

json_t *json_of_text(const char *text) {
    if (!text)
        return json_null();
    json_t *json = json_string(text);
    if (json)
        return json;
    SCOPED(free_scoped) char *escaped = text_escaped(text);
    return json_string(escaped);
}

json_t *json_of_u64(uint64_t value) {
    return value <= INT64_MAX ? json_integer((json_int_t)value) : json_real((double)value);
}

json_t *json_of_time(int64_t ms) {
    return ms == TIME_NONE ? json_null() : json_string(text_of_time(ms).s);
}

bool json_put(json_t *object, const char *key, json_t *value, struct err *err) {
    return json_object_set_new(object, key, value) == 0 || err_nomem(err);
}

bool json_push(json_t *array, json_t *value, struct err *err) {
    return json_array_append_new(array, value) == 0 || err_nomem(err);
}

const char *json_text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

uint64_t json_u64_at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    double number = json_number_value(value);
    if (number <= 0)
        return 0;
    if (json_is_integer(value))
        return (uint64_t)json_integer_value(value);
    return number < 0x1p64 ? (uint64_t)number : UINT64_MAX;
}

double json_number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

bool json_warn(json_t *answer, struct err *err, const char *fmt, ...) {
    char *sentence;
    va_list args;
    va_start(args, fmt);
    int len = vasprintf(&sentence, fmt, args);
    va_end(args);
    if (len < 0)
        return err_nomem(err);
    bool added = json_push(json_object_get(answer, "warnings"), json_of_text(sentence), err);
    free(sentence);
    return added;
}

static int append_text(const char *text, size_t len, void *out) {
    buf_append(out, text, len);
    return 0;
}

bool json_write(const json_t *value, size_t flags, struct buf *out, struct err *err) {
    return json_dump_callback(value, append_text, out, flags) == 0 ? buf_ok(out, err) : err_nomem(err);
}
