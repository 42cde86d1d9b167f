#include "lib/commands/common/query.h"
#include "lib/symbols/inventory.h"

enum { LISTED_PROBLEMS = 1000 };

struct findings {
    json_t *listed;
    uint64_t count;
    bool short_of_memory;
};

static void note(void *context, const char *problem) {
    struct findings *findings = context;
    if (findings->count++ < LISTED_PROBLEMS && json_array_append_new(findings->listed, json_of_text(problem)) != 0)
        findings->short_of_memory = true;
}

static bool run_verify(const struct query *query, json_t *answer, struct err *err) {
    struct findings findings = {.listed = json_array()};
    return json_put(answer, "problems", findings.listed, err) &&
           store_verify(query->store, query->cancelled, note, &findings, err) &&
           symbols_verify(query->symbols, query->cancelled, note, &findings, err) &&
           (!findings.short_of_memory || err_nomem(err)) &&
           json_put(answer, "problem_count", json_of_u64(findings.count), err);
}

const struct query_command query_verify = {.name = "verify", .right = RIGHT_ADMIN, .run = run_verify};
