#include "lib/fleet/deletion.h"

#include "lib/base/cancel.h"
#include "lib/select/listing.h"
#include "lib/store/bookmark.h"

#include <unistd.h>

/* How long a daemon that may not be told to delete waits for the stream to do so. */
enum { AWAIT_MS = 2000, POLL_US = 10000 };

void deletion_list_deinit(deletion_list *list) {
    for (size_t i = 0; i < list->len; i++)
        buf_deinit(&list->at[i].encoded);
    vec_deinit(list);
}

/* Tells a profile from the others of its process and millisecond, in every store. Never 0. */
static uint64_t fingerprint_of(const struct profile_row *row) {
    uint64_t numbers[] = {row->peak,
                          row->sequence,
                          row->position,
                          row->source,
                          row->stacks,
                          row->dump_bytes,
                          row->fields & FIELD_BIT(FIELD_ALLOC_BYTES) ? row->totals[FIELD_ALLOC_BYTES] : 0,
                          row->fields & FIELD_BIT(FIELD_INUSE_BYTES) ? row->totals[FIELD_INUSE_BYTES] : 0};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        numbers[i] = htole64(numbers[i]);
    return hash64(numbers, sizeof numbers, hash64(row->process, strlen(row->process), 0)) | 1;
}

static bool encode_profile(void *out, const struct profile_row *row, struct err *err) {
    SCOPED(selection_deinit) struct selection selection = {
        .service = row->service, .process = row->process, .since_ms = row->time_ms, .until_ms = row->time_ms + 1};
    for (size_t i = 0; i < row->label_count; i++)
        if (!selection_add_match(&selection, row->labels[i].key, MATCH_EQUAL, row->labels[i].value, err))
            return false;
    buf_u64le(out, fingerprint_of(row));
    selection_encode(&selection, out);
    return true;
}

bool deletion_list_add(deletion_list *list, struct store_reader *reader, const struct selection *selection,
                       const char *service, struct err *err) {
    SCOPED(buf_deinit) struct buf encoded = {0};
    struct selection narrowed = *selection;
    narrowed.service = service;
    if (!selection->profile_id) {
        buf_u64le(&encoded, 0);
        selection_encode(&narrowed, &encoded);
    } else if (!store_list_profiles(reader, &narrowed, 1, encode_profile, &encoded, err)) {
        return false;
    }
    if (!buf_ok(&encoded, err) || !(encoded.len || err_set(err, ERR_NOT_FOUND, "the profile is gone already")) ||
        !(vec_push(list, (struct service_deletion){.service = service, .encoded = encoded}) || err_nomem(err)))
        return false;
    encoded = (struct buf){0};
    return true;
}

static bool decode(struct bytes encoded, struct selection *selection, uint64_t *fingerprint, struct err *err) {
    struct cursor c = cursor_over(encoded);
    return cursor_u64le(&c, "a delete's fingerprint", fingerprint, err) &&
           call_decode_selection((struct bytes){encoded.data + c.pos, cursor_left(&c)}, selection, err) &&
           ((selection->service && !selection->profile_id) ||
            err_set(err, ERR_MALFORMED, "a delete must name a service, and no profile's id"));
}

struct profile_search {
    uint64_t fingerprint;
    int64_t id;
};

static bool match_profile(void *context, const struct profile_row *row, struct err *err) {
    struct profile_search *search = context;
    (void)err;
    if (fingerprint_of(row) == search->fingerprint)
        search->id = row->id;
    return true;
}

static bool find_profile(struct store *store, const struct selection *selection, struct profile_search *search,
                         struct err *err) {
    SCOPED(store_reader_close) struct store_reader *reader = NULL;
    return store_reader_open(store, NULL, &reader, err) &&
           store_list_profiles(reader, selection, 0, match_profile, search, err) &&
           store_find_peak(reader, selection, match_profile, search, err);
}

