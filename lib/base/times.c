#include "lib/base/times.h"

#include "lib/base/vec.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

static const struct unit {
    const char *name;
    int64_t ms;
} units[] = {
    {"ms", 1}, {"s", SECOND_MS}, {"min", MINUTE_MS}, {"m", MINUTE_MS}, {"h", HOUR_MS}, {"d", DAY_MS}, {"w", 7 * DAY_MS},
};

static int64_t clock_ms(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return time_of_timespec(now);
}

int64_t time_now_ms(void) {
    return clock_ms(CLOCK_REALTIME);
}

int64_t time_monotonic_ms(void) {
    return clock_ms(CLOCK_MONOTONIC);
}

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t");
}

/* Adds one "NUMBER UNIT" to *total_ms and returns what follows, or NULL. */
static const char *take_term(const char *text, double *total_ms) {
    double number;
    text = text_take_decimal(text, &number);
    for (size_t i = 0; text && i < COUNT_OF(units); i++) {
        size_t len = strlen(units[i].name);
        if (strncmp(skip_spaces(text), units[i].name, len) == 0) {
            *total_ms += number * (double)units[i].ms;
            return skip_spaces(skip_spaces(text) + len);
        }
    }
    return NULL;
}

static bool read_seconds(const char *text, double *ms) {
    double seconds;
    const char *end = text_take_decimal(text, &seconds);
    if (!end || *skip_spaces(end))
        return false;
    *ms = seconds * SECOND_MS;
    return true;
}

static bool read_terms(const char *text, double *ms) {
    *ms = 0;
    do
        text = take_term(text, ms);
    while (text && *text);
    return text != NULL;
}

bool duration_parse(const char *text, int64_t *out_ms, struct err *err) {
    double ms;
    text = skip_spaces(text);
    if (!(read_seconds(text, &ms) || read_terms(text, &ms)) || ms > (double)TIME_MAX_MS)
        return err_set(err, ERR_USAGE, "\"%.80s\" is not a duration such as 30s, 10m, 1h30m or 90d", text);
    *out_ms = (int64_t)(2 * ms + 1) / 2; /* rounds without libm, which the agent does not link */
    return true;
}

/* Reads "HH:MM[:SS[.fraction]] ZONE", where the zone is Z, UTC or an offset, and the space is optional. */
static bool read_clock(const char *text, double *ms) {
    struct tm clock = {0};
    text = strptime(text, "%H:%M", &clock);
    bool has_seconds = text && *text == ':';
    if (has_seconds)
        text = strptime(text, ":%S", &clock);
    if (!text)
        return false;
    int64_t fraction_ms = 0;
    if (has_seconds && *text == '.' && isdigit((unsigned char)text[1]))
        for (int weight = 100; isdigit((unsigned char)*++text); weight /= 10)
            fraction_ms += (*text - '0') * weight;
    text = skip_spaces(text);
    if (strncasecmp(text, "UTC", strlen("UTC")) == 0)
        text += strlen("UTC");
    else
        text = *text == 'z' ? text + 1 : strptime(text, "%z", &clock);
    int64_t seconds = (((clock.tm_hour * 60) + clock.tm_min) * 60) + clock.tm_sec - clock.tm_gmtoff;
    *ms = (double)((seconds * SECOND_MS) + fraction_ms);
    return text && !*skip_spaces(text);
}

static bool read_date(const char *text, double *ms) {
    struct tm date = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &date);
    int day = date.tm_mday;
    double clock = 0;
    if (!rest || (*skip_spaces(rest) && !(strchr("Tt ", *rest) && read_clock(rest + 1, &clock))))
        return false;
    *ms = ((double)timegm(&date) * SECOND_MS) + clock;
    return date.tm_mday == day; /* timegm() moves 30 February into March */
}

bool time_parse(const char *text, int64_t now_ms, int64_t *out_ms, struct err *err) {
    double ms;
    text = skip_spaces(text);
    if (strcasecmp(text, "now") == 0)
        ms = (double)now_ms;
    else if (read_terms(text, &ms))
        ms = fmax(0, (double)now_ms - ms);
    else if (!read_seconds(text, &ms) && !read_date(text, &ms))
        return err_set(err, ERR_USAGE,
                       "\"%.80s\" is not a time; give 2026-03-01T12:00:00Z or 2026-03-01 12:00 UTC (with the zone), "
                       "2026-03-01, Unix seconds, now, or an age such as 2h",
                       text);
    if (ms < 0 || ms > (double)TIME_MAX_MS)
        return err_set(err, ERR_USAGE, "\"%.80s\" is outside the years 1970 to 9999; Unix time counts seconds", text);
    *out_ms = llround(ms);
    return true;
}

struct short_text text_of_time(int64_t ms) {
    struct short_text text = {"?"};
    time_t seconds = ms / SECOND_MS;
    struct tm parts;
    if (ms < 0 || !gmtime_r(&seconds, &parts))
        return text;
    size_t len = strftime(text.s, sizeof text.s, "%Y-%m-%dT%H:%M:%SZ", &parts);
    if (len > 0 && ms % SECOND_MS)
        snprintf(text.s + len - 1, sizeof text.s - len, ".%03dZ", (int)(ms % SECOND_MS));
    return text;
}

struct short_text text_of_duration(double ms) {
    static const struct unit shown[] = {{"d", DAY_MS}, {"h", HOUR_MS}, {"min", MINUTE_MS}, {"s", SECOND_MS}, {"ms", 1}};
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(shown) && fabs(ms) < (double)shown[unit].ms)
        unit++;
    struct short_text text;
    snprintf(text.s, sizeof text.s, "%g %s", round(ms / (double)shown[unit].ms * 10) / 10, shown[unit].name);
    return text;
}
