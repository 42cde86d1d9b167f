#include "lib/store/index/selection.h"

#include "lib/base/coder.h"
#include "lib/store/db/db.h"

const struct param_spec selection_params[] = {
    {.name = "service", .value = "NAME", .help = "only this service"},
    {.name = "where", .value = "MATCH", .help = "only these labels: K=V, K!=V, K=~REGEX or K!~REGEX", .repeats = true},
    {.name = "process", .value = "ID", .help = "only this process, or those whose name goes on from it with a slash"},
    {.name = "host", .value = "NAME", .help = "only the processes of this host"},
    {.name = "since", .value = "TIME", .help = "from this time on: RFC 3339, a date, Unix seconds or an age like 2h"},
    {.name = "until", .value = "TIME", .help = "before this time"},
    {.name = "profile",
     .value = "ID",
     .help = "only this profile: an id from `profiles`, first, last, last~N, or peak, which has the most in use"},
    {0},
};

void selection_deinit(struct selection *selection) {
    for (size_t i = 0; i < selection->matches.len; i++)
        pattern_destroy(selection->matches.at[i].pattern);
    vec_deinit(&selection->matches);
    string_set_deinit(&selection->strings);
}

bool selection_add_match(struct selection *selection, const char *key, enum match_kind kind, const char *value,
                         struct err *err) {
    struct label_match match = {.key = key, .value = value, .kind = kind};
    if (!vec_reserve(&selection->matches, 1))
        return err_nomem(err);
    if (!string_set_keep(&selection->strings, &match.key, err) ||
        !string_set_keep(&selection->strings, &match.value, err))
        return false;
    if ((kind == MATCH_PATTERN || kind == MATCH_NOT_PATTERN) &&
        !pattern_create(value, PATTERN_WHOLE_TEXT, &match.pattern, err))
        return false;
    selection->matches.at[selection->matches.len++] = match;
    return true;
}

bool selection_add_where(struct selection *selection, const char *text, struct err *err) {
    static const struct {
        const char *sign;
        enum match_kind kind;
    } operators[] = {{"=~", MATCH_PATTERN}, {"!~", MATCH_NOT_PATTERN}, {"!=", MATCH_NOT_EQUAL}, {"=", MATCH_EQUAL}};
    SCOPED(free_scoped) char *copy = strdup(text);
    if (!copy)
        return err_nomem(err);
    char *sign = copy + strcspn(copy, "=!");
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        size_t len = strlen(operators[i].sign);
        if (strncmp(sign, operators[i].sign, len) != 0)
            continue;
        *sign = '\0';
        const char *key = text_trim(copy);
        if (*key)
            return selection_add_match(selection, key, operators[i].kind, text_trim(sign + len), err);
        break;
    }
    return err_set(err, ERR_USAGE, "\"%.200s\" is none of KEY=VALUE, KEY!=VALUE, KEY=~REGEX and KEY!~REGEX", text);
}

struct flag_name {
    char s[64];
};

static struct flag_name flag(const char *prefix, const char *name) {
    struct flag_name full;
    snprintf(full.s, sizeof full.s, "%s%s", prefix, name);
    return full;
}

static void read_text(const struct params *params, const char *name, const char **out) {
    const char *value = params_get(params, name);
    if (value)
        *out = value;
}

