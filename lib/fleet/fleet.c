#include "lib/fleet/fleet.h"

#include "lib/base/file.h"
#include "lib/base/parallel.h"

#include <inttypes.h>

enum { ANSWER_MAX_BYTES = 512 << 20 };

void fleet_init(struct fleet *fleet, struct peers *peers, const char *instance, const struct peer_host *own) {
    *fleet = (struct fleet){.own = *own};
    members_init(&fleet->members, peers, instance, own->aggregator, own->cancelled);
}

void fleet_deinit(struct fleet *fleet) {
    store_reader_close(&fleet->own_reader);
    for (size_t i = 0; i < fleet->remembered.len; i++)
        buf_deinit(&fleet->remembered.at[i]);
    vec_deinit(&fleet->remembered);
    string_set_deinit(&fleet->asked);
    fleet->asked = (struct string_set){0};
}

bool fleet_start_over(struct fleet *fleet) {
    if (!fleet->lost_member)
        return false;
    fleet_deinit(fleet);
    fleet->lost_member = fleet->lacks = false;
    FOR_EACH_MEMBER (member, &fleet->members)
        member->was_asked = false;
    return true;
}

bool fleet_spans(const struct fleet *fleet, const struct selection *selection) {
    const struct shard_state *own = fleet->own.aggregator;
    if (selection->profile_id)
        return selection->profile_id >= FLEET_ID_STEP;
    return !own || own->standing != STANDING_CURRENT ||
           !(own->shard.count == 1 || (selection->service && shard_owns(own->shard, selection->service)));
}

void member_answers_deinit(struct member_answers *answers) {
    FOR_EACH_ANSWER (answer, answers)
        buf_deinit(&answer->body);
}

/* Replicas number their profiles differently, so none can stand in for another. */
static bool find_holder(struct fleet *fleet, int64_t id, struct member_answers *out, struct err *err) {
    struct fleet_members *members = &fleet->members;
    if ((size_t)(id / FLEET_ID_STEP) >= members->count)
        return err_set(err, ERR_NOT_FOUND, "there is no profile %" PRId64, id);
    struct fleet_member *member = &members->at[id / FLEET_ID_STEP];
    members_probe(members, member);
    if (member->state.standing == STANDING_AWAY)
        return err_set(err, ERR_UNAVAILABLE, "profile %" PRId64 " is held by a peer that is away (%s)", id,
                       member->problem.msg);
    out->at[out->count++] = (struct member_answer){.member = member};
    return true;
}

static bool explain_missing(const struct fleet_members *members, const char *service, struct err *err) {
    SCOPED(buf_deinit) struct buf text = {0};
    buf_printf(&text, "%s belongs to shard %s, of which no aggregator answers", service,
               text_of_shard(shard_of(service, members->missing.count)).s);
    members_explain(members, &text);
    return buf_ok(&text, err) && err_set(err, ERR_UNAVAILABLE, "%s", text.data);
}

bool fleet_find(struct fleet *fleet, const struct selection *selection, struct member_answers *out, struct err *err) {
    struct fleet_members *members = &fleet->members;
    const char *service = selection->service;
    if (selection->profile_id)
        return find_holder(fleet, selection->profile_id, out, err);
    if (!members_choose(members, err))
        return false;
    if (members->are_sharded && service && share_has(members->missing, service))
        return explain_missing(members, service, err);
    fleet->lacks |= members->are_sharded && !service && members->missing.shards;
    FOR_EACH_MEMBER (member, members) {
        fleet->lacks |= members_lack(members, member);
        if (member->is_chosen && (!service || share_has(member->share, service)))
            out->at[out->count++] = (struct member_answer){.member = member};
    }
    return true;
}

bool fleet_blame(struct fleet *fleet, struct fleet_member *member, struct err *err) {
    bool has_left = fleet->own.cancelled && *fleet->own.cancelled;
    bool is_the_querys = err->cause == ERR_USAGE || err->cause == ERR_LIMIT || err->cause == ERR_NOT_FOUND || has_left;
    if (!member->url || is_the_querys)
        return false;
    members_lose(&fleet->members, member, err);
    fleet->lost_member = true;
    *err = member->problem;
    return false;
}

