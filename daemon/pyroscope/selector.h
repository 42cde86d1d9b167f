/* Prometheus's label selectors, such as {service_name="shop", zone=~"eu-.*"}, as a query's parameters. */
#pragma once

#include "daemon/pyroscope/profile_type.h"
#include "lib/base/buf.h"
#include "lib/base/params.h"

/* Adds a parameter named `flag`, which is "where" or "base-where", for each match. A match on a label that describes
 * the profile type takes types out of *types instead, as does a type's id before the brace. "" selects everything. */
bool selector_read(const char *text, const char *flag, struct params *params, profile_type_set *types, struct err *err);
/* Adds one match. `sign` is "=", "!=", "=~" or "!~". */
bool selector_add_match(struct params *params, const char *flag, const char *key, const char *sign, const char *value,
                        struct err *err);
/* Appends a pattern that matches just this text. */
void selector_quote(const char *text, struct buf *out);
