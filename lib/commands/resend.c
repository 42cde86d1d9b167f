/* Has a collector forward again what its spool has kept. */
#include "lib/cluster/spool.h"
#include "lib/commands/common/query.h"

static const struct param_spec resend_params[] = {
    {.name = "since", .value = "TIME", .help = "only what was sent at or after this time"},
    {0},
};

static bool run(const struct query *query, json_t *answer, struct err *err) {
    int64_t since_ms = 0;
    uint64_t count;
    if (!query->spool)
        return err_set(err, ERR_UNSUPPORTED, "this daemon forwards nothing: it has no forward-to");
    return params_time(query->params, "since", query->now_ms, &since_ms, err) &&
           spool_resend(query->spool, since_ms, &count, err) && json_put(answer, "profiles", json_of_u64(count), err);
}

const struct query_command query_resend = {
    .name = "resend", .right = RIGHT_ADMIN, .params = {resend_params}, .run = run};