bool fleet_accept(struct fleet *fleet, const struct member_answer *answer, struct err *err) {
    return coder_end(&answer->c, err) || fleet_blame(fleet, answer->member, err);
}

int64_t fleet_read_id(const struct fleet *fleet, struct member_answer *answer) {
    int64_t id = (int64_t)code_number(&answer->c, 0, FLEET_ID_STEP - 1);
    return ((answer->member - fleet->members.at) * FLEET_ID_STEP) + id;
}

static bool ask_peer(struct fleet *fleet, const struct fleet_member *peer, const char *command,
                     const struct params *params, FILE *body, json_t **answer, struct err *err) {
    struct peers *peers = fleet->members.peers;
    struct peer_request request = {
        (size_t)(peer - fleet->members.at) - 1, command, params, body, peers->timeout_ms, fleet->own.cancelled};
    return peers->ask(peers, &request, answer, err);
}

bool fleet_pass_on(struct fleet *fleet, struct fleet_member *peer, const char *command, const struct params *params,
                   FILE *body, json_t **answer, struct err *err) {
    peer->was_asked = true;
    return ask_peer(fleet, peer, command, params, body, answer, err) || fleet_blame(fleet, peer, err);
}

static ssize_t take_body(void *context, const char *data, size_t len) {
    struct buf *body = context;
    if (body->len <= ANSWER_MAX_BYTES)
        buf_append(body, data, len);
    return body->failed || body->len > ANSWER_MAX_BYTES ? 0 : (ssize_t)len;
}

static bool call_peer(struct fleet *fleet, const struct peer_call *call, struct bytes request,
                      struct member_answer *answer, struct err *err) {
    SCOPED(params_deinit) struct params params = {0};
    SCOPED(buf_deinit) struct buf text = {0};
    SCOPED(stream_scoped) FILE *body = fopencookie(&answer->body, "w", (cookie_io_functions_t){.write = take_body});
    json_auto_t *report = NULL;
    if (!body)
        return err_nomem(err);
    setvbuf(body, NULL, _IONBF, 0);
    call_to_text(request, &text);
    if (!buf_ok(&text, err) || !params_add(&params, "call", call->name, err) ||
        !params_add(&params, "request", (const char *)text.data, err))
        return false;
    bool ok = ask_peer(fleet, answer->member, "peer", &params, body, &report, err);
    if (answer->body.len > ANSWER_MAX_BYTES)
        return err_set(err, ERR_LIMIT, "the part that %s holds is larger than %s; select less", answer->member->url,
                       text_of_bytes(ANSWER_MAX_BYTES).s);
    return buf_ok(&answer->body, err) && ok;
}

struct calling {
    struct fleet *fleet;
    const struct peer_call *call;
    struct member_answers *answers;
    struct buf requests[1 + PEERS_MAX]; /* empty if the answer is there already */
    struct err *errs;                   /* likewise by answer; cause 0 for none */
};

static void calling_deinit(struct calling *calling) {
    for (size_t i = 0; i < calling->answers->count; i++)
        buf_deinit(&calling->requests[i]);
    free(calling->errs);
}

static bool call_own(struct fleet *fleet, const struct peer_call *call, struct bytes request, struct buf *out,
                     struct err *err) {
    return (fleet->own_reader || store_reader_open(fleet->own.store, fleet->own.cancelled, &fleet->own_reader, err)) &&
           call_serve(call, &fleet->own, fleet->own_reader, request, out, err);
}

static bool call_task(void *context, size_t worker, size_t task, struct err *unused) {
    const struct calling *calling = context;
    struct member_answer *answer = &calling->answers->at[task];
    struct bytes request = buf_bytes(&calling->requests[task]);
    struct err err;
    (void)worker, (void)unused;
    if (request.len && !(answer->member->url ? call_peer(calling->fleet, calling->call, request, answer, &err)
                                             : call_own(calling->fleet, calling->call, request, &answer->body, &err)))
        calling->errs[task] = err;
    return true;
}

/* The member's place and the call's name make it a key. */
static void write_key(const struct calling *calling, size_t i, struct buf *key) {
    key->len = 0;
    buf_printf(key, "%td %s ", calling->answers->at[i].member - calling->fleet->members.at, calling->call->name);
    buf_append(key, calling->requests[i].data, calling->requests[i].len);
}

