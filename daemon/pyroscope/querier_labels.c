/* The methods that tell what there is. Pyroscope has a series for each profile type, where we have one with several
 * metrics, so each of our label sets stands for several of theirs. */
#include "daemon/pyroscope/querier.h"
#include "lib/base/names.h"
#include "lib/base/times.h"

enum { MATCHERS_MAX = 32, SET_LABELS_MAX = LABELS_MAX + 1 + TYPE_LABELS };

/* Any of the matchers may hold, so each is a query. With no keys, the sets have all their labels. */
static bool add_queries(struct querier_call *call, char *const *matchers, size_t matcher_count,
                        struct querier_selection selection, char *const *keys, size_t key_count, struct err *err) {
    if (matcher_count > MATCHERS_MAX)
        return err_set(err, ERR_LIMIT, "a request may have at most %d matchers", MATCHERS_MAX);
    if (key_count > SET_LABELS_MAX)
        return err_set(err, ERR_LIMIT, "a request may have at most %d label names", SET_LABELS_MAX);
    for (size_t i = 0; i == 0 || i < matcher_count; i++) {
        struct querier_query *query;
        selection.selector = matcher_count ? matchers[i] : "";
        if (!querier_add_query(call, "labelsets", &selection, &query, err))
            return false;
        for (size_t key = 0; key < key_count; key++)
            if (!params_add(&query->params, "key", keys[key], err))
                return false;
    }
    return true;
}

#define RANGE_OF(request) ((struct querier_selection){.start_ms = (request)->start, .end_ms = (request)->end})

/* A key that only types have, for when no label of ours is wanted. */
static char *const no_label[] = {"__profile_type__"};

static bool read_profile_types(struct querier_call *call, struct err *err) {
    const Querier__V1__ProfileTypesRequest *request = call->request;
    return add_queries(call, NULL, 0, RANGE_OF(request), no_label, 1, err);
}

static bool read_label_names(struct querier_call *call, struct err *err) {
    const Types__V1__LabelNamesRequest *request = call->request;
    return add_queries(call, request->matchers, request->n_matchers, RANGE_OF(request), NULL, 0, err);
}

static bool read_label_values(struct querier_call *call, struct err *err) {
    const Types__V1__LabelValuesRequest *request = call->request;
    return (request->name[0] || err_set(err, ERR_USAGE, "name: say whose values are wanted")) &&
           add_queries(call, request->matchers, request->n_matchers, RANGE_OF(request), &request->name, 1, err);
}

static bool read_series(struct querier_call *call, struct err *err) {
    const Querier__V1__SeriesRequest *request = call->request;
    return add_queries(call, request->matchers, request->n_matchers, RANGE_OF(request), request->label_names,
                       request->n_label_names, err);
}

static bool read_profile_stats(struct querier_call *call, struct err *err) {
    return add_queries(call, NULL, 0, (struct querier_selection){0}, no_label, 1, err);
}

/* One of Pyroscope's series, with the labels that were asked for, by name. */
struct label_set {
    const struct profile_type *type;
    Types__V1__LabelPair pairs[SET_LABELS_MAX];
    size_t count;
};

static void add_pair(struct label_set *set, const char *name, const char *value) {
    if (set->count < SET_LABELS_MAX) {
        Types__V1__LabelPair *pair = &set->pairs[set->count++];
        types__v1__label_pair__init(pair);
        pair->name = (char *)name;
        pair->value = (char *)value;
    }
}

static int compare_pairs(const void *a, const void *b) {
    return strcmp(((const Types__V1__LabelPair *)a)->name, ((const Types__V1__LabelPair *)b)->name);
}

static bool has_text(const json_t *array, const char *text) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (strcmp(json_string_value(json_array_get(array, i)), text) == 0)
            return true;
    return false;
}

static bool wants_key(const struct params *params, const char *key) {
    const char *wanted;
    for (size_t at = 0; (wanted = params_next(params, "key", &at));)
        if (strcmp(wanted, key) == 0)
            return true;
    return !params_get(params, "key");
}

static void fill_set(struct label_set *set, const json_t *row, const struct params *params) {
    const char *key;
    json_t *value;
    set->count = 0;
    json_object_foreach (json_object_get(row, "labels"), key, value)
        if (!profile_type_label(set->type, key))
            add_pair(set, key, json_string_value(value));
    for (size_t i = 0; i < TYPE_LABELS; i++)
        if (wants_key(params, type_label_names[i]))
            add_pair(set, type_label_names[i], profile_type_label(set->type, type_label_names[i]));
    qsort(set->pairs, set->count, sizeof *set->pairs, compare_pairs);
}

/* Adds the parts of the response that one set gives. */
typedef bool parts_fn(struct label_set *set, struct string_set *parts, struct err *err);

static bool add_part(struct string_set *parts, const ProtobufCMessage *part, struct err *err) {
    SCOPED(buf_deinit) struct buf packed = {0};
    uint32_t id;
    querier_append(&packed, part);
    return buf_ok(&packed, err) && string_set_add(parts, packed.data, packed.len, &id, err);
}

static bool collect(const struct querier_call *call, parts_fn *add_parts, struct string_set *parts, struct err *err) {
    struct label_set set;
    for (size_t i = 0; i < call->queries.len; i++) {
        const struct querier_query *query = &call->queries.at[i];
        const json_t *rows = json_object_get(query->answer, "labelsets");
        for (size_t n = 0; n < PROFILE_TYPES * json_array_size(rows); n++) {
            const json_t *row = json_array_get(rows, n % json_array_size(rows));
            set.type = &profile_types[n / json_array_size(rows)];
            if (!profile_type_is_in(set.type, query->types) ||
                !has_text(json_object_get(row, "metrics"), set.type->metric))
                continue;
            fill_set(&set, row, &query->params);
            if (!add_parts(&set, parts, err))
                return false;
        }
    }
    return true;
}

