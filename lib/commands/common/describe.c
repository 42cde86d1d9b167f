/* Says what a selection is and holds, and why it is empty. */
#include "lib/commands/common/load.h"
#include "lib/commands/common/names.h"
#include "lib/select/processes.h"

#include <inttypes.h>

enum { PROCESSES_SHOWN = 3 };

/* Appends the flags that make the selection, with its times spelled out. */
static void describe_selection(const struct selection *selection, struct buf *out) {
    static const char *const signs[] = {
        [MATCH_EQUAL] = "=", [MATCH_NOT_EQUAL] = "!=", [MATCH_PATTERN] = "=~", [MATCH_NOT_PATTERN] = "!~"};
    SCOPED(buf_deinit) struct buf flags = {0};
    if (selection->service)
        buf_printf(&flags, " --service %s", selection->service);
    for (size_t i = 0; i < selection->matches.len; i++) {
        const struct label_match *match = &selection->matches.at[i];
        buf_printf(&flags, " --where %s%s%s", match->key, signs[match->kind], match->value);
    }
    if (selection->process)
        buf_printf(&flags, " --process %s", selection->process);
    if (selection->host)
        buf_printf(&flags, " --host %s", selection->host);
    if (selection->since_ms != TIME_NONE)
        buf_printf(&flags, " --since %s", text_of_time(selection->since_ms).s);
    if (selection->until_ms != TIME_NONE)
        buf_printf(&flags, " --until %s", text_of_time(selection->until_ms).s);
    if (selection->profile_id)
        buf_printf(&flags, " --profile %" PRId64, selection->profile_id);
    out->failed |= flags.failed;
    buf_printf(out, "%s", flags.len && !flags.failed ? (const char *)flags.data + 1 : "everything");
}

/* Names that a listing gives; of labels, the keys, or the values of `key`. */
struct found {
    struct string_set names;
    const char *key;
};

static void found_deinit(struct found *found) {
    string_set_deinit(&found->names);
}

static bool found_add(struct found *found, const char *name, struct err *err) {
    return string_set_keep(&found->names, &name, err);
}

static bool find_service(void *context, const struct service_row *row, struct err *err) {
    return found_add(context, row->service, err);
}

static bool find_process(void *context, const struct process_row *row, struct err *err) {
    return found_add(context, row->last.process, err);
}

static bool find_label(void *context, const struct label_row *row, struct err *err) {
    struct found *found = context;
    if (!found->key)
        return found_add(found, row->key, err);
    return strcmp(found->key, row->key) != 0 || found_add(found, row->value, err);
}

static bool describe_label(struct store_reader *reader, const struct selection *wider, const char *key, struct buf *out,
                           struct err *err) {
    SCOPED(found_deinit) struct found found = {.key = key};
    if (!store_list_labels(reader, wider, find_label, &found, err))
        return false;
    if (found.names.items.len) {
        buf_printf(out, "; %s is one of: ", key);
    } else {
        found.key = NULL;
        if (!store_list_labels(reader, wider, find_label, &found, err))
            return false;
        buf_printf(out, "; none has the label %s%s", key, found.names.items.len ? ", only: " : "");
    }
    describe_names(&found.names, out);
    return true;
}

static bool describe_processes(struct store_reader *reader, const struct selection *wider, struct buf *out,
                               struct err *err) {
    SCOPED(found_deinit) struct found found = {0};
    if (!store_list_processes(reader, wider, (struct process_order){.limit = PROCESSES_SHOWN}, find_process, &found,
                              err))
        return false;
    if (found.names.items.len)
        buf_printf(out, "; the newest processes are: ");
    describe_names(&found.names, out);
    return true;
}

static bool describe_services(struct store_reader *reader, struct buf *out, struct err *err) {
    SCOPED(found_deinit) struct found found = {0};
    const struct selection all = SELECTION_INIT;
    if (!store_list_services(reader, &all, find_service, &found, err))
        return false;
    buf_printf(out, "%s",
               found.names.items.len ? "the services are: "
                                     : "the store is empty. Send a profile with: memprofctl push --service NAME FILE");
    describe_names(&found.names, out);
    return true;
}