bool selection_read(struct selection *selection, const struct params *params, const char *prefix, int64_t now_ms,
                    struct err *err) {
    read_text(params, flag(prefix, "service").s, &selection->service);
    read_text(params, flag(prefix, "process").s, &selection->process);
    read_text(params, flag(prefix, "host").s, &selection->host);
    selection->now_ms = now_ms;
    const char *where;
    for (size_t at = 0; (where = params_next(params, flag(prefix, "where").s, &at));)
        if (!selection_add_where(selection, where, err))
            return err_prefix(err, "--%swhere", prefix);
    uint64_t profile_id = (uint64_t)selection->profile_id;
    if (!params_time(params, flag(prefix, "since").s, now_ms, &selection->since_ms, err) ||
        !params_time(params, flag(prefix, "until").s, now_ms, &selection->until_ms, err) ||
        !params_u64(params, flag(prefix, "profile").s, 1, INT64_MAX, &profile_id, err))
        return false;
    selection->profile_id = (int64_t)profile_id;
    if (selection->until_ms != TIME_NONE && selection->since_ms >= selection->until_ms)
        return err_set(err, ERR_USAGE, "--%ssince (%s) must be before --%suntil (%s)", prefix,
                       text_of_time(selection->since_ms).s, prefix, text_of_time(selection->until_ms).s);
    return true;
}

const char *label_value(const char *service, const struct label *labels, size_t count, const char *key) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(labels[i].key, key) == 0)
            return labels[i].value;
    return strcmp(key, SERVICE_LABEL) == 0 ? service : "";
}

bool label_match_test(const struct label_match *match, const char *value, bool *matches, struct err *err) {
    bool equal = strcmp(value, match->value) == 0;
    if (match->pattern && !pattern_match(match->pattern, value, &equal, err))
        return false;
    *matches = equal == (match->kind == MATCH_EQUAL || match->kind == MATCH_PATTERN);
    return true;
}

bool selection_match_labels(const struct selection *selection, const char *service, const struct label *labels,
                            size_t count, bool *matches, struct err *err) {
    *matches = true;
    for (size_t m = 0; *matches && m < selection->matches.len; m++) {
        const struct label_match *match = &selection->matches.at[m];
        if (!label_match_test(match, label_value(service, labels, count, match->key), matches, err))
            return false;
    }
    return true;
}

static bool is_under(const char *name, const char *stem) {
    size_t len = strlen(stem);
    return strncmp(name, stem, len) == 0 && name[len] == '/';
}

bool selection_has_process(const struct selection *selection, const char *process, const char *host) {
    return (!selection->process || strcmp(process, selection->process) == 0 || is_under(process, selection->process)) &&
           (!selection->host || (*host ? strcmp(host, selection->host) == 0 : is_under(process, selection->host)));
}

static void code_optional(struct coder *c, const char **text) {
    if (code_number(c, *text != NULL, true))
        code_text(c, text);
}

/* Its matches follow. */
static void code_selection(struct coder *c, struct selection *selection) {
    code_time(c, &selection->since_ms);
    code_time(c, &selection->until_ms);
    CODE(c, selection->profile_id, INT64_MAX);
    CODE(c, selection->min_life_ms, INT64_MAX);
    CODE(c, selection->sources, UINT32_MAX);
    code_build_id(c, &selection->build);
    code_optional(c, &selection->service);
    code_optional(c, &selection->process);
    code_optional(c, &selection->host);
}

static void code_match(struct coder *c, struct label_match *match) {
    CODE(c, match->kind, MATCH_NOT_PATTERN);
    code_text(c, &match->key);
    code_text(c, &match->value);
}

void selection_encode(const struct selection *selection, struct buf *out) {
    struct coder c = coder_writing(out);
    struct selection copy = *selection;
    code_selection(&c, &copy);
    for (size_t i = 0; i < selection->matches.len; i++) {
        struct label_match match = selection->matches.at[i];
        code_match(&c, &match);
    }
}

bool selection_decode(struct bytes stored, struct selection *out, struct err *err) {
    struct coder c = coder_reading(stored);
    const char **texts[] = {&out->service, &out->process, &out->host};
    code_selection(&c, out);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (*texts[i] && !string_set_keep(&out->strings, texts[i], err))
            return false;
    for (struct label_match match = {0}; coder_has_more(&c);) {
        code_match(&c, &match);
        if (!c.failed && !selection_add_match(out, match.key, match.kind, match.value, err))
            return false;
    }
    return !c.failed || err_damaged(err, "a selection cannot be decoded");
}
