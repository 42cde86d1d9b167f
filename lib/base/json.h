/* The project's values as jansson's. Each returns a new reference, or NULL when memory is short, which json_pack's
 * "o" and json_object_set_new pass on as a failure. */
#pragma once

#include "lib/base/buf.h"

#include <jansson.h>

/* Any bytes: what is not UTF-8 is escaped rather than refused. NULL gives null. */
json_t *json_of_text(const char *text);
/* An integer, or a real from 2^63 up. */
json_t *json_of_u64(uint64_t value);
/* RFC 3339; TIME_NONE gives null. */
json_t *json_of_time(int64_t ms);

/* Both take over `value`, which may be NULL. */
bool json_put(json_t *object, const char *key, json_t *value, struct err *err);
bool json_push(json_t *array, json_t *value, struct err *err);
/* Adds a sentence for people to the array "warnings", which the answer has already. */
bool json_warn(json_t *answer, struct err *err, const char *fmt, ...) PRINTF_LIKE(3);

/* Members of an answer; an absent or mistyped one reads as "" or 0. */
const char *json_text_at(const json_t *object, const char *key);
uint64_t json_u64_at(const json_t *object, const char *key);
double json_number_at(const json_t *object, const char *key);

/* Call these two, and never jansson's own parser or json_dumps(), which overlook a failed allocation. */

/* Reads an object or an array, for which the caller gets a reference. Fails with ERR_MALFORMED or ERR_NOMEM. */
bool json_parse(struct bytes text, json_t **out, struct err *err);
/* Appends the text. The flags are jansson's. */
bool json_write(const json_t *value, size_t flags, struct buf *out, struct err *err);
