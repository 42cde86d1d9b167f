/* Turns the selection flags into load->selection. */
#include "lib/commands/common/load.h"
#include "lib/select/listing.h"

#include <inttypes.h>

const struct param_spec base_params[] = {
    {.name = "base-service", .value = "NAME", .help = "compare with this service"},
    {.name = "base-where",
     .value = "MATCH",
     .help = "compare with these labels; --where still holds for other keys",
     .repeats = true},
    {.name = "base-process", .value = "ID", .help = "compare with this process"},
    {.name = "base-host", .value = "NAME", .help = "compare with the processes of this host"},
    {.name = "base-since", .value = "TIME", .help = "compare with the time from here on, by default up to --since"},
    {.name = "base-until", .value = "TIME", .help = "compare with the time before this"},
    {.name = "base-own-time", .help = "do not apply --since and --until to the base"},
    {.name = "base-profile",
     .value = "ID",
     .help = "compare with this profile: an id, previous, first, peak or last~N"},
    {0},
};

/* Which of a selection's profiles is meant. They are listed newest first. */
struct pick {
    struct load *load;
    uint64_t back;     /* how many to pass over */
    bool oldest;       /* take the last that is listed */
    bool highest;      /* take the one with the most bytes in use */
    int64_t before_id; /* count only from the one after this; 0: from the start */
    int64_t before_ms; /* count only those up to this time; 0: all */
    uint64_t seen;
    int64_t id; /* of the one taken so far */
    const char *service, *process;
};

static bool consider_profile(void *context, const struct profile_row *row, struct err *err) {
    struct pick *pick = context;
    if (pick->before_id) {
        if (row->id == pick->before_id)
            pick->before_id = 0;
        return true;
    }
    if (pick->before_ms && row->time_ms > pick->before_ms)
        return true;
    if (pick->seen++ != pick->back && !pick->oldest)
        return true;
    pick->id = row->id;
    pick->load->peak_ms = row->peak ? row->time_ms : 0;
    pick->service = row->service;
    pick->process = row->process;
    struct string_set *strings = &pick->load->selection.strings;
    return string_set_keep(strings, &pick->service, err) && string_set_keep(strings, &pick->process, err);
}

static bool read_pick(const char *word, const char *prefix, const struct load *other, struct pick *pick,
                      struct err *err) {
    static const char counted[] = "last~";
    uint64_t id;
    if (strcmp(word, "last") == 0)
        return true;
    if (strcmp(word, "first") == 0) {
        pick->oldest = true;
        return true;
    }
    if (strcmp(word, "peak") == 0) {
        pick->highest = true;
        return true;
    }
    if (strncmp(word, counted, strlen(counted)) == 0 && text_to_u64(word + strlen(counted), &pick->back, err))
        return true;
    if (other && strcmp(word, "previous") == 0) {
        pick->before_ms = other->peak_ms; /* a peak is not listed */
        pick->before_id = other->peak_ms ? 0 : other->selection.profile_id;
        return other->selection.profile_id ||
               err_set(err, ERR_USAGE, "--base-profile previous needs a --profile, such as last");
    }
    if (!text_to_u64(word, &id, err) || id == 0 || id > INT64_MAX)
        return err_set(err, ERR_USAGE, "--%sprofile: \"%.64s\" is none of an id, %sfirst, peak, last and last~N",
                       prefix, word, *prefix ? "previous, " : "");
    pick->load->selection.profile_id = (int64_t)id;
    return true;
}

static bool pick_profile(struct load *load, const char *word, const char *prefix, const struct load *other,
                         struct store_reader *reader, struct err *err) {
    struct pick pick = {.load = load};
    if (!read_pick(word, prefix, other, &pick, err))
        return false;
    uint64_t limit = pick.oldest || pick.before_id || pick.before_ms ? 0 : add_saturating(pick.back, 1);
    if (!(pick.highest ? store_find_peak(reader, &load->selection, consider_profile, &pick, err)
                       : store_list_profiles(reader, &load->selection, limit > INT64_MAX ? 0 : limit, consider_profile,
                                             &pick, err)))
        return false;
    if (pick.id) {
        load->selection.profile_id = pick.id;
        load->selection.service = pick.service;
        load->owner = pick.process;
        return true;
    }
    if (other && strcmp(word, "previous") == 0)
        return err_set(err, ERR_NOT_FOUND, "profile %" PRId64 " is the first of its process, so none is previous",
                       other->selection.profile_id);
    if (pick.seen)
        return err_set(err, ERR_NOT_FOUND, "--%sprofile %s: the selection has only %" PRIu64 " profile%s", prefix, word,
                       pick.seen, pick.seen == 1 ? "" : "s");
    /* An empty selection is explained later, like any other. One that is not must never stand in for its profile. */
    struct coverage coverage;
    return store_cover(reader, &load->selection, &coverage, NULL, err) &&
           (!coverage.fields ||
            err_set(err, ERR_NOT_FOUND, "--%sprofile %s: no single profile %sis kept in the selected time", prefix,
                    word, pick.highest ? "with in-use values " : ""));
}

