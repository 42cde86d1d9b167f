/* One query's view of all daemons. It puts a call to the members that hold some of a selection, this daemon among them,
 * and keeps track of what the answer lacks. Peers are probed when the first is needed. Thread: one at a time. */
#pragma once

#include "lib/fleet/call.h"

/* Profiles and catalogs are numbered by each store. A peer's numbers get its place in the list, from 1, times this. */
#define FLEET_ID_STEP INT64_C(1000000000000)

struct fleet {
    struct fleet_members members;
    struct peer_host own;
    struct store_reader *own_reader;
    bool lost_member;        /* so that the query has failed, and can be run again without it */
    bool lacks;              /* a call was about more than the live members hold */
    struct string_set asked; /* the requests of fleet_call_once(), numbered like their answers */
    VEC(struct buf) remembered;
};

void fleet_init(struct fleet *fleet, struct peers *peers, const char *instance, const struct peer_host *own);
void fleet_deinit(struct fleet *fleet);
/* After a failure: whether running the query again may help. If so, it forgets all but who is away. */
bool fleet_start_over(struct fleet *fleet);

/* Whether the selection takes more than this daemon's store as it is. It probes nobody. */
bool fleet_spans(const struct fleet *fleet, const struct selection *selection);

struct member_answer {
    struct fleet_member *member;
    struct buf body;
    struct coder c; /* reads the body */
};

/* A zeroed one is empty. */
struct member_answers {
    struct member_answer at[1 + PEERS_MAX];
    size_t count;
};

#define FOR_EACH_ANSWER(answer, answers)                                                                               \
    for (struct member_answer * (answer) = (answers)->at; (answer) < (answers)->at + (answers)->count; (answer)++)

void member_answers_deinit(struct member_answers *answers);
/* Lists the members that answer for the selection. It fails if that is about one service or profile, which is away. */
bool fleet_find(struct fleet *fleet, const struct selection *selection, struct member_answers *out, struct err *err);
/* Puts the call to the listed members at the same time, and replaces their answers. `arguments` may be NULL. */
bool fleet_call(struct fleet *fleet, const struct peer_call *call, const struct selection *selection,
                const struct buf *arguments, struct member_answers *answers, struct err *err);
/* The same, but a request that was made before in this query gets the answer that it got then. */
bool fleet_call_once(struct fleet *fleet, const struct peer_call *call, const struct selection *selection,
                     const struct buf *arguments, struct member_answers *answers, struct err *err);
/* fleet_find(), and then fleet_call(). */
bool fleet_ask(struct fleet *fleet, const struct peer_call *call, const struct selection *selection,
               const struct buf *arguments, struct member_answers *out, struct err *err);
/* Has a peer run a command of its own. */
bool fleet_pass_on(struct fleet *fleet, struct fleet_member *peer, const char *command, const struct params *params,
                   FILE *body, json_t **answer, struct err *err);

/* Always false. Unless *err is about the query itself, the member is lost by it. */
bool fleet_blame(struct fleet *fleet, struct fleet_member *member, struct err *err);
/* Checks that the whole answer has been read, and made sense. */
bool fleet_accept(struct fleet *fleet, const struct member_answer *answer, struct err *err);

/* Reads a store's own number for a profile or catalog, and gives the fleet's. */
int64_t fleet_read_id(const struct fleet *fleet, struct member_answer *answer);
