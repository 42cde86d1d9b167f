/* One line on stderr for each event, as logfmt or JSON. Values are escaped, so no text can forge a line or a field.
 * Thread: any.
 *
 *     log_event(LEVEL_WARNING, "dump refused", "service", service, "error", err->msg);
 */
#pragma once

#include "daemon/settings.h"
#include "lib/base/text.h"

enum log_level { LEVEL_ERROR, LEVEL_WARNING, LEVEL_INFO, LEVEL_DEBUG };
extern const char *const log_level_names[]; /* ends with NULL */

/* `event` is a fixed phrase. Keys and values follow in pairs, all strings; a pair whose value is NULL is left out. */
#define log_event(level, ...)                                                                                          \
    log_write(level, (const char *const[]){__VA_ARGS__}, COUNT_OF(((const char *const[]){__VA_ARGS__})))

void log_write(enum log_level level, const char *const *words, size_t count);
/* Takes log-level and log-format. */
void log_configure(const struct settings *settings);
/* A number as a value: log_number(n).s. */
struct short_text log_number(uint64_t number);
