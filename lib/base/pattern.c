#include "lib/base/pattern.h"

#include "lib/base/buf.h"

#include <stdlib.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    MATCH_MAX_STEPS = 10 * 1000 * 1000, /* about a tenth of a second */
    MATCH_MAX_KIB = 64 * 1024,
    BYTES_PER_STEP = 16, /* that a repeat such as \w* runs over in the time of a step */
};

struct pattern {
    pcre2_code *code;
    char text[]; /* for messages */
};

/* Copies the bracket set that opens at `at`, and returns what follows it. */
static const char *copy_set(const char *at, struct buf *out) {
    size_t opening = at[1] == '^' ? 2 : 1;
    buf_append(out, at, opening);
    at += opening;
    if (*at && strchr("]:.=", *at))
        buf_printf(out, "\\%c", *at++);
    while (*at && *at != ']') {
        const char *end =
            at[0] == '[' && at[1] && strchr(":.=", at[1]) ? strstr(at + 2, (char[]){at[1], ']', 0}) : NULL;
        size_t len = end ? (size_t)(end - at) + 2 : 1U + (at[0] == '\\' && at[1]);
        if (len == strlen("[.x.]") && at[1] != ':')
            buf_printf(out, "\\x%02x", (unsigned char)at[2]);
        else
            buf_append(out, at, len);
        at += len;
    }
    return at;
}

/* POSIX has a few spellings that PCRE2 refuses or misreads: [[.x.]], [[=x=]], sets such as [:.:], a ) that closes
 * nothing, and {,N}. */
static void respell_posix(const char *at, struct buf *out) {
    for (size_t depth = 0; *at;) {
        const char *end = at + 1 + (at[0] == '\\' && at[1]);
        if (*at == '[') {
            at = copy_set(at, out);
            continue;
        }
        if (strncmp(at, "\\Q", 2) == 0)
            end = strstr(at, "\\E") ? strstr(at, "\\E") : at + strlen(at);
        else if (*at == '(')
            depth++;
        else if (*at == ')' && depth > 0)
            depth--;
        else if (*at == ')')
            buf_printf(out, "\\");
        buf_append(out, at, (size_t)(end - at));
        if (strncmp(at, "{,", 2) == 0 && at[2 + strspn(at + 2, "0123456789")] == '}')
            buf_printf(out, "0");
        at = end;
    }
    buf_append(out, "", 1);
}

static bool explain_refusal(const char *text, int code, struct err *err) {
    if (code == PCRE2_ERROR_HEAP_FAILED)
        return err_nomem(err);
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(code, reason, sizeof reason);
    bool too_large = code == PCRE2_ERROR_PATTERN_TOO_LARGE || code == PCRE2_ERROR_PARENTHESES_NEST_TOO_DEEP;
    return err_set(err, too_large ? ERR_LIMIT : ERR_USAGE, "bad pattern \"%.200s\": %s", text, reason);
}

bool pattern_create(const char *text, enum pattern_scope scope, struct pattern **out, struct err *err) {
    size_t len = strlen(text);
    if (len > PATTERN_MAX_BYTES)
        return err_set(err, ERR_LIMIT, "the pattern \"%.200s\" is longer than %d bytes", text, PATTERN_MAX_BYTES);
    SCOPED(buf_deinit) struct buf spelled = {0};
    respell_posix(text, &spelled);
    if (!buf_ok(&spelled, err))
        return false;
    struct pattern *pattern = malloc(sizeof *pattern + len + 1);
    if (!pattern)
        return err_nomem(err);
    memcpy(pattern->text, text, len + 1);

    uint32_t options = PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_UTF | PCRE2_AUTO_CALLOUT;
    if (scope == PATTERN_WHOLE_TEXT)
        options |= PCRE2_ANCHORED | PCRE2_ENDANCHORED;
    int code;
    PCRE2_SIZE offset;
    pattern->code = pcre2_compile(spelled.data, PCRE2_ZERO_TERMINATED, options, &code, &offset, NULL);
    if (!pattern->code) {
        free(pattern);
        return explain_refusal(text, code, err);
    }
    *out = pattern;
    return true;
}

void pattern_destroy(struct pattern *pattern) {
    if (pattern)
        pcre2_code_free(pattern->code);
    free(pattern);
}

struct match_cost {
    size_t steps, position;
};

/* PCRE2 starts its own count again at every position in the text, which would multiply the limit by the length. */
static int count_step(pcre2_callout_block *block, void *context) {
    struct match_cost *cost = context;
    size_t advance = block->current_position > cost->position ? block->current_position - cost->position : 0;
    cost->position = block->current_position;
    cost->steps += 1 + advance / BYTES_PER_STEP;
    return cost->steps > MATCH_MAX_STEPS ? PCRE2_ERROR_MATCHLIMIT : 0;
}

static int run_match(const pcre2_code *code, const char *text) {
    pcre2_match_context *limits = pcre2_match_context_create(NULL);
    pcre2_match_data *data = pcre2_match_data_create(1, NULL);
    struct match_cost cost = {0};
    int result = PCRE2_ERROR_NOMEMORY;
    if (limits && data) {
        pcre2_set_match_limit(limits, MATCH_MAX_STEPS);
        pcre2_set_heap_limit(limits, MATCH_MAX_KIB);
        pcre2_set_callout(limits, count_step, &cost);
        result = pcre2_match(code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, data, limits);
    }
    pcre2_match_data_free(data);
    pcre2_match_context_free(limits);
    return result;
}

bool pattern_match(const struct pattern *pattern, const char *text, bool *matches, struct err *err) {
    int result = run_match(pattern->code, text);
    if (result == PCRE2_ERROR_NOMEMORY)
        return err_nomem(err);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH)
        return err_set(err, ERR_LIMIT,
                       "the pattern \"%.200s\" is too slow on \"%.200s\" and was stopped; simplify its repeats, such "
                       "as (a+)+ to a+",
                       pattern->text, text);
    *matches = result >= 0;
    return true;
}