/* Says what there is where the selection found nothing. */
static bool describe_what_exists(const struct selection *selection, struct store_reader *reader, struct buf *out,
                                 struct err *err) {
    struct selection wider = SELECTION_INIT;
    wider.service = selection->service;
    struct coverage coverage;
    if (!store_cover(reader, &wider, &coverage, NULL, err))
        return false;
    if (!coverage.profiles)
        return describe_services(reader, out, err);
    buf_printf(out, "%s has %s profile%s, from %s to %s", wider.service ? wider.service : "the store",
               text_of_count(coverage.profiles).s, coverage.profiles == 1 ? "" : "s", text_of_time(coverage.first_ms).s,
               text_of_time(coverage.last_ms).s);
    for (size_t i = 0; i < selection->matches.len; i++)
        if (!describe_label(reader, &wider, selection->matches.at[i].key, out, err))
            return false;
    return !(selection->process || selection->host) || describe_processes(reader, &wider, out, err);
}

static bool explain_empty(const struct load *load, struct store_reader *reader, struct buf *out, struct err *err) {
    const struct selection *selection = &load->selection;
    SCOPED(buf_deinit) struct buf flags = {0};
    describe_selection(selection, &flags);
    if (!buf_ok(&flags, err))
        return false;
    bool narrowed = flags.data[0] == '-';
    buf_printf(out, "%s%s%s: ",
               selection->sources == SOURCES_COMPILER ? "no profile from --touch or MemProf " : DESCRIBE_EMPTY,
               narrowed ? "matches " : "was found", narrowed ? (const char *)flags.data : "");
    return describe_what_exists(selection, reader, out, err) && buf_ok(out, err);
}

bool load_explain_empty(const struct load *load, struct store_reader *reader, struct err *err) {
    SCOPED(buf_deinit) struct buf sentence = {0};
    return explain_empty(load, reader, &sentence, err) && err_set(err, ERR_NOT_FOUND, "%s", sentence.data);
}

static json_t *json_of_names(const struct string_set *names) {
    json_auto_t *array = json_array();
    for (size_t i = 0; i < names->items.len; i++)
        if (json_array_append_new(array, json_of_text(names->items.at[i].text)))
            return NULL;
    return json_incref(array);
}

bool load_describe(const struct load *load, struct store_reader *reader, json_t *answer, const char *key,
                   struct err *err) {
    const struct selection *selection = &load->selection;
    struct coverage coverage = load->coverage;
    coverage.fields |= load->available;
    json_t *object = json_of_coverage(&coverage);
    SCOPED(buf_deinit) struct buf text = {0};
    describe_selection(selection, &text);
    if (!json_put(answer, key, object, err) || !buf_ok(&text, err) ||
        !json_put(object, "services", json_of_names(&load->services), err) ||
        !json_put(object, "since", json_of_time(selection->since_ms), err) ||
        !json_put(object, "until", json_of_time(selection->until_ms), err) ||
        !json_put(object, "profile", selection->profile_id ? json_integer(selection->profile_id) : json_null(), err) ||
        !json_put(object, "moment", json_of_time(selection->profile_id ? TIME_NONE : coverage.moment_ms), err) ||
        (load->age_ms && !json_put(object, "age_ms", json_integer(load->age_ms), err)) ||
        !json_put(object, "text", json_of_text((const char *)text.data), err))
        return false;
    if (coverage.coarse &&
        !json_warn(answer, err, "part of %s is older than keep-detail: it covers whole hours and knows no process",
                   text.data))
        return false;
    if (load_has_ended(load) && load->profile.fields & FIELDS_GAUGE && !load->shows_allocated &&
        !json_warn(answer, err,
                   "nothing is in use, as the selected processes have ended; --profile last shows what one left "
                   "behind, --profile peak the heap at its highest, and --metric alloc_bytes what they allocated"))
        return false;
    text.len = 0;
    return !load_is_empty(load) || (explain_empty(load, reader, &text, err) && json_warn(answer, err, "%s", text.data));
}