static bool recall(struct calling *calling, size_t i, struct err *err) {
    SCOPED(buf_deinit) struct buf key = {0};
    write_key(calling, i, &key);
    if (!buf_ok(&key, err))
        return false;
    uint32_t id = string_set_find(&calling->fleet->asked, key.data, key.len);
    if (id == ID_NONE)
        return true;
    const struct buf *remembered = &calling->fleet->remembered.at[id];
    calling->requests[i].len = 0;
    buf_append(&calling->answers->at[i].body, remembered->data, remembered->len);
    return buf_ok(&calling->answers->at[i].body, err);
}

static bool remember(const struct calling *calling, size_t i, struct err *err) {
    SCOPED(buf_deinit) struct buf key = {0}, copy = {0};
    struct fleet *fleet = calling->fleet;
    write_key(calling, i, &key);
    buf_append(&copy, calling->answers->at[i].body.data, calling->answers->at[i].body.len);
    if (!buf_ok(&key, err) || !buf_ok(&copy, err) || !(vec_reserve(&fleet->remembered, 1) || err_nomem(err)) ||
        !string_set_add(&fleet->asked, key.data, key.len, &(uint32_t){0}, err))
        return false;
    fleet->remembered.at[fleet->remembered.len++] = copy;
    copy = (struct buf){0};
    return true;
}

static bool prepare(struct calling *calling, const struct selection *selection, const struct buf *arguments, bool once,
                    struct err *err) {
    struct selection theirs = *selection;
    theirs.profile_id %= FLEET_ID_STEP;
    if (selection->profile_id && !theirs.profile_id)
        return err_set(err, ERR_NOT_FOUND, "there is no profile %" PRId64, selection->profile_id);
    for (size_t i = 0; i < calling->answers->count; i++) {
        struct member_answer *answer = &calling->answers->at[i];
        answer->body.len = 0;
        answer->member->was_asked = true;
        call_encode(selection->profile_id ? (struct service_share){0} : answer->member->share, &theirs,
                    arguments ? buf_bytes(arguments) : (struct bytes){0}, &calling->requests[i]);
        if (!buf_ok(&calling->requests[i], err) || (once && !recall(calling, i, err)))
            return false;
    }
    return !arguments || buf_ok(arguments, err);
}

static bool call_all(struct fleet *fleet, const struct peer_call *call, const struct selection *selection,
                     const struct buf *arguments, bool once, struct member_answers *answers, struct err *err) {
    SCOPED(calling_deinit) struct calling calling = {fleet, call, answers,
                                                     .errs = calloc(answers->count + 1, sizeof *err)};
    if (!(calling.errs || err_nomem(err)) || !prepare(&calling, selection, arguments, once, err))
        return false;
    parallel_allow(answers->count);
    bool ok = parallel_run(answers->count, call_task, &calling, err);
    parallel_allow(1);
    uint64_t bytes = 0;
    for (size_t i = 0; i < answers->count; i++) {
        answers->at[i].c = coder_reading(buf_bytes(&answers->at[i].body));
        bytes += answers->at[i].body.len;
        if (calling.errs[i].cause) {
            ok = fleet_blame(fleet, answers->at[i].member, &calling.errs[i]);
            *err = calling.errs[i];
        } else if (ok && once && calling.requests[i].len) {
            ok = remember(&calling, i, err);
        }
    }
    return ok && reservation_grow(fleet->own.reservation, bytes, err);
}

bool fleet_call(struct fleet *fleet, const struct peer_call *call, const struct selection *selection,
                const struct buf *arguments, struct member_answers *answers, struct err *err) {
    return call_all(fleet, call, selection, arguments, false, answers, err);
}

bool fleet_call_once(struct fleet *fleet, const struct peer_call *call, const struct selection *selection,
                     const struct buf *arguments, struct member_answers *answers, struct err *err) {
    return call_all(fleet, call, selection, arguments, true, answers, err);
}

bool fleet_ask(struct fleet *fleet, const struct peer_call *call, const struct selection *selection,
               const struct buf *arguments, struct member_answers *out, struct err *err) {
    return fleet_find(fleet, selection, out, err) && fleet_call(fleet, call, selection, arguments, out, err);
}