/* Reads all flags with this prefix but the profile's, which may be a word. */
static bool read_flags(struct load *load, const struct query *query, const char *prefix, const char *profile_flag,
                       struct err *err) {
    for (size_t i = 0; i < query->params->items.len; i++) {
        const struct param *param = &query->params->items.at[i];
        if (strcmp(param->name, profile_flag) != 0 && !params_add(&load->flags, param->name, param->value, err))
            return false;
    }
    return selection_read(&load->selection, &load->flags, prefix, query->now_ms, err);
}

/* A range between two reports has the earlier one's in-use values. For any other metric it is empty. */
static field_set available_fields(const struct coverage *coverage, const struct params *params) {
    const char *asked = params_get(params, "metric");
    for (const struct metric *metric = metrics; asked && !coverage->profiles && metric->name; metric++)
        if (strcmp(metric->name, asked) == 0 && !metric_is_gauge(metric))
            return 0;
    return coverage->fields;
}

static bool cover(struct load *load, const struct query *query, struct store_reader *reader, struct err *err) {
    if (!store_cover(reader, &load->selection, &load->coverage, &load->services, err))
        return false;
    load->available = available_fields(&load->coverage, query->params);
    return true;
}

bool load_select(struct load *load, const struct query *query, struct store_reader *reader, struct err *err) {
    const char *profile = params_get(query->params, "profile");
    return read_flags(load, query, "", "profile", err) &&
           (!profile || pick_profile(load, profile, "", NULL, reader, err)) && cover(load, query, reader, err);
}

static bool inherit_matches(struct selection *base, const struct selection *other, struct err *err) {
    size_t own = base->matches.len;
    for (size_t m = 0; m < other->matches.len; m++) {
        const struct label_match *match = &other->matches.at[m];
        bool replaced = false;
        for (size_t i = 0; i < own; i++)
            replaced |= strcmp(base->matches.at[i].key, match->key) == 0;
        if (!replaced && !selection_add_match(base, match->key, match->kind, match->value, err))
            return false;
    }
    return true;
}

static void inherit_range(struct selection *base, const struct selection *other) {
    if (base->until_ms != TIME_NONE)
        return;
    if (base->since_ms == TIME_NONE) {
        base->since_ms = other->since_ms;
        base->until_ms = other->until_ms;
    } else if (base->since_ms < other->since_ms) {
        base->until_ms = other->since_ms;
    } else if (base->since_ms < other->until_ms) {
        base->until_ms = other->until_ms;
    }
}

static bool inherit(struct selection *base, const struct params *flags, const struct load *other, bool range,
                    struct err *err) {
    /* A process belongs to one service and one set of labels, so it is no default for a base that names others. */
    if (!base->process && !base->service && !base->host && !base->matches.len)
        base->process = other->owner ? other->owner : other->selection.process;
    if (!base->host && !params_get(flags, "base-process"))
        base->host = other->selection.host;
    if (!base->service)
        base->service = other->selection.service;
    if (range)
        inherit_range(base, &other->selection);
    return (!base->process || string_set_keep(&base->strings, &base->process, err)) &&
           (!base->service || string_set_keep(&base->strings, &base->service, err)) &&
           inherit_matches(base, &other->selection, err);
}

bool load_select_base(struct load *load, const struct load *other, const struct query *query,
                      struct store_reader *reader, struct err *err) {
    bool any_flag = false;
    for (const struct param_spec *spec = base_params; spec->name; spec++)
        any_flag |= params_get(query->params, spec->name) != NULL;
    if (!any_flag && !params_get(query->params, "profile"))
        return err_set(
            err, ERR_USAGE,
            "say what to compare with: --base-where, --base-since, --base-until, --base-process, --base-host, "
            "--base-profile or --base-service");
    const char *profile = any_flag ? params_get(query->params, "base-profile") : "previous";
    if (params_get(query->params, "profile") && !other->owner)
        return load_explain_empty(other, reader, err);
    bool by_id = profile && profile[strspn(profile, "0123456789")] == '\0';
    bool previous = profile && strcmp(profile, "previous") == 0;
    bool own_time = previous || params_switch(query->params, "base-own-time");
    return read_flags(load, query, "base-", "base-profile", err) &&
           (by_id || inherit(&load->selection, query->params, other, !own_time, err)) &&
           (!profile || pick_profile(load, profile, "base-", other, reader, err)) && cover(load, query, reader, err);
}