bool deletion_apply(struct store *store, struct bytes encoded, struct err *err) {
    SCOPED(selection_deinit) struct selection selection = SELECTION_INIT;
    struct profile_search search = {0};
    if (!decode(encoded, &selection, &search.fingerprint, err) ||
        (search.fingerprint && !find_profile(store, &selection, &search, err)))
        return false;
    selection.profile_id = search.id;
    return (search.fingerprint && !search.id) || store_delete(store, &selection, &(uint64_t){0}, err);
}

/* What an aggregator holds of another shard's service, its stream never deletes. */
static bool comes_by_stream(const struct peer_host *host, const struct service_deletion *deletion) {
    return host->stream && deletion->sequence && shard_owns(host->aggregator->shard, deletion->service);
}

/* Once the stream is past a delete, the store may hold later profiles, which a second time would delete wrongly. */
bool deletions_apply_ahead(const struct peer_host *host, const deletion_list *list, struct err *err) {
    struct bookmark bookmark = {0};
    if (host->stream)
        pthread_mutex_lock(&host->stream->applying);
    bool ok = !host->stream || store_read_bookmark(host->store, host->stream->name, &bookmark, err);
    for (size_t i = 0; ok && i < list->len; i++)
        if (!comes_by_stream(host, &list->at[i]) || bookmark.applied < list->at[i].sequence)
            ok = deletion_apply(host->store, buf_bytes(&list->at[i].encoded), err);
    if (host->stream)
        pthread_mutex_unlock(&host->stream->applying);
    return ok;
}

static bool await_stream(const struct peer_host *host, const deletion_list *list, struct err *err) {
    struct bookmark bookmark;
    uint64_t last = 0;
    for (size_t i = 0; i < list->len; i++)
        last = MAX(last, comes_by_stream(host, &list->at[i]) ? list->at[i].sequence : 0);
    for (int64_t until_ms = time_monotonic_ms() + AWAIT_MS; time_monotonic_ms() < until_ms; usleep(POLL_US)) {
        if (!not_cancelled(host->cancelled, err) ||
            !store_read_bookmark(host->store, host->stream->name, &bookmark, err))
            return false;
        if (bookmark.applied >= last)
            return true;
    }
    return err_set(err, ERR_UNAVAILABLE, "it has not read the stream that far");
}

static bool serve_delete(struct serving *serving, struct err *err) {
    SCOPED(deletion_list_deinit) deletion_list list = {0};
    const struct peer_host *host = serving->host;
    struct coder *c = &serving->arguments;
    while (coder_has_more(c)) {
        struct service_deletion deletion = {0};
        struct bytes encoded = {0};
        code_text(c, &deletion.service);
        CODE(c, deletion.sequence, UINT64_MAX);
        code_bytes(c, &encoded);
        if (!vec_push(&list, deletion))
            return err_nomem(err);
        buf_append(&list.at[list.len - 1].encoded, encoded.data, encoded.len);
        if (!buf_ok(&list.at[list.len - 1].encoded, err))
            return false;
    }
    if (!coder_end(c, err))
        return false;
    store_reader_pause(serving->reader);
    if (host->may_delete)
        return deletions_apply_ahead(host, &list, err);
    return host->stream ? await_stream(host, &list, err)
                        : err_set(err, ERR_DENIED,
                                  "a delete needs the right to administer, which peer-token-file does not give");
}

const struct peer_call call_delete = {"delete", serve_delete};

bool deletions_pass_on(struct fleet *fleet, const deletion_list *list, struct member_answers *peers, struct err *err) {
    SCOPED(buf_deinit) struct buf arguments = {0};
    struct coder c = coder_writing(&arguments);
    for (size_t i = 0; i < list->len; i++) {
        struct service_deletion deletion = list->at[i];
        code_text(&c, &deletion.service);
        CODE(&c, deletion.sequence, UINT64_MAX);
        code_bytes(&c, &(struct bytes){deletion.encoded.data, deletion.encoded.len});
    }
    return fleet_call(fleet, &call_delete, &(struct selection)SELECTION_INIT, &arguments, peers, err);
}