static bool write_messages(const struct querier_call *call, parts_fn *add_parts, struct buf *out, struct err *err) {
    SCOPED(string_set_deinit) struct string_set parts = {0};
    if (!collect(call, add_parts, &parts, err))
        return false;
    for (size_t i = 0; i < parts.items.len; i++)
        buf_append(out, parts.items.at[i].text, parts.items.at[i].len);
    return true;
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The responses for names and for values have the same form. */
static bool write_texts(const struct querier_call *call, parts_fn *add_texts, struct buf *out, struct err *err) {
    SCOPED(string_set_deinit) struct string_set texts = {0};
    if (!collect(call, add_texts, &texts, err))
        return false;
    SCOPED(free_scoped) char **sorted = calloc(texts.items.len + 1, sizeof(char *));
    if (!sorted)
        return err_nomem(err);
    for (size_t i = 0; i < texts.items.len; i++)
        sorted[i] = (char *)texts.items.at[i].text;
    qsort(sorted, texts.items.len, sizeof(char *), compare_texts);
    Types__V1__LabelNamesResponse response = TYPES__V1__LABEL_NAMES_RESPONSE__INIT;
    response.n_names = texts.items.len;
    response.names = sorted;
    querier_append(out, &response.base);
    return true;
}

static bool add_type(struct label_set *set, struct string_set *parts, struct err *err) {
    Types__V1__ProfileType type = TYPES__V1__PROFILE_TYPE__INIT;
    type.id = (char *)set->type->id;
    type.name = (char *)profile_type_label(set->type, "__name__");
    type.sample_type = (char *)set->type->sample_type;
    type.sample_unit = (char *)set->type->unit;
    type.period_type = (char *)profile_type_label(set->type, "__period_type__");
    type.period_unit = (char *)profile_type_label(set->type, "__period_unit__");
    Querier__V1__ProfileTypesResponse part = QUERIER__V1__PROFILE_TYPES_RESPONSE__INIT;
    part.n_profile_types = 1;
    part.profile_types = (Types__V1__ProfileType *[]){&type};
    return add_part(parts, &part.base, err);
}

static bool add_series(struct label_set *set, struct string_set *parts, struct err *err) {
    Types__V1__LabelPair *pairs[SET_LABELS_MAX];
    for (size_t i = 0; i < set->count; i++)
        pairs[i] = &set->pairs[i];
    Types__V1__Labels labels = TYPES__V1__LABELS__INIT;
    labels.n_labels = set->count;
    labels.labels = pairs;
    Querier__V1__SeriesResponse part = QUERIER__V1__SERIES_RESPONSE__INIT;
    part.n_labels_set = 1;
    part.labels_set = (Types__V1__Labels *[]){&labels};
    return add_part(parts, &part.base, err);
}

static bool add_names(struct label_set *set, struct string_set *texts, struct err *err) {
    for (size_t i = 0; i < set->count; i++)
        if (!string_set_keep(texts, &(const char *){set->pairs[i].name}, err))
            return false;
    return true;
}

static bool add_value(struct label_set *set, struct string_set *texts, struct err *err) {
    return !set->count || string_set_keep(texts, &(const char *){set->pairs[0].value}, err);
}

static bool write_profile_types(const struct querier_call *call, struct buf *out, struct err *err) {
    return write_messages(call, add_type, out, err);
}

static bool write_series(const struct querier_call *call, struct buf *out, struct err *err) {
    return write_messages(call, add_series, out, err);
}

static bool write_label_names(const struct querier_call *call, struct buf *out, struct err *err) {
    return write_texts(call, add_names, out, err);
}

static bool write_label_values(const struct querier_call *call, struct buf *out, struct err *err) {
    return write_texts(call, add_value, out, err);
}

static bool write_profile_stats(const struct querier_call *call, struct buf *out, struct err *err) {
    const json_t *selection = json_object_get(call->queries.at->answer, "selection");
    Types__V1__GetProfileStatsResponse response = TYPES__V1__GET_PROFILE_STATS_RESPONSE__INIT;
    response.data_ingested = json_text_at(selection, "first_time")[0] != '\0';
    if (response.data_ingested &&
        !(time_parse(json_text_at(selection, "first_time"), 0, &response.oldest_profile_time, err) &&
          time_parse(json_text_at(selection, "last_time"), 0, &response.newest_profile_time, err)))
        return false;
    querier_append(out, &response.base);
    return true;
}

const struct querier_method querier_profile_types = {
    .name = "ProfileTypes",
    .request = &querier__v1__profile_types_request__descriptor,
    .response = &querier__v1__profile_types_response__descriptor,
    .read = read_profile_types,
    .write = write_profile_types,
};

const struct querier_method querier_label_names = {
    .name = "LabelNames",
    .request = &types__v1__label_names_request__descriptor,
    .response = &types__v1__label_names_response__descriptor,
    .read = read_label_names,
    .write = write_label_names,
};

const struct querier_method querier_label_values = {
    .name = "LabelValues",
    .request = &types__v1__label_values_request__descriptor,
    .response = &types__v1__label_values_response__descriptor,
    .read = read_label_values,
    .write = write_label_values,
};

const struct querier_method querier_series = {
    .name = "Series",
    .request = &querier__v1__series_request__descriptor,
    .response = &querier__v1__series_response__descriptor,
    .read = read_series,
    .write = write_series,
};

const struct querier_method querier_profile_stats = {
    .name = "GetProfileStats",
    .request = &types__v1__get_profile_stats_request__descriptor,
    .response = &types__v1__get_profile_stats_response__descriptor,
    .read = read_profile_stats,
    .write = write_profile_stats,
};
