#include "lib/base/err.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct err *err, const char *separator, const char *text) {
    size_t len = strlen(err->msg);
    if (snprintf(err->msg + len, sizeof err->msg - len, "%s%s", separator, text) < 0)
        err->msg[len] = '\0';
}

/* The arguments may point into err->msg. */
__attribute__((format(printf, 2, 0))) static void set_message(struct err *err, const char *fmt, va_list args) {
    char msg[sizeof err->msg];
    vsnprintf(msg, sizeof msg, fmt, args);
    memcpy(err->msg, msg, strlen(msg) + 1);
}

void err_fill(struct err *err, enum err_cause cause, uint64_t offset, const char *fmt, ...) {
    va_list args;
    va_start(args, fmt);
    set_message(err, fmt, args);
    va_end(args);
    err->cause = cause;
    err->offset = offset;
}

static enum err_cause cause_of_errno(int number) {
    switch (number) {
    case ENOMEM:
        return ERR_NOMEM;
    case ENOENT:
        return ERR_NOT_FOUND;
    case EACCES:
    case EPERM:
        return ERR_DENIED;
    case ENOSPC:
    case EDQUOT:
    case EMFILE:
    case ENFILE:
    case EAGAIN:
        return ERR_UNAVAILABLE;
    default:
        return ERR_IO;
    }
}

void err_fill_errno(struct err *err, const char *fmt, ...) {
    int number = errno;
    va_list args;
    va_start(args, fmt);
    set_message(err, fmt, args);
    va_end(args);
    char text[128];
    append(err, ": ", strerror_r(number, text, sizeof text));
    err->cause = cause_of_errno(number);
    err->offset = ERR_NO_OFFSET;
}

void err_fill_prefix(struct err *err, const char *fmt, ...) {
    struct err inner = *err;
    va_list args;
    va_start(args, fmt);
    set_message(err, fmt, args);
    va_end(args);
    append(err, ": ", inner.msg);
}

bool err_blame_user(struct err *err) {
    if (!err_is_retryable(err->cause))
        err->cause = ERR_USAGE;
    return false;
}

void err_spell_offset(struct err *err) {
    if (err->offset != ERR_NO_OFFSET)
        err_fill(err, err->cause, ERR_NO_OFFSET, "%s (at offset %" PRIu64 ")", err->msg, err->offset);
}

bool err_is_retryable(enum err_cause cause) {
    return cause == ERR_UNAVAILABLE || cause == ERR_NOMEM || cause == ERR_IO || cause == ERR_CANCELLED;
}

const char *err_cause_name(enum err_cause cause) {
    static const char *const names[] = {
        [ERR_TRUNCATED] = "truncated",
        [ERR_MALFORMED] = "malformed",
        [ERR_UNSUPPORTED] = "unsupported",
        [ERR_LIMIT] = "limit",
        [ERR_USAGE] = "usage",
        [ERR_NOT_FOUND] = "not_found",
        [ERR_DENIED] = "denied",
        [ERR_UNAVAILABLE] = "unavailable",
        [ERR_NOMEM] = "no_memory",
        [ERR_IO] = "io",
        [ERR_DAMAGED] = "damaged",
        [ERR_CANCELLED] = "cancelled",
    };
    return cause >= ERR_TRUNCATED && cause <= ERR_CANCELLED ? names[cause] : "unspecified";
}
